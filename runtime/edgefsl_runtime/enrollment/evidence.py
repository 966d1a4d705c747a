"""How the gallery's own views would score if they had not been enrolled."""

from dataclasses import dataclass

import numpy as np

from edgefsl_runtime.vectors import dot


@dataclass(frozen=True)
class Probes:
    """Views in the head's space, with what it takes to leave each one out of its class mean and of the metric."""

    vectors: np.ndarray
    """float32 (P, R), projected but not at unit length."""
    owners: np.ndarray
    """int64 (P,): each view's class."""
    shots: np.ndarray
    """float32 (P,): how many views its class mean is made of; infinite if this one is not among them."""
    weights: np.ndarray
    """float32 (P,): the weight of its residual in the metric's scatter."""

    def __len__(self) -> int:
        return len(self.owners)

    def take(self, selection: np.ndarray | slice) -> "Probes":
        return Probes(self.vectors[selection], self.owners[selection], self.shots[selection], self.weights[selection])

    def own_scores(self, means: np.ndarray) -> np.ndarray:
        """(P,): each view's cosine with the mean of its class's other views; NaN where there are no others."""
        residuals, gain = self._leave_out(means)
        alone = self.shots < 2
        others = means[self.owners] - residuals / np.where(alone, 1, self.shots - 1)[:, None]
        along, others_along = dot(self.vectors, residuals), dot(others, residuals)
        product = dot(self.vectors, others) + gain * along * others_along
        lengths = (dot(self.vectors, self.vectors) + gain * along**2) * (dot(others, others) + gain * others_along**2)
        return np.where(alone, np.nan, product / np.sqrt(lengths + 1e-20))

    def rival_scores(self, means: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(P, C): each view's cosine with every class's unit row, and -1 for its own class."""
        scores = self.scores_against(means, rows)
        scores[np.arange(len(self)), self.owners] = -1
        return scores

    def scores_against(self, means: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(P, M): each view's cosine with (M, R) unit `rows` that it has no part in."""
        residuals, gain = self._leave_out(means)
        along, rows_along = dot(self.vectors, residuals), residuals @ rows.T
        product = self.vectors @ rows.T + (gain * along)[:, None] * rows_along
        lengths = (dot(self.vectors, self.vectors) + gain * along**2)[:, None] * (1 + gain[:, None] * rows_along**2)
        return product / np.sqrt(lengths + 1e-20)

    def _leave_out(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # The metric has learnt to ignore each view's own residual r, which would make every view look perfect.
        # Taking r out of the scatter adds gain·⟨a, r⟩⟨b, r⟩ to each inner product ⟨a, b⟩ (Sherman and Morrison).
        residuals = self.vectors - means[self.owners]
        return residuals, self.weights / np.maximum(1 - self.weights * dot(residuals, residuals), 1e-3)
