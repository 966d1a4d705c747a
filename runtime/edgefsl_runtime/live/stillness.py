"""Telling a scene that has not changed from one that has, in spite of sensor noise."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from edgefsl_runtime.live.regions import Crops
from edgefsl_runtime.predictions import Box, Prediction

MOST_REUSES = 30
"""The network looks again after this many frames, or `LONGEST_REUSE` seconds, whatever the comparison says."""
LONGEST_REUSE = 1.0
# Grey levels. A cell has changed when it differs by well more than the average cell does, which is the noise.
_LEAST_CHANGE = 3
_TIMES_NOISE = 7
_MOST_NOISE = 1.6


@dataclass
class Answer:
    """The predictions for a frame that the network has seen, and what it looked like."""

    boxes: list[Box]
    cells: list[np.ndarray]
    time: float
    predictions: list[Prediction] = field(default_factory=list)
    reuses: int = 0

    def covers(self, boxes: list[Box], cells: list[np.ndarray], time: float) -> bool:
        """Whether a later frame is the same scene. Comparing with the frame that was seen catches slow drift too."""
        if self.reuses >= MOST_REUSES or time - self.time > LONGEST_REUSE or boxes != self.boxes:
            return False
        return all(map(_same, cells, self.cells))


def cells_of(crops: Crops) -> list[np.ndarray]:
    """Each region as means of 4×4 of the network's pixels: noise averages out, and a small object does not."""
    return [_halve(_halve(image)) for image in crops.images]


def _halve(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (len(image) // 2,) * 2, interpolation=cv2.INTER_AREA)


def _same(cells: np.ndarray, earlier: np.ndarray) -> bool:
    noise = cv2.norm(cells, earlier, cv2.NORM_L1) / cells.size
    return noise <= _MOST_NOISE and cv2.norm(cells, earlier, cv2.NORM_INF) <= max(_LEAST_CHANGE, _TIMES_NOISE * noise)
