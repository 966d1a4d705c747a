"""The classes that a model was trained on. The device has none of their photos, so these figures stand in."""

from dataclasses import dataclass

import numpy as np

from edgefsl_runtime.errors import ModelError


@dataclass(frozen=True)
class BaseClasses:
    names: tuple[str, ...]
    weights: np.ndarray
    """float32 (B, D): the learnt class weights, at unit length."""
    means: np.ndarray
    """float32 (B, D): each class's mean embedding."""
    residuals: np.ndarray
    """float32 (N, D): a sample of embeddings less their class mean, for the metric."""
    held_out: np.ndarray
    """float32 (M, D): embeddings of photos kept out of training, for the unknown thresholds."""
    held_out_labels: np.ndarray
    """int64 (M,)."""

    def __post_init__(self) -> None:
        count, width = self.weights.shape
        if not (
            len(set(self.names)) == len(self.names) == count > 0
            and self.means.shape == (count, width)
            and self.residuals.shape[1:] == (width,)
            and self.held_out.shape == (len(self.held_out_labels), width)
            and self.held_out_labels.dtype == np.int64
            and np.isin(self.held_out_labels, np.arange(count)).all()
        ):
            raise ModelError("The base classes' names and arrays do not fit each other.")
