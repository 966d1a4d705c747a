"""The outline of a waved object in each of a run of frames."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from edgefsl_runtime.detection.motion.foreground import MovingForeground
from edgefsl_runtime.detection.motion.hand import without_arm
from edgefsl_runtime.detection.motion.steadying import steady
from edgefsl_runtime.imaging.preprocess import resize_to

_SIDE = 160
_LEAST_SIDE = 32
_LEAST_FRAMES = 3
_MOST_OUTLINED = 14
_LEAST_TRAVEL = 2.5  # pixels: less is a tremble that a scene had too few corners to take out
_LEAST_AREA = 0.008  # of the frame
_MOST_AREA = 0.5  # a larger object is most of what the network sees already
_MOST_SWEPT = 0.9
_USUAL_AREA = (0.6, 1.6)  # times the usual: others have lost a part of the object, or gained some room


@dataclass(frozen=True)
class Waving:
    outlines: dict[int, np.ndarray] = field(default_factory=dict)
    """By the frame's index, float32 (N, 2) corners as shares of its width and height. Empty if the object fills the
    frame, or the camera moved."""
    still: bool = False
    """Whether there are no outlines because nothing moved, or only a hand."""


def outline_waved(frames: Sequence[np.ndarray], wanted: Sequence[int]) -> Waving:
    """Outline the object in some of the `wanted` ones of uint8 BGR `frames`, which are in the order seen."""
    height, width = (max(1, side * _SIDE // max(frames[-1].shape[:2])) for side in frames[-1].shape[:2])
    small = [resize_to(frame, width, height) for frame in frames]
    if len(small) < _LEAST_FRAMES or min(height, width) < _LEAST_SIDE:
        return Waving(still=True)
    if (steadied := steady(small)) is None:
        return Waving()
    laid, warps = steadied
    foreground = MovingForeground(laid)
    if foreground.travel() < _LEAST_TRAVEL:
        return Waving(still=True)
    areas = np.array([foreground.rough(index).mean() for index in wanted])
    shown = np.asarray(wanted)[areas > max(_LEAST_AREA, 0.3 * np.percentile(areas, 90))]
    if foreground.swept.mean() > _MOST_SWEPT or np.median(areas) > _MOST_AREA:
        return Waving()
    spread = shown[np.linspace(0, len(shown) - 1, min(len(shown), _MOST_OUTLINED)).round().astype(int)].tolist()
    masks = {index: without_arm(laid[index], foreground.mask(index), foreground.swept) for index in spread}
    masks = {index: mask for index, mask in masks.items() if mask.mean() > _LEAST_AREA}
    if len(masks) < max(2, len(spread) / 3):
        return Waving(still=True)
    least, most = np.multiply(_USUAL_AREA, sorted(mask.mean() for mask in masks.values())[len(masks) * 3 // 5])
    return Waving({index: _outline(mask, warps[index]) for index, mask in masks.items() if least < mask.mean() < most})


def _outline(mask: np.ndarray, warp: np.ndarray) -> np.ndarray:
    contour = max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
    corners = cv2.transform(cv2.approxPolyDP(contour, 0.7, True).astype(np.float32), cv2.invertAffineTransform(warp))
    return ((corners[:, 0] + 0.5) / mask.shape[::-1]).clip(0, 1).astype(np.float32)
