"""Rendered table tops, and objects laid on them."""

from collections.abc import Sequence

import cv2
import numpy as np

from edgefsl_runtime.imaging.synthetic import clouds
from edgefsl_runtime.results.boxes import Box

SURFACES = ("wood", "steel", "paper", "cloth", "tiles", "wall")


def table(surface: str, rng: np.random.Generator, size_wh: tuple[int, int] = (640, 400)) -> np.ndarray:
    """A uint8 BGR picture of a bare surface, under a lamp that lights it unevenly."""
    width, height = size_wh
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j].astype(np.float32)
    streaks = cv2.resize(rng.standard_normal((height // 2, 8), np.float32), size_wh, interpolation=cv2.INTER_CUBIC)
    if surface == "wood":
        rings = np.sin(rng.uniform(60, 140) * y + 2 * clouds(width, height, rng, finest=64))
        paint = (1 + 0.08 * rings + 0.05 * streaks)[..., None] * (70, 115, 165)
    elif surface == "steel":
        paint = (1 + 0.03 * streaks + 0.15 * np.sin(5 * x + rng.uniform(0, 6)))[..., None] * (165, 160, 155)
    elif surface == "paper":
        paint = np.full((height, width, 3), (222, 228, 230))
    elif surface == "cloth":
        paint = (1 + 0.1 * clouds(width, height, rng, finest=2))[..., None] * (70, 45, 110)
    elif surface == "tiles":
        joints = ((x * 5 + rng.random()) % 1 < 0.03) | ((y * 3 + rng.random()) % 1 < 0.03)
        paint = (1 - 0.3 * joints)[..., None] * (190, 200, 180)
    else:
        paint = np.where(
            (y + rng.uniform(-0.1, 0.1) * x < rng.uniform(0.4, 0.7))[..., None], (190, 175, 165), (80, 100, 120)
        )
    lamp = 1.05 - 0.45 * ((x - rng.uniform(0.2, 0.8)) ** 2 + (y - rng.uniform(0.2, 0.8)) ** 2)
    return (paint * lamp[..., None]).clip(0, 255).astype(np.uint8)


def lay(image: np.ndarray, cutout: np.ndarray, centre: Sequence[float]) -> Box:
    """Put a uint8 BGRA `cutout` and its shadow on `image`, with `centre` in pixels, and return its box."""
    rows, columns = cutout.shape[:2]
    x, y = round(centre[0] - columns / 2), round(centre[1] - rows / 2)
    layer = cv2.warpAffine(cutout, np.array([[1.0, 0, x], [0, 1, y]]), image.shape[1::-1])
    cover, drop = layer[..., 3] / np.float32(255), max(2, min(rows, columns) // 8)
    shadow = cv2.blur(
        cv2.warpAffine(cover, np.array([[1.0, 0, drop], [0, 1, drop]]), cover.shape[::-1]), (2 * drop,) * 2
    )
    shaded = cv2.multiply(image, cv2.cvtColor(1 - 0.35 * shadow, cv2.COLOR_GRAY2BGR), dtype=cv2.CV_8U)
    image[:] = cv2.blendLinear(np.ascontiguousarray(layer[..., :3]), shaded, cover, 1 - cover)
    left, top, across, down = cv2.boundingRect((cover > 0.5).astype(np.uint8))
    return left, top, left + across, top + down


def with_noise(image: np.ndarray, rng: np.random.Generator, levels: float = 3) -> np.ndarray:
    return cv2.add(image, rng.standard_normal(image.shape, np.float32) * levels, dtype=cv2.CV_8U)


def cut_out(photo: np.ndarray) -> np.ndarray:
    """The one bright thing on the robot set's dark cloth as uint8 BGRA, by a threshold that finding has no part in."""
    contrast = cv2.subtract(photo, cv2.medianBlur(photo, 101)).max(axis=2)
    mask = (contrast > min(35, 0.25 * np.sort(contrast, axis=None)[-60])).astype(np.uint8)
    contours = cv2.findContours(
        cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3))), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )[0]
    outline = max(contours, key=cv2.contourArea)
    x, y, across, down = cv2.boundingRect(outline)
    return np.dstack([photo, cv2.fillPoly(np.zeros_like(mask), [outline], 255)])[y : y + down, x : x + across]


def iou(one: Box, other: Box) -> float:
    """Intersection over union."""
    boxes = np.array([one, other])
    shared = (boxes[:, 2:].min(axis=0) - boxes[:, :2].max(axis=0)).clip(0).prod()
    return float(shared / ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1).sum() - shared))
