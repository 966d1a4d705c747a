"""Telling a scene that has not changed from one that has, in spite of sensor noise."""

from dataclasses import dataclass

import cv2
import numpy as np

from edgefsl_runtime.detection.regions import Crops, Regions
from edgefsl_runtime.results.boxes import Box
from edgefsl_runtime.sources.frames import Frame

MOST_REUSES = 30
"""A scene is looked at again after this many frames, or `LONGEST_REUSE` seconds, whatever the comparison says."""
LONGEST_REUSE = 1.0
# Grey levels. A cell has changed when it differs by well more than the average cell does, which is the noise.
_LEAST_CHANGE = 3
_TIMES_NOISE = 7
_MOST_NOISE = 1.6
_SEARCHED_SIDE = 192  # with a finder, whatever the network's size: a cell is then as small as the least object


@dataclass
class _Reference:
    """A frame that was looked at properly."""

    crops: Crops
    boxes: list[Box]
    cells: list[np.ndarray]
    time: float
    reuses: int = 0

    def covers(self, boxes: list[Box], cells: list[np.ndarray], time: float) -> bool:
        """Whether a later frame is the same scene. Comparing with this one, not the last, catches slow drift too."""
        if self.reuses >= MOST_REUSES or time - self.time > LONGEST_REUSE or boxes != self.boxes:
            return False
        return all(map(_same, cells, self.cells))


class MotionGate:
    """Prepares one source's consecutive frames. While nothing changes, it returns the very same `Crops` again."""

    def __init__(self, regions: Regions, size: int) -> None:
        self._regions, self._whole, self._size = regions, Regions(regions.boxes), size
        self._reference: _Reference | None = None

    def prepare(self, frame: Frame) -> Crops:
        finder = self._regions.finder
        whole = self._whole.prepare(frame.image, frame.size_wh, _SEARCHED_SIDE if finder else self._size)
        # Means of 4×4 pixels: noise averages out, and a small object does not.
        cells = [_halve(_halve(image)) for image in whole.images]
        if self._reference is not None and self._reference.covers(whole.boxes, cells, frame.time):
            self._reference.reuses += 1
            if self._regions.tracker:
                self._regions.tracker.repeat()
        else:
            crops = self._regions.prepare(frame.image, frame.size_wh, self._size) if finder else whole
            self._reference = _Reference(crops, whole.boxes, cells, frame.time)
        return self._reference.crops


def looks_the_same(image: np.ndarray, earlier: np.ndarray) -> bool:
    """Whether two uint8 (size, size, 3) pictures differ by no more than noise."""
    return _same(_halve(_halve(image)), _halve(_halve(earlier)))


def _halve(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (len(image) // 2,) * 2, interpolation=cv2.INTER_AREA)


def _same(cells: np.ndarray, earlier: np.ndarray) -> bool:
    noise = cv2.norm(cells, earlier, cv2.NORM_L1) / cells.size
    return noise <= _MOST_NOISE and cv2.norm(cells, earlier, cv2.NORM_INF) <= max(_LEAST_CHANGE, _TIMES_NOISE * noise)
