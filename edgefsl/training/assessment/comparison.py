"""Whether training helped: the model beside the preset that it started from, both by the runtime's own rule."""

import copy
import logging
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from edgefsl.evaluation.episodes import Sampler
from edgefsl.training.assessment.evidence import class_views, runtime_model, with_evidence
from edgefsl.training.assessment.trial import MOST_QUERIES, Trial, runtime_scorer
from edgefsl.training.assessment.verdict import LEAST_CLASSES, Comparison
from edgefsl.training.checkpoint import Checkpoint, build_method
from edgefsl.training.data.loading import TrainingData
from edgefsl.training.hardware import Hardware
from edgefsl.training.loop import Progress, Trainer
from edgefsl.training.networks.view_features import ENROLLED_ROWS, ViewFeatures, as_views
from edgefsl.training.start import initialise, tuned_parameters
from edgefsl_runtime.classifier.fitting import fit_head
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.classifier.support_set import SupportSet
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.presets import load_model

log = logging.getLogger(__name__)


def compare(
    checkpoint: Checkpoint, trainer: Trainer, trial: Trial, untrained: ViewFeatures, *, is_first_run: bool
) -> tuple[Comparison, ...]:
    """On the base classes, then on new ones. `untrained` holds the preset's own trunk.

    Unless it `is_first_run` since the preset, the model may have met any base class, so none can play a new one.
    """
    data, preset = trainer.data, load_model(untrained.backbone.spec.name)
    bare = copy.deepcopy(untrained.backbone)
    bare.neck = nn.Identity()
    plain, model, features = untrained.through(bare), runtime_model(checkpoint), trainer.features
    known = _on_base_classes(data, (model, features), (preset, plain))
    if data.novel is None:
        if not is_first_run or len(np.unique(trial.slots)) < LEAST_CLASSES:
            return (known,)
        model, features = _train_without(trial, trainer, untrained)
    ours, theirs = _hits(trial, model, features), _hits(trial, preset, plain)
    new = (
        Comparison.of(ours[shots], theirs[shots], labels=trial.slots, same=trial.same_occasion, shots=shots)
        for shots in ours
    )
    return (known, *new)


def _on_base_classes(
    data: TrainingData, trained: tuple[Model, ViewFeatures], preset: tuple[Model, ViewFeatures]
) -> Comparison:
    """The model with nothing enrolled, against the preset with the training photos enrolled."""
    labels, occasions = data.base.labels, data.base.occasions
    query = data.held_out[Sampler(labels[data.held_out], 0).at_most(MOST_QUERIES)]

    def hits(model: Model, features: ViewFeatures, enrolled: dict[str, np.ndarray]) -> np.ndarray:
        head = fit_head(SupportSet.of(enrolled), model, Rule.choose(model, threshold=-1.0)).head
        return head.score(features.embed(features.of(query)[:, 0])).argmax(axis=1) == labels[query]

    views = (as_views(preset[1].embed(each)) for each in class_views(data, preset[1], ENROLLED_ROWS))
    theirs = hits(*preset, dict(zip(data.base.names, views, strict=True)))
    same = np.isin(occasions[query], occasions[data.trained])
    return Comparison.of(hits(*trained, {}), theirs, labels=labels[query], same=same)


def _hits(trial: Trial, model: Model, features: ViewFeatures) -> dict[int, np.ndarray]:
    """By the number of shots, the (Q,) share of enrolments after which each query is named rightly."""
    scorer = runtime_scorer(model, features)
    *single, together = (
        scorer(support[None], trial.query[None])[0].argmax(axis=1) == trial.slots for support in trial.supports()
    )
    return {1: np.mean(single, axis=0), len(single): together}


def _train_without(trial: Trial, finished: Trainer, untrained: ViewFeatures) -> tuple[Model, ViewFeatures]:
    """The same run once more, on the classes that the trial leaves. The checkpoint itself has learnt from all."""
    recipe, data = finished.recipe, finished.data.only(trial.kept)
    if not recipe.freeze:
        log.info("Training once more without %d classes, to see how well new ones are learnt.", len(trial.support))
    plan = replace(
        finished.plan,
        photos=len(data.trained),
        ways=min(finished.plan.ways, len(trial.kept)),
        epochs=0 if recipe.freeze else finished.plan.epochs,  # imprinting reads only the backbone
        generator_epochs=0,
        batch=finished.plan.batch * finished.plan.processes,
        processes=1,
    )
    torch.manual_seed(recipe.seed)
    backbone, device = copy.deepcopy(untrained.backbone), untrained.backbone.device
    method = build_method(recipe, backbone, classes=len(trial.kept), ways=plan.ways).to(device)
    trainer = Trainer(method, data, recipe, plan, Hardware(device))
    trainer.features = untrained.through(backbone)
    initialise(trainer, None)
    trainer.run(Progress(), tuned=tuned_parameters(method, None), on_epoch=lambda epoch: None)
    checkpoint = Checkpoint(method=method, recipe=recipe, classes=data.base.names, ways=plan.ways)
    return runtime_model(with_evidence(checkpoint, data, trainer.features)), trainer.features
