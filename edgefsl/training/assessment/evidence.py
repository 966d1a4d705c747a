"""What the device needs to know about the base classes, measured once while the photos are at hand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from edgefsl.evaluation.episodes import Sampler
from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.data.loading import TrainingData
from edgefsl.training.methods.dynamic import Dynamic
from edgefsl.training.methods.imprint import Imprint
from edgefsl.training.networks.embedding_layer import EmbeddingLayer, class_means
from edgefsl.training.networks.view_features import (
    ENROLLED_ROWS,
    LEAST_ROWS,
    ROWS_FOR_AUGMENTATION,
    ViewFeatures,
    as_views,
)
from edgefsl_export.base_classes import measure_base_classes
from edgefsl_export.samples import sample_images, summarise_background
from edgefsl_runtime.classifier.metric import MetricSettings
from edgefsl_runtime.model.base_classes import BaseClasses
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.manifest import Manifest
from edgefsl_runtime.model.presets import load_model
from edgefsl_runtime.model.reference import REFERENCE_COUNT

_EMBEDDINGS = 5000  # enough for the means and the scatter, and a bound on the checkpoint's size
_LEAST_RESIDUALS = 1024
_ROWS_OF_A_CLASS = 80  # as many as five enrolled photos have


def with_evidence(checkpoint: Checkpoint, data: TrainingData, features: ViewFeatures) -> Checkpoint:
    """The checkpoint with embeddings of its base classes. `features` are those of its own backbone."""
    backbone, pictures = checkpoint.method.backbone, _sample(data)
    evidence = {
        "held_out": torch.from_numpy(features.embed(features.of(data.held_out)[:, 0])),
        "held_out_labels": torch.from_numpy(data.base.labels[data.held_out]),
    }
    if not backbone.spec.is_preset:
        evidence["embeddings"] = torch.from_numpy(features.embed(features.of(pictures)[:, 0]))
        evidence["labels"] = torch.from_numpy(data.base.labels[pictures])
        return replace(checkpoint, evidence=evidence)
    # A base class must be no weaker than the same photos enrolled, so it gets their copies too.
    rows, each = ROWS_FOR_AUGMENTATION[checkpoint.recipe.augment], max(1, _LEAST_RESIDUALS // len(pictures))
    classes = [_scattered(features.embed(views), each) for views in class_views(data, features, rows)]
    evidence["embeddings"] = torch.from_numpy(np.vstack(classes))
    evidence["labels"] = torch.from_numpy(np.repeat(np.arange(len(classes)), list(map(len, classes))))
    background = torch.from_numpy(load_model(backbone.spec.name).background.astype(np.float32))
    if isinstance(backbone.neck, EmbeddingLayer):
        background = backbone.neck.carry_over(background.to(backbone.device)).cpu()
    return replace(checkpoint, evidence=evidence | {"background": background})


def with_held_out_in_means(checkpoint: Checkpoint, data: TrainingData, features: ViewFeatures) -> Checkpoint:
    """The checkpoint whose class means also count the held-out photos, as enrolling would.

    Each class moves as a whole, so a held-out photo still lies as far from its mean as a new photo would.
    """
    evidence, rows = dict(checkpoint.evidence), ROWS_FOR_AUGMENTATION[checkpoint.recipe.augment]
    means, labels = class_means(evidence["embeddings"], evidence["labels"]), evidence["held_out_labels"]
    views = torch.from_numpy(_view_means(features.embed(features.of(data.held_out, count=LEAST_ROWS, rows=rows))))
    counts = torch.from_numpy(np.bincount(data.base.labels))
    shifts = torch.zeros_like(means).index_add_(0, labels, views - means[labels]) / counts[:, None]
    evidence["embeddings"] = evidence["embeddings"] + shifts[evidence["labels"]]
    evidence["held_out"] = evidence["held_out"] + shifts[labels]
    return replace(checkpoint, evidence=evidence)


def class_views(data: TrainingData, features: ViewFeatures, rows: Sequence[int]) -> Iterator[torch.Tensor]:
    """For each base class, the (N, K, F) features of trained-on pictures and their copies: fewer of more pictures."""
    pictures = _sample(data)
    for members in Sampler(data.base.labels[pictures], 0).members:
        yield features.of(pictures[members], count=max(LEAST_ROWS, _ROWS_OF_A_CLASS // len(members)), rows=rows)


def runtime_model(checkpoint: Checkpoint, kept: np.ndarray | None = None) -> Model:
    """What enrolling reads of the model that an export would write, with all base classes or those `kept`."""
    method, spec = checkpoint.method, checkpoint.method.backbone.spec
    if "background" in checkpoint.evidence:
        background = checkpoint.evidence["background"].numpy()
    else:
        scenes = sample_images(None, spec.size)
        features = ViewFeatures(method.backbone, scenes.__getitem__)
        background = summarise_background(features.embed(features.of(range(len(scenes)))[:, 0]))
    generator = method.generator.to_numpy() if isinstance(method, Dynamic) and method.generator else None
    if generator is not None and kept is not None:
        generator = replace(generator, keys=generator.keys[kept])
    manifest = Manifest(
        name="trial",
        size=spec.size,
        dimension=method.dim,
        mean=spec.mean,
        std=spec.std,
        preferred_weights=checkpoint.preferred_weights,
        oriented=spec.oriented,
    )
    reference = np.zeros((REFERENCE_COUNT, method.dim), np.float32)
    return Model(Path(), manifest, reference, background, base_classes(checkpoint, kept), generator)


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


def _sample(data: TrainingData) -> np.ndarray:
    return data.trained[Sampler(data.trained_labels, 0).at_most(max(5, _EMBEDDINGS // len(data.base.names)))]


def _view_means(embeddings: np.ndarray) -> np.ndarray:
    return as_views(embeddings)[:, ENROLLED_ROWS].mean(axis=1)


def _scattered(embeddings: np.ndarray, each: int) -> np.ndarray:
    """Of one class's (N, K, D) pictures and copies, up to `each` rows a picture with the mean and scatter of views."""
    views = _view_means(embeddings)[:, None]
    rows = (views + MetricSettings.copy_weight**0.5 * (embeddings[:, -each:] - views)).reshape(-1, views.shape[-1])
    return rows - rows.mean(axis=0) + views.mean(axis=(0, 1))
