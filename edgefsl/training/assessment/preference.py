"""Which enrolment rule `--weights auto` takes: the runtime's two rules compete on validation photos."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch.nn.functional import normalize

from edgefsl.evaluation.deployed import Embeddings, RuntimeScorer
from edgefsl.evaluation.episodes import Sampler
from edgefsl.evaluation.protocols import all_classes
from edgefsl.training.assessment.evidence import base_classes
from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.data.loading import TrainingData
from edgefsl.training.features import compute_features
from edgefsl.training.methods.dynamic import Dynamic
from edgefsl.training.methods.method import Method
from edgefsl_export.samples import sample_images, summarise_background
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.embedding.views import Shot, embed_shots
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.manifest import Manifest
from edgefsl_runtime.model.reference import reference_images

_MOST_NOVEL = 16
_MOST_QUERIES = 30  # of each novel class
_MOST_BASE_QUERIES = 2000


def with_preference(checkpoint: Checkpoint, data: TrainingData, *, shots: int) -> Checkpoint:
    """The checkpoint with both rules' accuracy, and the better one as its preference. A tie goes to imprinting.

    Novel and base classes compete in one table and count alike, as do one shot and `shots`.
    """
    method = checkpoint.method
    if not isinstance(method, Dynamic) or method.generator is None:
        return checkpoint
    kept, pictures, labels, support = _trial(data, shots)
    query = np.setdiff1d(np.arange(len(labels)), support)
    network: Any = _TorchBackend(method)
    size = method.backbone.spec.size
    generator = method.generator.to_numpy()
    model = Model(
        Path(),
        Manifest(name="trial", size=size, dimension=method.dim, mean=(0, 0, 0), std=(1, 1, 1)),
        network.embed(reference_images(size)),
        summarise_background(network.embed(sample_images(None, size))),
        base_classes(checkpoint, kept),
        replace(generator, keys=generator.keys[kept]),
    )
    plain = Embeddings(lambda photos: network.embed([pictures[photo] for photo in photos]))
    views = Embeddings(
        lambda photos: [view.vectors for view in embed_shots((Shot.of(pictures[i], size) for i in photos), network)]
    )

    def accuracy(weights: str) -> float:
        scorer = RuntimeScorer(model, Rule.choose(model, weights=weights), plain=plain, views=views)
        trials = [support[:, [shot]] for shot in range(shots)] + [support]
        results = [all_classes(scorer, labels, base=len(kept), support=trial, query=query) for trial in trials]
        *single, together = (np.mean([part.mean for part in result.parts.values()]) for result in results)
        return float(np.mean(single) + together) / 2

    figures = {weights: accuracy(weights) for weights in ("imprint", "attention")}
    better = "attention" if figures["attention"] > figures["imprint"] + data.margin else "imprint"
    return replace(checkpoint, validation=checkpoint.validation | figures, preferred_weights=better)


def _trial(data: TrainingData, shots: int) -> tuple[np.ndarray, list[np.ndarray], np.ndarray, np.ndarray]:
    """The base classes that stay, pictures, their labels with the novel classes last, and the (ways, shots) support."""
    base = data.base
    if data.novel is not None:
        source, sampler = data.novel, Sampler(data.novel.labels, 0)
        novel, kept = sampler.classes(min(len(source.names), _MOST_NOVEL)), np.arange(len(base.names))
        photos = [sampler.rng.permutation(sampler.members[label])[: shots + _MOST_QUERIES] for label in novel]
    else:  # some base classes play novel ones
        source, sampler = base, Sampler(data.trained_labels, 0)
        novel = sampler.classes(min(-(-len(base.names) // 5), _MOST_NOVEL))
        kept = np.setdiff1d(np.arange(len(base.names)), novel)
        photos = [
            np.concatenate([data.trained[own], data.held_out[base.labels[data.held_out] == label]])
            for label, own in zip(novel, sampler.photos(novel, shots), strict=True)
        ]
    known = data.held_out[np.isin(base.labels[data.held_out], kept)]
    known = sampler.rng.permutation(known)[:_MOST_BASE_QUERIES]
    counts = np.array([len(own) for own in photos])
    pictures = [source.pixels[photo] for photo in np.concatenate(photos)] + [base.pixels[photo] for photo in known]
    labels = [len(kept) + np.repeat(np.arange(len(novel)), counts), np.searchsorted(kept, base.labels[known])]
    return kept, pictures, np.concatenate(labels), (np.cumsum(counts) - counts)[:, None] + np.arange(shots)


class _TorchBackend:
    """As much of a runtime backend as enrolling needs, so that the rules can compete before any export."""

    def __init__(self, method: Method) -> None:
        self.method = method

    def embed(self, images: Sequence[np.ndarray]) -> np.ndarray:
        return normalize(compute_features(self.method, np.stack(images))).cpu().numpy()
