"""Moving found objects along with the picture, through the frames that are not searched."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from edgefsl_runtime.imaging.preprocess import rescale
from edgefsl_runtime.results.boxes import Detection, area

_WIDEST = 320
_LEVELS = 4
_LEAST_PATCH = 12  # pixels a side, at the level of the pyramid where an object is matched
_MARGIN = 0.1  # of a box, on each side; that is mostly background
_REACH = 1.5  # sizes of the object, from where it is expected
# Root mean square differences, in grey levels.
_PER_SIZE_MOVED = 6.0  # so that of two alike the nearer is taken
_NOISE = 8.0
_LOST = 0.7  # of the patch's own contrast, on top of the noise


class Pyramid:
    """Small copies of a uint8 BGR frame, each half the size of the one before."""

    def __init__(self, image: np.ndarray) -> None:
        self.height, self.width = image.shape[:2]
        self.scale = min(1.0, _WIDEST / max(self.width, self.height))
        self._largest = rescale(image, self.scale)

    @cached_property
    def levels(self) -> list[np.ndarray]:
        levels = [cv2.GaussianBlur(self._largest, (3, 3), 0)]  # so that a shift of half a pixel matters little
        while len(levels) < _LEVELS:
            levels.append(cv2.pyrDown(levels[-1]))
        return levels


@dataclass
class Carried:
    """One object, matched by its look when it was found. Its look is renewed only as it changes, so it cannot drift."""

    found: Detection
    level: int
    patch: np.ndarray
    start: np.ndarray
    """int (2,): x, y of the patch at its level, when it was found."""
    corner: np.ndarray
    """The same, now."""
    step: np.ndarray
    now: Detection

    @classmethod
    def of(cls, found: Detection, pyramid: Pyramid) -> "Carried":
        side = area(found.box) ** 0.5 * pyramid.scale * (1 - 2 * _MARGIN)
        level = int(np.clip(np.log2(max(side, 1) / _LEAST_PATCH), 0, _LEVELS - 1))
        box = np.reshape(found.box, (2, 2)) * pyramid.scale / 2**level
        margin = _MARGIN * (box[1] - box[0])
        corner, sides = np.rint(box[0] + margin).astype(int), np.rint(box[1] - box[0] - 2 * margin).astype(int).clip(2)
        patch = _window(pyramid.levels[level], corner, sides)
        return cls(found, level, patch, corner, corner, np.zeros(2, int), found)

    def advance(self, pyramid: Pyramid) -> bool:
        """Move on to the next frame. False if the object is not there."""
        sides = np.array(self.patch.shape[1::-1])
        size = float(sides.prod()) ** 0.5
        reach = round(_REACH * max(size, _LEAST_PATCH))
        origin, pixels = self.corner + self.step - reach, pyramid.levels[self.level]
        squares = cv2.matchTemplate(_window(pixels, origin, sides + 2 * reach), self.patch, cv2.TM_SQDIFF)
        errors = np.sqrt(np.maximum(squares, 0) / self.patch.size)
        away = np.arange(-reach, reach + 1, dtype=np.float32)
        x, y = cv2.minMaxLoc(errors + _PER_SIZE_MOVED / size * np.hypot(away, away[:, None]))[2]
        tolerance = _NOISE + _LOST * float(cv2.meanStdDev(self.patch)[1].mean())
        corner = origin + np.array([x, y])
        pixel = 2**self.level / pyramid.scale
        across, down = np.rint((corner - self.start) * pixel).astype(int).tolist()
        now = self.found.moved(across, down).within((0, 0, pyramid.width, pyramid.height))
        if errors[y, x] > tolerance or now is None:
            return False
        if errors[y, x] > tolerance * 2 / 3:
            self.patch = _window(pixels, corner, sides)
        self.step, self.corner, self.now = corner - self.corner, corner, now
        return True


def _window(pixels: np.ndarray, corner: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The picture's edge is repeated where the window reaches past it."""
    return cv2.getRectSubPix(pixels, tuple(sides.tolist()), tuple((corner + (sides - 1) / 2).tolist()))
