"""What the device needs to know about the base classes, measured once while the photos are at hand."""

from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import normalize

from edgefsl.evaluation.episodes import Sampler
from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.data.loading import TrainingData
from edgefsl.training.features import compute_features
from edgefsl.training.methods.imprint import Imprint
from edgefsl.training.networks.backbone import class_means
from edgefsl_export.base_classes import measure_base_classes
from edgefsl_runtime.model.base_classes import BaseClasses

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


def base_classes(checkpoint: Checkpoint, kept: np.ndarray | None = None) -> BaseClasses:
    """The base classes as the runtime takes them: all of them, or those with the sorted labels `kept`."""
    method, evidence = checkpoint.method, checkpoint.evidence
    kept = np.arange(len(checkpoint.classes)) if kept is None else kept
    # Only a cosine classifier's weights compare with an imprinted one; elsewhere the class mean does.
    is_cosine = isinstance(method, Imprint) and method.variant != "dot"
    weights = (
        method.state_dict()["rows"].cpu() if is_cosine else class_means(evidence["embeddings"], evidence["labels"])
    )

    def of_kept(vectors: str, labels: str) -> tuple[np.ndarray, np.ndarray]:
        rows = np.isin(evidence[labels].numpy(), kept)
        return evidence[vectors].numpy()[rows], np.searchsorted(kept, evidence[labels].numpy()[rows])

    return measure_base_classes(
        [checkpoint.classes[label] for label in kept],
        weights.numpy()[kept],
        *of_kept("embeddings", "labels"),
        *of_kept("held_out", "held_out_labels"),
    )
