"""How the gallery's own views would score if they had not been enrolled."""

import functools
from dataclasses import dataclass, fields

import numpy as np

from edgefsl_runtime.common.vectors import dot, unit


@dataclass(frozen=True)
class Classes:
    """The classes in the head's space."""

    means: np.ndarray
    """float32 (C, R), not at unit length."""
    rows: np.ndarray
    """float32 (C, R): the class weights, at unit length."""
    pull: np.ndarray
    """float32 (C,): how far a row moves when its mean moves by one."""

    def similarities(self, chosen: list[int]) -> np.ndarray:
        """(len(chosen), C): the cosines between the chosen classes' means and all the means."""
        return unit(self.means[chosen]) @ self._unit_means.T

    @functools.cached_property
    def _unit_means(self) -> np.ndarray:
        return unit(self.means)


@dataclass(frozen=True)
class Probes:
    """Views in the head's space, with what it takes to leave each one out of its class weight and of the metric."""

    vectors: np.ndarray
    """float32 (P, R): the views as a query would be, projected but not at unit length."""
    residuals: np.ndarray
    """float32 (P, R): what each adds to its class mean, less that mean."""
    owners: np.ndarray
    """int64 (P,): each view's class."""
    shots: np.ndarray
    """float32 (P,): how many views its class mean is made of; infinite if this one is not among them."""
    weights: np.ndarray
    """float32 (P,): the weight of its residual in the metric's scatter."""

    def __len__(self) -> int:
        return len(self.owners)

    def take(self, selection: np.ndarray | slice) -> "Probes":
        return Probes(*(getattr(self, field.name)[selection] for field in fields(self)))

    def own_scores(self, classes: Classes) -> np.ndarray:
        """(P,): each view's cosine with the weight that its class's other views give; NaN where there are none."""
        residuals, gain = self.residuals, self._gain()
        alone = self.shots < 2
        share = classes.pull[self.owners] / np.where(alone, 1, self.shots - 1)
        others = classes.rows[self.owners] - share[:, None] * residuals
        along, others_along = dot(self.vectors, residuals), dot(others, residuals)
        product = dot(self.vectors, others) + gain * along * others_along
        lengths = (dot(self.vectors, self.vectors) + gain * along**2) * (dot(others, others) + gain * others_along**2)
        return np.where(alone, np.nan, product / np.sqrt(lengths + 1e-20))

    def rival_scores(self, classes: Classes) -> np.ndarray:
        """(P, C): each view's cosine with every class's row, and -1 for its own class."""
        scores = self.scores_against(classes.rows)
        scores[np.arange(len(self)), self.owners] = -1
        return scores

    def scores_against(self, rows: np.ndarray) -> np.ndarray:
        """(P, M): each view's cosine with (M, R) unit `rows` of other classes."""
        scores = unit(self.vectors) @ rows.T
        shaping = self.take(chosen := np.flatnonzero(self.weights))  # only these are in the metric
        vectors, residuals, gain = shaping.vectors, shaping.residuals, shaping._gain()
        along, rows_along = dot(vectors, residuals), residuals @ rows.T
        product = vectors @ rows.T + (gain * along)[:, None] * rows_along
        lengths = (dot(vectors, vectors) + gain * along**2)[:, None] * (1 + gain[:, None] * rows_along**2)
        scores[chosen] = product / np.sqrt(lengths + 1e-20)
        return scores

    def _gain(self) -> np.ndarray:
        # The metric has learnt to ignore each view's own residual r, which would make every view look perfect.
        # Taking r out of the scatter adds gain·⟨a, r⟩⟨b, r⟩ to each inner product ⟨a, b⟩ (Sherman and Morrison).
        return self.weights / np.maximum(1 - self.weights * dot(self.residuals, self.residuals), 1e-3)


@dataclass(frozen=True)
class Evidence:
    """What is known about the classes, all in the head's space."""

    classes: Classes
    probes: Probes
    own_scores: np.ndarray
    """(P,): the probes' held-out scores."""
    background: np.ndarray
    """(M, R) unit rows: everyday scenes."""
    weak_views: np.ndarray
    """(L, R) unit rows: for each of the L enrolled objects, one of its less typical views, unaugmented."""
    decoys: np.ndarray
    """(L, 2, R) unit rows: their bare backdrop, and their backdrop with something else on it."""

    @classmethod
    def empty(cls) -> "Evidence":
        rows, values = np.zeros((0, 1), np.float32), np.zeros(0, np.float32)
        probes = Probes(rows, rows, np.zeros(0, np.int64), values, values)
        return cls(Classes(rows, rows, values), probes, values, rows, rows, np.zeros((0, 2, 1), np.float32))
