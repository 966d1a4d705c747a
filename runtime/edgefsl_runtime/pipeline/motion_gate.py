"""Telling a scene that has not changed from one that has, in spite of sensor noise."""

import cv2
import numpy as np

from edgefsl_runtime.detection.regions import Crops
from edgefsl_runtime.results.boxes import Box

MOST_REUSES = 30
"""A scene is looked at again after this many frames, or `LONGEST_REUSE` seconds, whatever the comparison says."""
LONGEST_REUSE = 1.0
# Grey levels. A cell has changed when it differs by well more than the average cell does, which is the noise.
_LEAST_CHANGE = 3
_TIMES_NOISE = 7
_MOST_NOISE = 1.6
SEARCHED_SIDE = 192  # with a finder, whatever the network's size: a cell is then as small as the least object


class MotionGate:
    """Watches one source's consecutive frames."""

    def __init__(self) -> None:
        # Of the frame that was last looked at properly. Comparing with that, not the last, catches slow drift too.
        self._boxes: list[Box] | None = None
        self._cells: list[np.ndarray] = []
        self._time, self._reuses = 0.0, 0

    def has_changed(self, crops: Crops, time: float) -> bool:
        """Whether a frame with these regions has to be looked at."""
        # Means of 4×4 pixels: noise averages out, and a small object does not.
        cells = [_halve(_halve(image)) for image in crops.images]
        is_due = self._reuses >= MOST_REUSES or time - self._time > LONGEST_REUSE
        if not is_due and crops.boxes == self._boxes and all(map(is_same, cells, self._cells)):
            self._reuses += 1
            return False
        self._boxes, self._cells, self._time, self._reuses = crops.boxes, cells, time, 0
        return True


def looks_the_same(image: np.ndarray, earlier: np.ndarray) -> bool:
    """Whether two uint8 (size, size, 3) pictures differ by no more than noise."""
    return is_same(_halve(_halve(image)), _halve(_halve(earlier)))


def _halve(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (len(image) // 2,) * 2, interpolation=cv2.INTER_AREA)


def is_same(cells: np.ndarray, earlier: np.ndarray) -> bool:
    """Whether two uint8 pictures differ by noise alone."""
    noise = cv2.norm(cells, earlier, cv2.NORM_L1) / cells.size
    return noise <= _MOST_NOISE and cv2.norm(cells, earlier, cv2.NORM_INF) <= max(_LEAST_CHANGE, _TIMES_NOISE * noise)
