"""From an answer for every frame to one `appeared` and one `left` for each presentation of an object."""

import itertools
import logging
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

from edgefsl_runtime.detection.tracking import PATIENCE
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.pipeline.counting import ObjectCounter
from edgefsl_runtime.pipeline.loop import Watch
from edgefsl_runtime.pipeline.passage import Passage
from edgefsl_runtime.pipeline.presence import Presence
from edgefsl_runtime.results.boxes import Box, overlap
from edgefsl_runtime.results.events import Event, EventKind
from edgefsl_runtime.results.predictions import Prediction, Result
from edgefsl_runtime.sources.frames import USUAL_PERIOD, Notice
from edgefsl_runtime.sources.source import Source

log = logging.getLogger(__name__)

SETTLE = 0.3
"""Seconds for which a name must prevail before its object has appeared."""
LINGER = 0.7
"""Seconds for which an object must be gone before it has left."""


class EventDebouncer:
    """Follows what `Recognizer.watch` gives for `sources`, and keeps `counter` up to date.

    Photos are unrelated, so each is a presentation.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        *,
        settle: float = SETTLE,
        linger: float = LINGER,
        counter: ObjectCounter | None = None,
    ) -> None:
        if not (0 < settle < float("inf") and 0 < linger < float("inf")):
            raise InputError("The seconds to settle and to linger must be more than 0.")
        self._sources, self._settle, self._linger = sources, settle, linger
        self._counter = counter or ObjectCounter()
        self._states: list[dict[int, Presence]] = [{} for _ in sources]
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
        if is_first := lane not in self._clocks:
            self._check_line(result)
        seconds = 0.0 if is_first else result.time - self._clocks[lane][2]
        if seconds <= 0 or not source.is_timed:
            seconds = max(seconds, USUAL_PERIOD)
        self._clocks[lane] = (result.source, result.frame, result.time)
        seen = {index if each.track is None else each.track: each for index, each in enumerate(result.predictions)}
        for key, each in seen.items():
            if key not in states:
                passage = Passage(self._counter, lane, is_first_frame=is_first)
                states[key] = _resume(states, seen, each.box) or Presence(each.box, passage)
        events = [event for key in list(states) for event in self._advance(lane, key, seen, seconds)]
        events.sort(key=lambda event: event.kind != "left")
        return events + self._clear(lane) if source.is_still else events

    def _advance(self, lane: int, key: int, seen: dict[int, Prediction], seconds: float) -> Iterator[Event]:
        state, prediction, is_photo = self._states[lane][key], seen.get(key), self._sources[lane].is_still
        label, state.box = (prediction.label, prediction.box) if prediction else (None, state.box)
        prevails = state.vote(label, seconds, self._settle) or (is_photo and label is not None)
        # A fixed region is unknown when it is empty too. Only a name or a near tie shows that something is there.
        is_region = prediction is not None and prediction.track is None and prediction.detection is None
        shown = prediction if prediction and (not is_region or prevails or prediction.status == "ambiguous") else None
        if state.is_gone(prediction, seconds, self._linger):
            yield from self._leave(lane, key, state)
        if prediction and prevails and not state.named:
            if state.passage.has_appeared and (is_region or state.passage.is_replaced_by(prediction)):
                state.passage.disown(label)
                state.passage = Passage(self._counter, lane, is_first_frame=True)
            yield self._appear(lane, key, state, prediction)
        passage = state.passage
        passage.observe(shown, seconds, prevails=prevails, among=(each.box for each in seen.values()))
        # Something that was on the move may come out from behind an obstacle for as long as its track waits.
        if passage.unseen >= self._linger and not (state.named or (passage.is_leaving and passage.missed <= PATIENCE)):
            yield from self._close(lane, key, state)
            state.passage = Passage(self._counter, lane)
            if prediction is None:
                del self._states[lane][key]
        else:
            if passage.missed == 1 and passage.has_exited:
                passage.run_out()
            yield from self._report(lane, key, state, is_over=passage.is_leaving or (is_photo and shown is not None))

    def _report(self, lane: int, key: int, state: Presence, *, is_over: bool) -> Iterator[Event]:
        """What there is to say of an object besides that its name prevails. If it `is_over`, no more will be learnt."""
        passage = state.passage
        is_decided = passage.is_object and (is_over or passage.whole >= max(self._linger, 2 * self._settle))
        if is_over and passage.label and not passage.has_appeared:  # it has passed too fast to settle
            yield self._appear(lane, key, state, passage.answer)
        elif is_decided and not passage.is_announced:
            passage.is_announced = True
            if passage.label is None:
                yield self._event("unknown", lane, key, passage.answer, status=passage.answer.status)
        if direction := passage.take_crossing(after=0.0 if is_over else self._settle):
            yield self._event("crossed", lane, key, passage.answer, status=passage.answer.status, direction=direction)
        passage.count()

    def _appear(self, lane: int, key: int, state: Presence, prediction: Prediction) -> Event:
        state.named, state.presentation = prediction, next(self._numbers)
        state.recent_score, state.absence = prediction.score, 0.0
        state.passage.has_appeared = state.passage.is_announced = True
        return self._event("appeared", lane, key, prediction, presentation=state.presentation)

    def _leave(self, lane: int, key: int, state: Presence) -> Iterator[Event]:
        if state.named:
            yield self._event("left", lane, key, state.named, presentation=state.presentation)
        state.named = None

    def _close(self, lane: int, key: int, state: Presence) -> Iterator[Event]:
        yield from self._report(lane, key, state, is_over=state.passage.has_travelled)
        yield from self._leave(lane, key, state)

    def _clear(self, lane: int) -> list[Event]:
        events = [event for key, state in self._states[lane].items() for event in self._close(lane, key, state)]
        self._states[lane].clear()
        return events

    def _event(self, kind: EventKind, lane: int, key: int, answer: Prediction, **more: Any) -> Event:
        region, track = (key, None) if answer.track is None else (None, answer.track)
        return Event(
            kind,
            *self._clocks[lane],
            *(answer.label, answer.score, answer.box),
            region=region,
            track=track,
            lane=lane,
            confidence=answer.confidence,
            data=answer.data,
            **more,
        )

    def _check_line(self, first: Result) -> None:
        try:
            if line := self._counter.line(first.lane):
                line.require_within(*first.image.shape[1::-1])
        except InputError as error:
            if not self._sources[first.lane].is_live:
                raise
            log.warning("%s: %s", first.source, error)  # other cameras go on, and the line can be drawn again


def debounce(items: Watch, debouncer: EventDebouncer) -> Generator[Event, None, None]:
    """The events in a whole run of `Recognizer.watch`."""
    with closing(items):
        for item in items:
            yield from debouncer.update(item)
    yield from debouncer.finish()


def _resume(states: dict[int, Presence], seen: Iterable[int], box: Box) -> Presence | None:
    """Take out the state of a lost track that `box` lies on: the same object, found again under a new number."""
    lost = {key: state for key, state in states.items() if key not in seen and not state.passage.has_exited}
    overlaps = {key: overlap(state.box, box) for key, state in lost.items()}
    best = max(overlaps, key=overlaps.__getitem__, default=None)
    return states.pop(best) if best is not None and overlaps[best] > 0.5 else None
