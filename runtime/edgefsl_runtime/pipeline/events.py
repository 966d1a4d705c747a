"""From an answer for every frame to one `appeared` and one `left` for each presentation of an object."""

import itertools
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from time import time as seconds_since_1970
from typing import Any, Literal

from edgefsl_runtime.errors import InputError
from edgefsl_runtime.pipeline.loop import Watch
from edgefsl_runtime.results.boxes import Box, overlap
from edgefsl_runtime.results.predictions import Prediction, Result
from edgefsl_runtime.sources.frames import Notice
from edgefsl_runtime.sources.source import Kind, Source

SETTLE = 0.3
"""Seconds for which a name must prevail before its object has appeared."""
LINGER = 0.7
"""Seconds for which an object must be gone before it has left."""
_PREVAILS = 0.7  # the share of the settling time
# An object that is turned or half covered loses its name but keeps much of its score. It is waited for longer.
_NEAR_MISS = 0.5  # of its recent score
_RECENT = 0.5  # seconds
_PATIENCE = 5
_USUAL_PERIOD = 1 / 30

EventKind = Literal["appeared", "left", "offline", "online"]


@dataclass(frozen=True)
class Event:
    """An object came or went, or a camera did. `confidence`, and `label` to `track`, are for objects only."""

    kind: EventKind
    source: str
    frame: int
    time: float
    """Seconds since the source's first frame."""
    label: str | None = None
    score: float | None = None
    box: Box | None = None
    """Where the object was last named."""
    presentation: int | None = None
    """A number that an `appeared` shares with its `left`."""
    region: int | None = None
    """The position of its box among those given as `roi`; 0 for the whole frame."""
    track: int | None = None
    """In place of `region`, for an object that was found."""
    message: str | None = None
    """Why a camera is offline."""
    lane: int = 0
    """The position of its source among those given."""
    timestamp: float = field(default_factory=seconds_since_1970, compare=False)
    """Seconds since 1970."""
    confidence: float | None = None

    def to_dict(self) -> dict[str, Any]:
        fields = {
            "event": self.kind,
            "source": self.source,
            "camera": self.lane,
            "frame": self.frame,
            "time": round(self.time, 6),
            "timestamp": round(self.timestamp, 3),
            "label": self.label,
            "score": None if self.score is None else round(self.score, 6),
            "confidence": None if self.confidence is None else round(self.confidence, 6),
            "box": self.box and list(self.box),
            **{key: getattr(self, key) for key in ("presentation", "region", "track", "message")},
        }
        return {key: value for key, value in fields.items() if value is not None}

    def __str__(self) -> str:
        return self.message or f"{self.source} {self.time:7.2f} s  {self.kind} {self.label}"


@dataclass
class _RegionState:
    """One region, or one found object, through time."""

    box: Box
    votes: deque[tuple[float, str | None]] = field(default_factory=deque)
    """The latest answers, each with the seconds that it stands for."""
    named: Prediction | None = None
    """While an object is present, the last answer that gave its name."""
    presentation: int = 0
    recent_score: float = 0.0
    absence: float = 0.0

    def vote(self, label: str | None, seconds: float, settle: float) -> bool:
        """Whether `label` has now prevailed. However slow the camera, one frame is never enough."""
        self.votes.append((min(seconds, settle / 2), label))
        span = sum(each for each, _ in self.votes)
        enough = 0.999 * settle  # the sums are rounded
        while span - self.votes[0][0] >= enough:
            span -= self.votes.popleft()[0]
        share = sum(each for each, voted in self.votes if voted == label) / span
        return label is not None and span >= enough and share >= _PREVAILS

    def doubt(self, prediction: Prediction | None) -> float:
        """How strongly an answer without the present object's name says that it has gone."""
        if prediction is None or self.named is None:
            return 1.0
        score = next((each.score for each in prediction.candidates if each.label == self.named.label), -1.0)
        is_near = score >= _NEAR_MISS * self.recent_score
        if prediction.label is None:
            return 1 / _PATIENCE if is_near else 1.0
        return 1.0 if is_near else 2.0


