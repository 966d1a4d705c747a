"""The objects in every frame of a source, from a finder that is too slow to search every frame."""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from edgefsl_runtime.detection.carrying import Carried, Pyramid
from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.results.boxes import Detection, area, overlap

SEARCH_PERIOD = 0.15
"""Seconds from one search to the next, in clutter."""
_STEADY, _STEADY_PERIOD = 0.1, 1.0  # while what a glance sees keeps its area to within this share
_GROWN = 1.3  # times its area, a patch may have been joined by another object, and is searched at once
_MOST_PASSED = 64  # frames that are kept while a search runs
_INSIDE = 0.7  # of a box


class Searcher:
    """Glances at each frame, searches some in full, and carries what those showed through the others.

    For a live frame the search runs on a thread, and its result is carried through the frames that it missed. A file
    waits for it, and what is searched depends on the frames alone, so that every run gives the same result.
    """

    def __init__(self, regions: Regions, search: Callable[[np.ndarray], list[Detection]]) -> None:
        self._regions, self._search = regions, search
        self._is_quick = regions.finder is None or regions.finder.quick
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="edgefsl-search")
        self._running: Future[list[Detection]] | None = None
        self._passed: list[Pyramid] = []
        """The frame that is being searched, and those since."""
        self._carried: list[Carried] = []
        self._glanced: list[Detection] | None = None
        self._previous: np.ndarray | None = None
        self._searched_at, self._is_stale = -math.inf, False
        self._largest = self._covered = 0
        """The area of the largest patch, at its least since the last search, and that of all patches then."""

    def close(self) -> None:
        """Returns once no search uses the networks any more."""
        self._worker.shutdown(cancel_futures=True)

    def objects(self, image: np.ndarray, time: float, *, changed: bool, live: bool) -> list[Detection]:
        """Those of the next frame, a uint8 BGR one, which unless it has `changed` is like the last."""
        if changed:
            self._move_on(image, live=live)
        if self._running and self._running.done():
            found, self._running = self._running.result(), None
            self._take(found, self._passed)
        areas = [area(each.box) for each in self._glanced or ()] or [0]
        self._largest = min(self._largest, max(areas))
        if self._is_stale and not self._running and time - self._searched_at >= self._period(areas):
            self._searched_at, self._is_stale, self._passed = time, False, [Pyramid(image)]
            self._largest, self._covered = max(areas), sum(areas)
            if live:
                self._running = self._worker.submit(self._search, image.copy())  # the caller may draw on the frame
            else:
                self._take(self._search(image), self._passed)
        carried = [each.now for each in self._carried]
        return carried if self._glanced is None else _parted(self._glanced, carried)

    def _period(self, areas: list[int]) -> float:
        """On a plain surface, with patches of these `areas`, a search only parts what touches, so it can be rare."""
        if max(areas) > _GROWN * self._largest:
            return 0.0
        if self._glanced is None or self._carried:
            return SEARCH_PERIOD
        return _STEADY_PERIOD if abs(sum(areas) - self._covered) < _STEADY * self._covered else 2 * SEARCH_PERIOD

    def _move_on(self, image: np.ndarray, *, live: bool) -> None:
        before, previous = self._glanced, self._previous
        self._glanced, self._previous = self._regions.glance(image), image
        if self._is_quick:
            return
        if previous is not None and previous.shape != image.shape:
            before, self._carried, self._running = None, [], None
        self._is_stale = self._glanced != []
        if before is not None and previous is not None and self._glanced is None:  # the surface is plain no longer
            earlier, found = Pyramid(previous), _parted(before, [each.now for each in self._carried])
            self._carried, self._searched_at = [Carried.of(each, earlier) for each in found], -math.inf
        if self._carried or self._running:
            pyramid = Pyramid(image)
            kept = [each for each in self._carried if each.advance(pyramid)]
            if len(kept) < len(self._carried) and not live:
                self._searched_at = -math.inf
            self._carried = kept
            if self._running:
                self._passed = [*self._passed[:: 1 + (len(self._passed) >= _MOST_PASSED)], pyramid]

    def _take(self, found: list[Detection], frames: list[Pyramid]) -> None:
        """Bring what was `found` in the first of `frames` up to the last."""
        # Where a glance sees the objects, only what it cannot tell apart needs carrying.
        wholes = [each.box for each in found if each.outline is not None]
        apart = [each for each in found if all(overlap(each.box, whole) <= _INSIDE for whole in wholes)]
        wanted = found if self._glanced is None else apart
        self._carried = [Carried.of(each, frames[0]) for each in wanted]
        for pyramid in frames[1:]:
            self._carried = [each for each in self._carried if each.advance(pyramid)]


def _parted(patches: list[Detection], carried: list[Detection]) -> list[Detection]:
    """What a glance saw, with each patch that a search found to be several objects replaced by those."""
    found: list[Detection] = []
    for patch in patches:
        parts = [e for e in carried if area(e.box) < area(patch.box) and overlap(e.box, patch.box) > _INSIDE]
        found += [each for each in parts if each not in found] if len(parts) > 1 else [patch]
    return found
