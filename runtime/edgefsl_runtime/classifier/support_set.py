"""What a head is fitted on: a summary of every object, and the views of a bounded sample of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from edgefsl_runtime.classifier.view import DECOYS, MIRRORED, PLAIN, TURNED, UPRIGHT

SAMPLED_VIEWS = 512
_LEAST_VIEWS_EACH = 8

# Each row of `ClassSummary.vectors` is the mean of one group of rows over all the views.
_GROUPS = ((PLAIN,), UPRIGHT, MIRRORED, TURNED, DECOYS[:1], DECOYS[1:])
PLAIN_MEAN, DECOY_MEANS = 0, slice(4, 6)
SUMMARY_ROWS = len(_GROUPS)


@dataclass(frozen=True, eq=False)
class ClassSummary:
    """One object, at a size that does not grow with its views."""

    name: str
    key: str
    """A hash of the object's set of views. Sorting by it takes the order of enrolment, and names, out of the fit."""
    shots: int
    vectors: np.ndarray
    """float32 (SUMMARY_ROWS, D)."""


@dataclass(frozen=True)
class SupportSet:
    objects: Sequence[ClassSummary]
    """Sorted by key."""
    sample: Sequence[np.ndarray]
    """float32 (views, ROWS_PER_VIEW, D) for each of the first few objects."""
    negatives: Mapping[str | None, np.ndarray] = field(default_factory=dict)
    """float32 (views, ROWS_PER_VIEW, D): what an object is not, and under None what no object is."""
    outlined: frozenset[str] = frozenset()
    """The objects whose views mostly have outlines, so that their decoys show the real scene."""

    @classmethod
    def of(cls, views: Mapping[str, np.ndarray]) -> "SupportSet":
        """Objects straight from their (views, ROWS_PER_VIEW, D) embeddings, with no gallery, in the order given."""
        objects = [
            ClassSummary(name, f"{number:09}", len(vectors), summarise(vectors))
            for number, (name, vectors) in enumerate(views.items())
        ]
        return cls(objects, [views[each.name][:count] for each, count in plan_sample(objects)])


def summarise(views: Iterable[np.ndarray]) -> np.ndarray:
    """The (SUMMARY_ROWS, D) means of one or more views, each (ROWS_PER_VIEW, D)."""
    total, count = np.zeros(()), 0
    for vectors in views:
        total = total + vectors.astype(np.float64)
        count += 1
    return (np.stack([total[list(group)].mean(axis=0) for group in _GROUPS]) / count).astype(np.float32)


def class_means(objects: Sequence[ClassSummary], groups: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    """Each object's (D,) mean over its views and over the rows of these `groups`."""
    sizes = np.array([len(group) * (group in groups) for group in _GROUPS], np.float32)
    shares = sizes / sizes.sum()
    return [shares @ each.vectors for each in objects]


def plan_sample(objects: Sequence[ClassSummary]) -> list[tuple[ClassSummary, int]]:
    """The leading objects whose views are read, and how many of each."""
    each = max(_LEAST_VIEWS_EACH, SAMPLED_VIEWS >> max(0, len(objects) - 1).bit_length())
    plan, room = [], SAMPLED_VIEWS
    for summary in objects:
        count = min(summary.shots, each)
        if count > room:
            break
        plan.append((summary, count))
        room -= count
    return plan
