"""Of boxes that overlap, keeping one for each object."""

from collections.abc import Sequence

import numpy as np

from edgefsl_runtime.results.boxes import Detection
from edgefsl_runtime.results.predictions import Prediction

LIKELY = 0.5
"""The objectness from which a box is taken for an object, whether or not it has a name."""
_LEAST_CONFIDENCE = 0.15  # at which a less likely box is still reported, as it resembles a taught object
# Two boxes are one object above this IoU, or if this much of the smaller lies in the larger.
_ANY_TWO, _NAMESAKES = (0.55, 0.9), (0.35, 0.8)


def distinct(found: Sequence[Detection]) -> list[Detection]:
    """The likely objects, each once, in the order given. With no names to go by, it misses more than `survivors`."""
    likely = [each for each in found if each.objectness >= LIKELY]
    return [likely[at] for at in _unsuppressed(likely, [each.objectness for each in likely], [None] * len(likely))]


def survivors(found: Sequence[Detection], predictions: Sequence[Prediction]) -> list[int]:
    """The positions of the boxes to report, once each has been named: the best of each object's."""
    worth = [
        at
        for at, (detection, each) in enumerate(zip(found, predictions, strict=True))
        if each.label or each.confidence >= _LEAST_CONFIDENCE or detection.objectness >= LIKELY
    ]
    # Among boxes that resemble nothing taught, objectness decides.
    merits = [predictions[at].confidence + _LEAST_CONFIDENCE * found[at].objectness for at in worth]
    names = [predictions[at].candidates[0].label if predictions[at].confidence else None for at in worth]
    return [worth[at] for at in _unsuppressed([found[at] for at in worth], merits, names)]


def _unsuppressed(found: Sequence[Detection], merits: Sequence[float], names: Sequence[str | None]) -> list[int]:
    boxes = np.array([each.box for each in found], float).reshape(-1, 4)
    shared = ious(boxes, boxes)
    inside = intersections(boxes, boxes) / np.maximum(np.minimum.outer(areas(boxes), areas(boxes)), 1)

    def clash(one: int, other: int) -> bool:
        if found[one].outline is not None and found[other].outline is not None:  # the outlines have told them apart
            return False
        most_iou, most_inside = _NAMESAKES if names[one] and names[one] == names[other] else _ANY_TWO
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
