"""Cutting what departs from the surface into objects."""

from dataclasses import dataclass

import cv2
import numpy as np

from edgefsl_runtime.finding.surface import SQUARE, Departure, depart
from edgefsl_runtime.model.preprocess import resize_to
from edgefsl_runtime.predictions import Box

MOST_OBJECTS = 64
_SEARCHED_PIXELS = 160 * 100
_LEAST_SIDE = 8
_CLEAR = 2.5  # times the smallest difference that counts
_LEAST_AREA = 10  # searched pixels that differ so clearly
_MOST_AT_EDGE = 0.36  # of an outline; with more along the picture's edge, it is the end of the table
_MIDDLE = 0.3  # of the picture; this far from its centre, an object is a third as prominent


@dataclass(frozen=True, eq=False)
class Found:
    box: Box
    outline: np.ndarray
    """float32 (N, 2): x, y of the convex outline, in the frame's pixels."""
    precision: float
    """The side of a searched pixel, in the frame's pixels."""
    prominence: float
    """How much it looks like the picture's subject: large, distinct and central."""

    def coincides(self, other: "Found") -> bool:
        """Whether most of the smaller of two outlines lies inside the other."""
        shared = cv2.intersectConvexConvex(self.outline, other.outline)[0]
        return 2 * shared > min(cv2.contourArea(self.outline), cv2.contourArea(other.outline))


def locate(image: np.ndarray, origin: tuple[int, int] = (0, 0)) -> list[Found]:
    """The objects, from left to right, in a uint8 BGR picture whose top left corner is at `origin` of the frame."""
    height, width = image.shape[:2]
    scale = min(1.0, (_SEARCHED_PIXELS / (height * width)) ** 0.5)
    columns, rows = round(width * scale), round(height * scale)
    if min(columns, rows) < _LEAST_SIDE or (departure := depart(resize_to(image, columns, rows))) is None:
        return []
    pixel = np.array([width / columns, height / rows])
    found = []
    for hull, weight in _objects(departure):
        corners = np.array([hull.min(axis=0), hull.max(axis=0) + 1])
        x1, y1, x2, y2 = np.rint(corners * pixel + origin).astype(int).ravel().tolist()
        aside = np.square((corners.mean(axis=0) / (columns, rows) - 0.5) / _MIDDLE).sum()
        outline = ((hull + 0.5) * pixel + origin).astype(np.float32)
        found.append(Found((x1, y1, x2, y2), outline, 1 / scale, weight / scale**2 / (1 + 2 * aside)))
    return sorted(found, key=lambda each: each.box)


def _objects(departure: Departure) -> list[tuple[np.ndarray, float]]:
    """The (N, 2) convex outline of each object, and its area with faint parts counting less."""
    pieces = []
    for contour in cv2.findContours(_without_seams(departure), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        if len(contour) < 8 or _is_scenery(contour[:, 0], departure.solid.shape):
            continue
        x, y, across, down = cv2.boundingRect(contour)
        inside = cv2.fillPoly(np.zeros((down, across), np.uint8), [contour], 1, offset=(-x, -y))
        strength = departure.strength[y : y + down, x : x + across] * inside
        if np.count_nonzero(strength > _CLEAR) >= _LEAST_AREA:
            pieces.append((cv2.convexHull(contour)[:, 0], float(np.minimum(strength, 4 * _CLEAR).sum())))
    return sorted(pieces, key=lambda piece: -piece[1])[:MOST_OBJECTS]


def _without_seams(departure: Departure) -> np.ndarray:
    """The solid pixels as uint8, less the thin lines that run out of the picture: joints and the table's edges."""
    differs, solid = (departure.strength > 1).astype(np.uint8), departure.solid.astype(np.uint8)
    inland: np.ndarray = cv2.copyMakeBorder(differs, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=1)
    cv2.floodFill(inland, None, (0, 0), 0, flags=8)
    # Of an object with the surface's hue only the rim is solid, so rims are filled before thickness is judged.
    rims = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    filled: np.ndarray = cv2.fillPoly(solid.copy(), rims, 1)
    thick = cv2.morphologyEx(filled & differs, cv2.MORPH_OPEN, SQUARE, iterations=2)
    return (inland[1:-1, 1:-1] | cv2.dilate(thick, SQUARE)) & solid


def _is_scenery(points: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Whether an outline lies along the picture's edge or crosses it like a rail. An arm reaching in does neither."""
    last = np.array(shape[::-1]) - 1
    at_edge = (points == 0) | (points == last)
    if not at_edge.any():
        return False
    extent = np.ptp(points, axis=0)
    slim = 3 * extent < extent[::-1]
    along_or_across = at_edge.any(axis=0) | (extent == last)[::-1]
    return bool(at_edge.any(axis=1).mean() > _MOST_AT_EDGE or (slim & along_or_across).any())
