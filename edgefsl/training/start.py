"""Where a run starts: the numbers of its plan, and the first weights of its method."""

import numpy as np
import torch
from torch import nn

from edgefsl.evaluation.episodes import fit_queries, fit_shots, fit_ways
from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.data.loading import TrainingData
from edgefsl.training.features import compute_features
from edgefsl.training.loop import Trainer
from edgefsl.training.methods import METHODS
from edgefsl.training.methods.imprint import Imprint
from edgefsl.training.methods.method import Method
from edgefsl.training.networks.backbone import Backbone
from edgefsl.training.networks.embedding_layer import EmbeddingLayer
from edgefsl.training.recipe import Plan, Recipe
from edgefsl_runtime.errors import InputError

_SHRINKAGE = 1.0
_PRESET_SHRINKAGE = 10.0  # the device adapts its own metric to a preset's features, so little is left to damp


def make_backbone(recipe: Recipe, source: Checkpoint | None) -> Backbone:
    """A new backbone, or that of the checkpoint which the run starts from."""
    kind = METHODS[recipe.method]
    if recipe.freeze and (kind.maps or kind.fixed_ways):
        raise InputError(f"The method {recipe.method} cannot train on a frozen backbone; leave --freeze out.")
    if source is None:
        if recipe.freeze and not ((recipe.is_preset or recipe.is_timm) and recipe.pretrained):
            raise InputError("--freeze needs trained weights: choose a preset or a timm backbone, or add --start-from.")
        return Backbone.create(recipe, last_relu=kind.keeps_last_relu(recipe), maps=kind.maps)
    spec = source.method.backbone.spec
    if kind.maps != spec.maps or (source.method.fixed_ways and not kind.fixed_ways):
        raise InputError(f"The method {recipe.method} cannot start from a {source.recipe.method} checkpoint.")
    if recipe.size not in (None, spec.size) or recipe.dim not in (None, spec.dim):
        raise InputError("--start-from keeps that checkpoint's backbone; leave --size and --dim out.")
    return source.method.backbone


def make_plan(recipe: Recipe, data: TrainingData, *, tuning: bool, processes: int) -> Plan:
    """Fill in what the recipe leaves open, and name the classes that are too small for its episodes."""
    kind, counts = METHODS[recipe.method], np.bincount(data.trained_labels)
    generates = recipe.method == "dynamic" and recipe.variant not in ("cosine", "dot")
    shots = recipe.shots or fit_shots(counts)
    ways = queries = 0
    if kind.episodic or generates:
        if generates and (recipe.ways or 0) == len(counts):
            raise InputError(f"A fake-novel episode must leave some base classes; keep --ways under {len(counts)}.")
        ways = fit_ways(len(counts) - (generates and recipe.ways is None), ways=recipe.ways)
        try:
            usual = 3 if generates else 16
            queries = fit_queries(data.base.names, counts, shots=shots, queries=recipe.queries, usual=usual)
        except InputError as error:
            raise InputError(f"{error} Held-out photos do not count. --method imprint needs no episodes.") from None
    batch = recipe.batch or (4 if kind.fixed_ways else 1 if kind.episodic else 32 if tuning else 64)
    if not kind.episodic and batch < 2:
        raise InputError("--batch must be at least 2 photos.")
    epochs = (3 if tuning else 60) if recipe.epochs is None else recipe.epochs
    return Plan(
        photos=len(data.trained),
        ways=ways,
        shots=shots,
        queries=queries,
        epochs=epochs,
        generator_epochs=epochs if recipe.generator_epochs is None else recipe.generator_epochs,
        batch=batch,
        optimizer=recipe.optimizer or ("adamw" if tuning else "muon"),
        processes=processes,
    )


def tuned_parameters(method: Method, source: Checkpoint | None) -> list[nn.Parameter]:
    """The parameters that come trained, and so should move slowly.

    After a preset so do the class weights: once they leave the class means, generated weights take their queries.
    """
    if method.backbone.spec.is_preset:
        return list(method.parameters())
    return list(method.backbone.parameters()) if source is not None or method.backbone.spec.pretrained else []


@torch.no_grad()
def initialise(trainer: Trainer, source: Checkpoint | None) -> None:
    """Fit the new layers to a trained trunk, so that their first gradients refine it instead of wrecking it."""
    method, names = trainer.method, trainer.data.base.names
    if source is None and not method.backbone.spec.pretrained:
        return
    views = None
    if source is None and isinstance(method.backbone.neck, EmbeddingLayer):
        views = trainer.trunk_views()
        shrinkage = _PRESET_SHRINKAGE if method.backbone.spec.is_preset else _SHRINKAGE
        method.backbone.neck.whiten(views.flatten(0, 1), trainer.labels.repeat(len(views)), shrinkage=shrinkage)
    if not isinstance(method, Imprint):
        return
    known = {}
    if source is not None and isinstance(source.method, Imprint):
        known = dict(zip(source.classes, source.method.rows, strict=True))
        method.scale.copy_(source.method.scale)
    for label, name in enumerate(names):
        if name in known:
            method.rows[label] = known[name]
    if new := [label for label, name in enumerate(names) if name not in known]:
        data = trainer.data
        features = compute_features(method, data.base.pixels, data.trained) if views is None else method.embed(views[0])
        method.imprint(features, trainer.labels, torch.tensor(new))
