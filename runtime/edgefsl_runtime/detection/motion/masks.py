"""Small operations on uint8 masks of 0 and 1."""

import cv2
import numpy as np


def disc(radius: float) -> np.ndarray:
    side = 2 * max(1, round(radius)) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def opened(mask: np.ndarray, radius: float) -> np.ndarray:
    """Without what is thinner than twice `radius`."""
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, disc(radius))


def closed(mask: np.ndarray, radius: float) -> np.ndarray:
    """Without the gaps that are narrower than twice `radius`."""
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, disc(radius))


def filled(mask: np.ndarray) -> np.ndarray:
    """Without holes."""
    outlines = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), outlines, -1, 1, cv2.FILLED)


def heaviest(mask: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The connected part with the most pixels, or with the greatest sum of `weights`."""
    count, parts = cv2.connectedComponents(mask.astype(np.uint8))
    totals = np.bincount(parts.ravel(), None if weights is None else weights.ravel(), count)
    return (parts == 1 + totals[1:].argmax() if count > 1 else parts > 0).astype(np.uint8)
