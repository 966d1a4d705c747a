"""A cascade in a stream: the large network is asked about once for each doubtful presentation."""

import itertools
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from edgefsl_runtime.classifier.confidence import Match
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.detection.regions import Crops
from edgefsl_runtime.embedding.cascade import Cascade
from edgefsl_runtime.pipeline.motion_gate import looks_the_same
from edgefsl_runtime.pipeline.smoothing import is_another
from edgefsl_runtime.sources.frames import USUAL_PERIOD

LONGEST_WAIT = 1.0
"""Seconds for which a doubtful name is held back. After that the small network's stands until the large one answers."""
# Seconds until a picture that has changed is asked about again. An object often gets no name only because it is still
# on its way in, so the first pause is short, and each further one is twice as long.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 2.0


@dataclass
class _Inquiry:
    """One doubtful presentation."""

    opened: float
    match: Match
    """The small network's, when the large one was last asked."""
    image: np.ndarray | None = None
    asked: float = 0.0
    pause: float = _FIRST_PAUSE / 2
    awaited: Future[list[Match]] | None = None
    verdict: Match | None = None


class Escalator:
    """Follows the regions or tracks of one source, for one head.

    A `live` source never waits. Any other does, so that a file gives the same answers at every run.
    """

    def __init__(self, cascade: Cascade, head: Head, *, live: bool) -> None:
        self._cascade, self._head, self._live = cascade, head, live
        self._inquiries: dict[int, _Inquiry] = {}
        self._frames = itertools.count()

    def update(self, crops: Crops, matches: Sequence[Match], time: float) -> list[Match]:
        """A frame's `matches`, with the joined head's in place of those that are in doubt."""
        if not self._live:  # frames in memory have no true times
            time = next(self._frames) * USUAL_PERIOD
        earlier, self._inquiries = self._inquiries, {}
        for key, match in zip(crops.keys, matches, strict=True):
            if key in earlier and not is_another(self._head, match, earlier[key].match):
                self._inquiries[key] = earlier.pop(key)
        for ended in earlier.values():
            if ended.awaited:
                ended.awaited.cancel()
        return [self._settle(*each, time) for each in zip(crops.keys, crops.images, matches, strict=True)]

    def _settle(self, key: int, image: np.ndarray, match: Match, time: float) -> Match:
        if not self._head.in_doubt(match) or not (joined := self._head.joined_head(wait=not self._live)):
            return match
        inquiry = self._inquiries.setdefault(key, _Inquiry(time, match))
        if self._is_due(inquiry, image, time):
            inquiry.match, inquiry.image, inquiry.asked = match, image, time
            inquiry.pause = min(2 * inquiry.pause, _LONGEST_PAUSE)
            inquiry.awaited = self._cascade.match_later(image, joined)
        if inquiry.awaited and (inquiry.awaited.done() or not self._live):
            (inquiry.verdict,), inquiry.awaited = inquiry.awaited.result(), None
            if self._head.decide(inquiry.verdict).status == "named":
                inquiry.pause = _LONGEST_PAUSE
        if inquiry.verdict:
            return inquiry.verdict
        return match._replace(stage="waiting") if time - inquiry.opened < LONGEST_WAIT else match

    def _is_due(self, inquiry: _Inquiry, image: np.ndarray, time: float) -> bool:
        if inquiry.image is None:
            return True
        is_rested = not inquiry.awaited and time - inquiry.asked >= inquiry.pause
        return is_rested and not looks_the_same(image, inquiry.image)
