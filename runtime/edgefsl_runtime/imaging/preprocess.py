"""The one resize that inference, evaluation and calibration share."""

import math

import cv2
import numpy as np


def resize(image: np.ndarray, size: int, *, out: np.ndarray | None = None) -> np.ndarray:
    """Squash a whole uint8 (H, W, 3) image to (size, size, 3) without aliasing, into `out` if given."""
    return resize_to(image, size, size, out=out)


def rescale(image: np.ndarray, scale: float) -> np.ndarray:
    """A uint8 (H, W, 3) image at `scale` times its size, in its own proportions and at least a pixel a side."""
    return resize_to(image, *(max(1, round(side * scale)) for side in image.shape[1::-1]))


def resize_to(image: np.ndarray, width: int, height: int, *, out: np.ndarray | None = None) -> np.ndarray:
    """Scale a uint8 (H, W, 3) image to (height, width, 3) without aliasing.

    Exact halvings, a box filter and a bilinear step leave as little of a fine pattern as `cv2.INTER_AREA` does.
    OpenCV vectorises all three, and not its general area resize, which takes several times as long.
    """
    rows, columns = image.shape[:2]
    halved = None
    while rows >= 2.75 * height and columns >= 2.75 * width:
        rows, columns = rows // 2, columns // 2
        image = halved = cv2.resize(image[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)
    across, down = _box_length(columns / width), _box_length(rows / height)
    if across == 4:  # OpenCV's widths of 3 and 5 take a fifth of the time
        across = 3 if columns < 3.5 * width else 5
    if (across, down) != (1, 1):
        # In place where the array is ours: with a second one, the allocator may give both back after every frame.
        image = cv2.blur(image, (across, down), dst=halved)
    return cv2.resize(image, (width, height), dst=out, interpolation=cv2.INTER_LINEAR)


def _box_length(reduction: float) -> int:
    # The bilinear step does some of the smoothing, so a reduction just over a whole number rounds down.
    return max(1, math.ceil(reduction - 0.2))
