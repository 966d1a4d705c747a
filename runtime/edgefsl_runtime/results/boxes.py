"""Boxes, and how much of each other they cover."""

Box = tuple[int, int, int, int]
"""x1, y1, x2, y2 in pixels of the upright frame."""


def overlap(a: Box, b: Box) -> float:
    """The share of the smaller box that the other covers."""
    common = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return common / max(1, min(area(a), area(b)))


def area(box: Box) -> int:
    return (box[2] - box[0]) * (box[3] - box[1])
