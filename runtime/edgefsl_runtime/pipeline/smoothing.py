"""Adding up the evidence of a presentation's frames, so that a live answer is better than one photo's."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgefsl_runtime.classifier.confidence import Match
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.sources.frames import USUAL_PERIOD

MEMORY = 1.0
"""Seconds. A frame this old counts a third as much as the newest."""
_KEPT_SHARE = 0.6  # of its mean score, which the best class keeps in any frame of the same thing


@dataclass(frozen=True)
class _Presentation:
    mean: Match
    frames: int
    time: float


class ScoreSmoother:
    """Keeps the running mean of the scores in each region or track of one source, until something else is there.

    Scores are averaged and not summed, since frames are far from independent: a doubtful view that is held still for
    a minute stays doubtful.
    """

    def __init__(self, head: Head) -> None:
        self._head = head
        self._presentations: dict[int, _Presentation] = {}

    def update(self, matches: Sequence[Match | None], tracks: Sequence[int] | None, time: float) -> list[Match]:
        """The means, after a frame whose regions have these `matches`. None is a region that has not changed."""
        keys = range(len(matches)) if tracks is None else tracks
        self._presentations = {
            key: self._presentations[key] if match is None else self._add(key, match, time)
            for key, match in zip(keys, matches, strict=True)
        }
        return [each.mean for each in self._presentations.values()]

    def _add(self, key: int, match: Match, time: float) -> _Presentation:
        last = self._presentations.get(key)
        if last is None or not match.classes or is_another(self._head, match, last.mean):
            return _Presentation(match, 1, time)
        weight = min(1.0, max(1 / (last.frames + 1), max(time - last.time, USUAL_PERIOD) / MEMORY))
        return _Presentation(_blend(last.mean, match, weight), last.frames + 1, time)


def is_another(head: Head, match: Match, mean: Match) -> bool:
    """Whether a frame contradicts the presentation so far. Its own answer then stands, with no delay."""
    assert head.decider is not None
    if (match.negative > match.scores[0]) != (mean.negative > mean.scores[0]):
        return True
    if match.classes[0] != mean.classes[0] and head.decide(match).status == "named":
        return True
    scaled = head.decider.scaled
    return any(
        scaled(_score_of(other, one.classes[0]), one.classes[0]) < _KEPT_SHARE * scaled(one.scores[0], one.classes[0])
        for one, other in ((mean, match), (match, mean))
    )


def _score_of(match: Match, index: int) -> float:
    """A class that is not among the best few scored at most what the last of them did."""
    return match.scores[match.classes.index(index) if index in match.classes else -1]


def _blend(mean: Match, new: Match, weight: float) -> Match:
    def mix(old: float, value: float) -> float:
        return old + weight * (value - old)

    scores = {index: mix(_score_of(mean, index), _score_of(new, index)) for index in (*mean.classes, *new.classes)}
    best = sorted(scores, key=scores.__getitem__, reverse=True)[: len(new.classes)]
    negative = mix(mean.negative, new.negative)
    return Match(best, [scores[index] for index in best], negative, mix(mean.log_total, new.log_total))
