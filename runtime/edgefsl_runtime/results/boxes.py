"""Boxes, the objects that a finder locates, and how much of each other they cover."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

Box = tuple[int, int, int, int]
"""x1, y1, x2, y2 in pixels of the upright frame."""
NEUTRAL = 0.4
"""The objectness at which a found box is judged just as one that a user gave."""
_MIDDLE = 0.3  # of the picture; this far from its centre, an object is a third as prominent


@dataclass(frozen=True, eq=False)
class Detection:
    """An object that a finder has located, and that has no name yet."""

    box: Box
    objectness: float = 1.0
    """From 0 to 1: how likely it is an object at all. 1 from a finder that cannot tell."""
    outline: np.ndarray | None = None
    """float32 (N, 2): x, y of its convex outline. With one, the network sees it alone on grey; without, its box."""
    precision: float = 1.0
    """The side of a searched pixel, in the frame's pixels."""
    prominence: float = 1.0
    """How much it looks like the picture's subject, beside the others: large, distinct and central."""
    solidity: float = 1.0
    """How much of its convex outline it fills. Two objects that touch leave gaps at their waist."""
    truncated: bool = False
    """For a tracked object, whether it reaches the edge of what was searched, so that a part may be missing."""

    @property
    def evidence(self) -> float:
        """What its objectness adds to the log-odds that the box holds a taught thing, and the whole of it."""
        return 0.0 if self.outline is not None else math.log(max(self.objectness, 1e-6) / NEUTRAL)

    @property
    def polygon(self) -> np.ndarray:
        """float32 (N, 2): the outline, or else the corners of the box."""
        x1, y1, x2, y2 = self.box
        return np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)], np.float32) if self.outline is None else self.outline

    def moved(self, x: int, y: int) -> "Detection":
        x1, y1, x2, y2 = self.box
        outline = None if self.outline is None else self.outline + np.array([x, y], np.float32)
        return replace(self, box=(x1 + x, y1 + y, x2 + x, y2 + y), outline=outline)

    def within(self, view: Box) -> "Detection | None":
        """With its box cut to `view`. None if most of it lies outside."""
        x1, y1, x2, y2 = self.box
        box = (max(x1, view[0]), max(y1, view[1]), min(x2, view[2]), min(y2, view[3]))
        return replace(self, box=box) if box[0] < box[2] and 3 * area(box) > area(self.box) else None


def prominence_of(weight: float, centre: np.ndarray) -> float:
    """For an object that covers `weight` distinct pixels, and whose `centre` is x, y in shares of the picture."""
    return float(weight / (1 + 2 * np.square((centre - 0.5) / _MIDDLE).sum()))


def overlap(a: Box, b: Box) -> float:
    """The share of the smaller box that the other covers."""
    common = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return common / max(1, min(area(a), area(b)))


def around(boxes: Iterable[Box]) -> Box:
    x1, y1, x2, y2 = zip(*boxes, strict=True)
    return min(x1), min(y1), max(x2), max(y2)


def area(box: Box) -> int:
    return (box[2] - box[0]) * (box[3] - box[1])