class EventDebouncer:
    """Follows what `Recognizer.watch` gives for `sources`. Photos are unrelated, so each is a presentation."""

    def __init__(self, sources: Sequence[Source], *, settle: float = SETTLE, linger: float = LINGER) -> None:
        if not (0 < settle < float("inf") and 0 < linger < float("inf")):
            raise InputError("The seconds to settle and to linger must be more than 0.")
        self._sources, self._settle, self._linger = sources, settle, linger
        self._states: list[dict[int, _RegionState]] = [{} for _ in sources]
        self._clocks: dict[int, tuple[str, int, float]] = {}
        self._numbers = itertools.count(1)

    def update(self, item: Result | Notice | None) -> list[Event]:
        if isinstance(item, Result):
            return self._on_frame(item)
        if item is None or item.kind == "skipped":
            return []
        lane = [source.name for source in self._sources].index(item.source)
        _, frame, at = self._clocks.get(lane, ("", 0, 0.0))
        return [*self._clear(lane), Event(item.kind, item.source, frame, at, message=item.message, lane=lane)]

    def finish(self) -> list[Event]:
        """A `left` for every object that is still present."""
        return [event for lane in range(len(self._sources)) for event in self._clear(lane)]

    def _on_frame(self, result: Result) -> list[Event]:
        source, lane, states = self._sources[result.lane], result.lane, self._states[result.lane]
        seconds = result.time - self._clocks[lane][2] if lane in self._clocks else 0.0
        if seconds <= 0 or (source.kind is Kind.MEMORY and not source.is_live):  # such frames have no true times
            seconds = max(seconds, _USUAL_PERIOD)
        self._clocks[lane] = (result.source, result.frame, result.time)
        seen = {index if each.track is None else each.track: each for index, each in enumerate(result.predictions)}
        for key, each in seen.items():
            if key not in states:
                states[key] = _resume(states, seen, each.box) or _RegionState(each.box)
        events = []
        for key, state in list(states.items()):
            prediction = seen.get(key)
            label = prediction.label if prediction else None
            state.box = prediction.box if prediction else state.box
            prevails = state.vote(label, seconds, self._settle) or (source.is_still and label is not None)
            if prediction and state.named and label == state.named.label:
                state.named = prediction
                state.absence = max(0.0, state.absence - 3 * seconds)  # a stray frame only delays the leaving
                state.recent_score += min(1.0, seconds / _RECENT) * (prediction.score - state.recent_score)
            elif state.named:
                state.absence += min(seconds * state.doubt(prediction), 0.6 * self._linger)
                if state.absence >= self._linger:
                    events.append(self._event("left", lane, key, state))
                    state.named = None
            if prediction and prevails and not state.named:
                state.named, state.presentation = prediction, next(self._numbers)
                state.recent_score, state.absence = prediction.score, 0.0
                events.append(self._event("appeared", lane, key, state))
            if not (prediction or state.named or any(voted for _, voted in state.votes)):
                del states[key]
        events.sort(key=lambda event: event.kind != "left")
        return events + self._clear(lane) if source.is_still else events

    def _clear(self, lane: int) -> list[Event]:
        events = [self._event("left", lane, key, state) for key, state in self._states[lane].items() if state.named]
        self._states[lane].clear()
        return events

    def _event(self, kind: EventKind, lane: int, key: int, state: _RegionState) -> Event:
        named = state.named
        assert named is not None
        region, track = (key, None) if named.track is None else (None, named.track)
        answer = (named.label, named.score, named.box)
        return Event(
            kind,
            *self._clocks[lane],
            *answer,
            state.presentation,
            region,
            track,
            lane=lane,
            confidence=named.confidence,
        )


def debounce(items: Watch, debouncer: EventDebouncer) -> Generator[Event, None, None]:
    """The events in a whole run of `Recognizer.watch`."""
    with closing(items):
        for item in items:
            yield from debouncer.update(item)
    yield from debouncer.finish()


def _resume(states: dict[int, _RegionState], seen: Iterable[int], box: Box) -> _RegionState | None:
    """Take out the state of a lost track that `box` lies on: the same object, found again under a new number."""
    overlaps = {key: overlap(state.box, box) for key, state in states.items() if key not in seen}
    best = max(overlaps, key=overlaps.__getitem__, default=None)
    return states.pop(best) if best is not None and overlaps[best] > 0.5 else None
