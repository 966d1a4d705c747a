"""The finder for a plain surface, which cuts what departs from the surface into objects."""

import cv2
import numpy as np

from edgefsl_runtime.detection.finder import Finder
from edgefsl_runtime.detection.surface import SQUARE, ForegroundMap, foreground_map
from edgefsl_runtime.imaging.preprocess import resize_to
from edgefsl_runtime.results.boxes import Detection, prominence_of

MOST_OBJECTS = 64
_SEARCHED_PIXELS = 160 * 100
_LEAST_SIDE = 8
_CLEAR = 3.0  # times the smallest difference that counts
_LEAST_AREA = 10  # searched pixels that differ so clearly
_MOST_AT_EDGE = 0.36  # of an outline; with more along the picture's edge, it is the end of the table
_PRINT = 0.33  # of a patch; when less is solid, that is the print on a pale object and the rest is no shadow
_SPECK = 0.2  # of the mean piece in a patch; a lighter one is a mark in its shadow
_WIDE_STRETCH = 0.12  # of what the objects leave free
_PLAIN = 0.33  # of the same; a surface is plain if this much lies in wide stretches, clear of any edge
_ALL_CLEAR = 0.9  # or if this much is clear, however finely the objects divide it

_Piece = tuple[np.ndarray, float, float]
"""An (N, 2) convex outline, its weight, which is the area with faint parts counting less, and its solidity."""


class PlainFinder(Finder):
    quick = True

    def find(self, image: np.ndarray) -> list[Detection]:
        return locate(image)


def locate(image: np.ndarray) -> list[Detection]:
    return survey(image)[0]


def survey(image: np.ndarray) -> tuple[list[Detection], bool]:
    """The objects, and whether the rest of the picture is plain enough for them to be trusted."""
    height, width = image.shape[:2]
    scale = min(1.0, (_SEARCHED_PIXELS / (height * width)) ** 0.5)
    columns, rows = round(width * scale), round(height * scale)
    if min(columns, rows) < _LEAST_SIDE or (foreground := foreground_map(resize_to(image, columns, rows))) is None:
        return [], False
    pixel = np.array([width / columns, height / rows])
    found, objects = [], _objects(foreground)
    for hull, weight, solidity in objects:
        corners = np.array([hull.min(axis=0), hull.max(axis=0) + 1])
        x1, y1, x2, y2 = np.rint(corners * pixel).astype(int).ravel().tolist()
        outline = ((hull + 0.5) * pixel).astype(np.float32)
        prominence = prominence_of(weight / scale**2, corners.mean(axis=0) / (columns, rows))
        found.append(Detection((x1, y1, x2, y2), 1.0, outline, 1 / scale, prominence, solidity))
    return sorted(found, key=lambda each: each.box), _is_plain(foreground.edges, objects)


def _is_plain(edges: np.ndarray, objects: list[_Piece]) -> bool:
    free = np.full_like(edges, 255)
    for hull, *_ in objects:
        cv2.fillConvexPoly(free, hull, (0,))
    free = cv2.erode(free, SQUARE, iterations=2)
    clear = cv2.subtract(free, cv2.dilate(edges & free, SQUARE, iterations=3))
    if cv2.countNonZero(clear) > _ALL_CLEAR * (room := max(cv2.countNonZero(free), 1)):
        return True
    shares = cv2.connectedComponentsWithStats(clear, connectivity=4)[2][1:, cv2.CC_STAT_AREA] / room
    return bool(shares[shares > _WIDE_STRETCH].sum() > _PLAIN)


def _objects(foreground: ForegroundMap) -> list[_Piece]:
    patches, solid = _without_seams(foreground)
    pieces = [piece for patch in _outlines(patches) for piece in _pieces_of(patch, solid, foreground.strength)]
    # A piece inside another's outline is a part of it, unless that other reaches in from outside, as an arm does.
    taken = np.zeros_like(solid)
    objects = []
    for piece in sorted(pieces, key=lambda piece: -piece[1])[:MOST_OBJECTS]:
        if not taken[(hull := piece[0])[:, 1], hull[:, 0]].all():
            objects.append(piece)
            if not _at_edge(hull, taken.shape).any():
                cv2.fillConvexPoly(taken, hull, 1)
    return objects


