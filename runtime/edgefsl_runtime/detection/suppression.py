"""Of boxes that overlap, keeping one for each object."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgefsl_runtime.results.boxes import Detection, around, overlap
from edgefsl_runtime.results.predictions import Prediction

LIKELY = 0.5
"""The objectness from which a box is taken for an object, whether or not it has a name."""
_LEAST_CONFIDENCE = 0.1  # at which a less likely box is still reported, as it resembles a taught object
# Two boxes are one object above this IoU, or if this much of the smaller lies in the larger.
_UNLIKE, _ALIKE = (0.6, 0.9), (0.3, 0.7)
_ON_ANOTHER = 0.5
_RESEMBLES = 0.3  # confidence, from which a box speaks for its best name
_MOST_REUNITED = 4
_NEW_BOX = 0.8  # IoU


def distinct(found: Sequence[Detection]) -> list[Detection]:
    """The likely objects, each once, in the order given. With no names to go by, it misses more than `survivors`."""
    likely = [each for each in found if each.objectness >= LIKELY]
    return [likely[at] for at in _unsuppressed(likely, [each.objectness for each in likely], [None] * len(likely))]


def reunited(found: Sequence[Detection], predictions: Sequence[Prediction]) -> list[Detection]:
    """Boxes that deserve a second look: each lies round several that overlap and have one name, as pieces would."""
    pieces = [
        (detection, each.candidates[0].label)
        for detection, each in sorted(zip(found, predictions, strict=True), key=lambda pair: -pair[1].confidence)
        if each.confidence >= _RESEMBLES and detection.outline is None
    ]
    wholes: list[Detection] = []
    for piece, name in pieces:
        group = [other for other, its_name in pieces if its_name == name and overlap(other.box, piece.box) > 0.1]
        box, known = around(each.box for each in group), np.array([each.box for each in (*found, *wholes)])
        if len(wholes) < _MOST_REUNITED and ious(np.array([box]), known).max() < _NEW_BOX:
            wholes.append(replace(max(group, key=lambda each: each.objectness), box=box))
    return wholes


def survivors(found: Sequence[Detection], predictions: Sequence[Prediction]) -> list[int]:
    """The positions of the boxes to report, from left to right, once each has been named."""
    worth = [
        at
        for at, (detection, each) in enumerate(zip(found, predictions, strict=True))
        if each.label or each.confidence >= _LEAST_CONFIDENCE or detection.objectness >= LIKELY
    ]
    merits = [_merit(found[at], predictions[at]) for at in worth]
    names = [
        predictions[at].candidates[0].label if predictions[at].confidence >= _LEAST_CONFIDENCE else None for at in worth
    ]
    kept = _unsuppressed([found[at] for at in worth], merits, names)
    return sorted((worth[at] for at in kept), key=lambda at: found[at].box)


def _merit(found: Detection, prediction: Prediction) -> float:
    """An outline with a name is never given up for a box. Among boxes that resemble nothing, objectness decides."""
    is_settled = found.outline is not None and prediction.label is not None
    return 2 * is_settled + prediction.confidence + _LEAST_CONFIDENCE * found.objectness


def _unsuppressed(found: Sequence[Detection], merits: Sequence[float], names: Sequence[str | None]) -> list[int]:
    boxes = np.array([each.box for each in found], float).reshape(-1, 4)
    shared = ious(boxes, boxes)
    inside = intersections(boxes, boxes) / np.maximum(np.minimum.outer(areas(boxes), areas(boxes)), 1)

    def clash(one: int, other: int) -> bool:
        if outlined := sum(found[at].outline is not None for at in (one, other)):
            return outlined == 1 and inside[one, other] > _ON_ANOTHER  # two outlines are two objects
        if names[other] and not names[one]:  # what resembles nothing, and lies half on something, is a piece of that
            return inside[one, other] > _ON_ANOTHER
        most_iou, most_inside = _ALIKE if names[one] == names[other] else _UNLIKE
        if names[one] and names[other] and names[one] != names[other] and merits[one] > _RESEMBLES:
            most_inside = 1  # one object may lie on another
        return shared[one, other] > most_iou or inside[one, other] > most_inside

    kept: list[int] = []
    for at in sorted(range(len(found)), key=lambda at: -merits[at]):
        if not any(clash(at, other) for other in kept):
            kept.append(at)
    return sorted(kept)


def non_maximum(boxes: np.ndarray, scores: np.ndarray, most_iou: float, most: int) -> list[int]:
    """The rows of up to `most` of (K, 4) x1, y1, x2, y2 `boxes`, best first, that no better one overlaps by more."""
    rest = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    while len(rest) and len(kept) < most:
        kept.append(int(rest[0]))
        rest = rest[1:][ious(boxes[rest[:1]], boxes[rest[1:]])[0] <= most_iou]
    return kept


def ious(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(N, M), for (N, 4) and (M, 4) x1, y1, x2, y2."""
    common = intersections(some, others)
    return common / np.maximum(areas(some)[:, None] + areas(others) - common, 1e-9)


def intersections(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    sides = np.minimum(some[:, None, 2:], others[:, 2:]) - np.maximum(some[:, None, :2], others[:, :2])
    return np.maximum(sides[..., 0], 0) * np.maximum(sides[..., 1], 0)


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
