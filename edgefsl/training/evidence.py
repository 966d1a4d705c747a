"""What the device needs to know about the base classes, measured once while the photos are at hand."""

from dataclasses import replace

import torch
from torch.nn.functional import normalize

from edgefsl.evaluation.episodes import Sampler
from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.data import TrainingData
from edgefsl.training.features import compute_features

_EMBEDDINGS = 5000  # enough for the means and the scatter, and a bound on the checkpoint's size


def with_evidence(checkpoint: Checkpoint, data: TrainingData) -> Checkpoint:
    """The checkpoint with embeddings of its base classes, if its method can be exported."""
    method, labels = checkpoint.method, data.base.labels
    if method.no_fixed_embedding:
        return checkpoint
    trained = data.trained[Sampler(data.trained_labels, 0).at_most(max(5, _EMBEDDINGS // len(checkpoint.classes)))]
    evidence = {
        "embeddings": normalize(compute_features(method, data.base.pixels, trained)).cpu(),
        "labels": torch.from_numpy(labels[trained]),
        "held_out": normalize(compute_features(method, data.base.pixels, data.held_out)).cpu(),
        "held_out_labels": torch.from_numpy(labels[data.held_out]),
    }
    return replace(checkpoint, evidence=evidence)