def _pieces_of(patch: np.ndarray, solid: np.ndarray, strength: np.ndarray) -> list[_Piece]:
    """The objects in a patch that differs from the surface, which holds their shadows too."""
    window, inside = _fill(patch)
    outlines = _outlines(solid[window] & inside, offset=(window[1].start, window[0].start))
    blobs = [(each, _within(each, strength)) for each in outlines if not _is_scenery(each, solid.shape)]
    blobs = [(each, values) for each, values in blobs if np.count_nonzero(values > _CLEAR) >= _LEAST_AREA]
    area = sum(len(values) for _, values in blobs)
    if 0 < area < _PRINT * np.count_nonzero(inside) and not _at_edge(patch, solid.shape).any():
        blobs = [(patch, _within(patch, strength))]
    pieces = []
    for outline, values in blobs:
        hull = cv2.convexHull(outline)[:, 0]
        # An outline of whole pixels is ragged by about half of one, all the way round.
        solidity = (cv2.contourArea(outline) + len(outline) / 3) / max(cv2.contourArea(hull), 1)
        pieces.append((hull, float(np.minimum(values, 4 * _CLEAR).sum()), min(solidity, 1.0)))
    least = _SPECK * sum(piece[1] for piece in pieces) / max(len(pieces), 1)
    return [piece for piece in pieces if piece[1] > least]


def _without_seams(foreground: ForegroundMap) -> tuple[np.ndarray, np.ndarray]:
    """uint8 masks of what differs and what is solid, less the thin lines that run out of the picture."""
    differs, solid = (foreground.strength > 1).astype(np.uint8), foreground.solid.astype(np.uint8)
    inland: np.ndarray = cv2.copyMakeBorder(differs, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=1)
    cv2.floodFill(inland, None, (0, 0), 0, flags=8)

    def thick(mask: np.ndarray) -> np.ndarray:
        return inland[1:-1, 1:-1] | cv2.dilate(cv2.erode(mask, SQUARE, iterations=2), SQUARE, iterations=3)

    # Of an object with the surface's hue only the rim is solid, so rims are filled before thickness is judged.
    # Where the picture's edge cuts such an object, the edge closes its rim.
    solid[[0, -1]], solid[:, [0, -1]] = differs[[0, -1]], differs[:, [0, -1]]
    filled: np.ndarray = cv2.fillPoly(solid.copy(), _outlines(solid), 1)
    return differs & thick(differs), solid & thick(filled & differs)


def _outlines(mask: np.ndarray, offset: tuple[int, int] = (0, 0)) -> list[np.ndarray]:
    """Every x, y on the outside of each blob, as (N, 2)."""
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=offset)[0]
    return [contour[:, 0] for contour in contours if len(contour) >= _LEAST_SIDE]


def _fill(outline: np.ndarray) -> tuple[tuple[slice, slice], np.ndarray]:
    """The rows and columns that an outline spans, and there a uint8 mask of its inside."""
    x, y, across, down = cv2.boundingRect(outline)
    inside = cv2.fillPoly(np.zeros((down, across), np.uint8), [outline], 1, offset=(-x, -y))
    return (slice(y, y + down), slice(x, x + across)), inside


def _within(outline: np.ndarray, strength: np.ndarray) -> np.ndarray:
    window, inside = _fill(outline)
    return strength[window][inside > 0]


def _at_edge(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """bool (N, 2): whether each x and y is the picture's first or last."""
    return (points == 0) | (points + 1 == shape[::-1])


def _is_scenery(points: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Whether an outline lies along the picture's edge or crosses it like a rail. An arm reaching in does neither."""
    at_edge = _at_edge(points, shape)
    if not at_edge.any():
        return False
    extent = np.ptp(points, axis=0)
    slim = 3 * extent < extent[::-1]
    along_or_across = at_edge.any(axis=0) | (extent + 1 == shape[::-1])[::-1]
    return bool(at_edge.any(axis=1).mean() > _MOST_AT_EDGE or (slim & along_or_across).any())
