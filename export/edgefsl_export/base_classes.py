"""Summing up a trained model's base classes, for a device that has none of their photos."""

from collections.abc import Sequence

import numpy as np

from edgefsl_runtime.common.vectors import unit
from edgefsl_runtime.errors import ModelError
from edgefsl_runtime.model.base_classes import BaseClasses
from edgefsl_runtime.results.names import clean_name

_MOST_RESIDUALS = 1024
_MOST_HELD_OUT = 512


def measure_base_classes(
    names: Sequence[str],
    weights: np.ndarray,
    embeddings: np.ndarray,
    labels: np.ndarray,
    held_out: np.ndarray,
    held_out_labels: np.ndarray,
) -> BaseClasses:
    """Summarise unit `embeddings` (N, D) of training photos and `held_out` (M, D) ones; labels index `names`."""
    embeddings, held_out = np.asarray(embeddings, np.float32), np.asarray(held_out, np.float32)
    if len(np.unique(labels)) != len(names):
        raise ModelError("Every base class needs at least one training photo.")
    means = np.stack([embeddings[labels == label].mean(axis=0) for label in range(len(names))])
    shuffle = np.random.default_rng(0).permutation
    sample, probes = shuffle(len(labels))[:_MOST_RESIDUALS], shuffle(len(held_out))[:_MOST_HELD_OUT]
    return BaseClasses(
        names=tuple(map(clean_name, names)),
        weights=unit(np.asarray(weights, np.float32)),
        means=means,
        residuals=embeddings[sample] - means[labels[sample]],
        held_out=held_out[probes].reshape(len(probes), means.shape[1]),
        held_out_labels=np.asarray(held_out_labels, np.int64)[probes],
    )
