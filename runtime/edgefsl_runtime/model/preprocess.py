"""The one resize that inference, evaluation and calibration share."""

import cv2
import numpy as np


def resize(image: np.ndarray, size: int, *, out: np.ndarray | None = None) -> np.ndarray:
    """Squash a whole uint8 (H, W, 3) image to (size, size, 3) without aliasing, into `out` if given."""
    height, width = image.shape[:2]
    method = cv2.INTER_AREA if min(height, width) >= size else cv2.INTER_LINEAR
    return cv2.resize(image, (size, size), dst=out, interpolation=method)
