"""The classes that a model was trained on. The device has none of their photos, so these figures stand in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgefsl_runtime.common.vectors import unit
from edgefsl_runtime.errors import ModelError
from edgefsl_runtime.results.names import clean_name

_MOST_RESIDUALS = 1024
_MOST_HELD_OUT = 512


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

    @classmethod
    def measure(
        cls,
        names: Sequence[str],
        weights: np.ndarray,
        embeddings: np.ndarray,
        labels: np.ndarray,
        held_out: np.ndarray,
        held_out_labels: np.ndarray,
    ) -> "BaseClasses":
        """Summarise unit `embeddings` (N, D) of training photos and `held_out` (M, D) ones; labels index `names`."""
        embeddings, held_out = np.asarray(embeddings, np.float32), np.asarray(held_out, np.float32)
        if len(np.unique(labels)) != len(names):
            raise ModelError("Every base class needs at least one training photo.")
        means = np.stack([embeddings[labels == label].mean(axis=0) for label in range(len(names))])
        shuffle = np.random.default_rng(0).permutation
        sample, probes = shuffle(len(labels))[:_MOST_RESIDUALS], shuffle(len(held_out))[:_MOST_HELD_OUT]
        return cls(
            names=tuple(map(clean_name, names)),
            weights=unit(np.asarray(weights, np.float32)),
            means=means,
            residuals=embeddings[sample] - means[labels[sample]],
            held_out=held_out[probes].reshape(len(probes), means.shape[1]),
            held_out_labels=np.asarray(held_out_labels, np.int64)[probes],
        )
