"""The training loop: stages of epochs, each epoch logged and saved, so that a killed run can go on."""

import copy
import math
import operator
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from edgefsl.evaluation.episodes import Sampler
from edgefsl.evaluation.messages import progress
from edgefsl.training.assessment.validation import Validation
from edgefsl.training.data.augmentation import AUGMENTATIONS
from edgefsl.training.data.loading import TrainingData
from edgefsl.training.features import compute_features
from edgefsl.training.hardware import Hardware
from edgefsl.training.methods.method import Method, Stage
from edgefsl.training.networks.view_features import LEAST_ROWS, ROWS_FOR_AUGMENTATION, ViewFeatures
from edgefsl.training.optimizers import ScheduledOptimizer
from edgefsl.training.recipe import Plan, Recipe
from edgefsl_runtime.errors import ModelError

_PRESET_JITTER = 0.1  # presets tell products apart by their colours
_FROZEN_VIEWS = 3  # of each photo, for a frozen trunk: the photo itself and augmented copies


@dataclass
class Progress:
    """How far a run has come. With the method's weights, it is all that resuming needs."""

    stage: int = 0
    epoch: int = 0
    optimizer: dict[str, Any] | None = None
    best_state: dict[str, Any] | None = None
    peak: float = 0.0  # the stage's highest validation so far
    validation: dict[str, float] = field(default_factory=dict)  # of the epoch that each stage keeps

    def __post_init__(self) -> None:
        figures = (self.peak, *self.validation.values())
        if min(map(operator.index, (self.stage, self.epoch))) < 0 or not all(map(math.isfinite, figures)):
            raise ValueError("No run comes to this.")


@dataclass(frozen=True)
class Epoch:
    """A finished epoch, counted from 1. `validation` is in percent, and None where it was skipped.

    Without validation classes it is `on_trained_classes`, and says little about new ones.
    """

    stage: str
    number: int
    epochs: int
    loss: float
    validation: float | None
    on_trained_classes: bool = False

    def __str__(self) -> str:
        subject = "held-out photos of the trained classes" if self.on_trained_classes else "validation classes"
        checked = "" if self.validation is None else f", {subject} {self.validation:.1f}%"
        return f"{self.stage} {self.number}/{self.epochs}: loss {self.loss:.3f}{checked}"


class Trainer:
    """Trains `method` in place. Every random draw is seeded by its epoch, so a resumed run equals an unbroken one."""

    def __init__(self, method: Method, data: TrainingData, recipe: Recipe, plan: Plan, hardware: Hardware) -> None:
        self.method, self.data, self.recipe, self.plan, self.hardware = method, data, recipe, plan, hardware
        self.validation = Validation(method, data, plan)
        self.labels = torch.from_numpy(data.trained_labels).to(hardware.device)
        self.augmentation = AUGMENTATIONS[recipe.augment]
        if method.backbone.spec.is_preset:
            self.augmentation = replace(self.augmentation, jitter=min(self.augmentation.jitter, _PRESET_JITTER))
        self.features = ViewFeatures(method.backbone, data.picture)
        self._views: torch.Tensor | None = None

    def trunk_views(self) -> torch.Tensor:
        """(V, N, F) outputs of the trunk for the training photos, kept until the trunk changes. View 0 is plain."""
        if self._views is None and self.method.backbone.spec.is_preset:  # the final measurements need these too
            features = self.features.of(
                self.data.trained, count=LEAST_ROWS, rows=ROWS_FOR_AUGMENTATION[self.recipe.augment]
            )
            self._views = features.transpose(0, 1).to(self.hardware.device)
        if self._views is None:
            self._seed("views")
            copies = 0 if self.recipe.augment == "none" else _FROZEN_VIEWS - 1
            pixels, rows, network = self.data.base.pixels, self.data.trained, self.method.backbone.run_trunk
            views = [
                compute_features(self.method, pixels, rows, network=network, augmentation=augmentation)
                for augmentation in [None, *[self.augmentation] * copies]
            ]
            self._views = torch.stack(views)
        return self._views

    def run(self, state: Progress, *, tuned: list[nn.Parameter], on_epoch: Callable[[Epoch], None]) -> None:
        """Go on from `state` and keep it current. `tuned` parameters are already trained, and learn slowly."""
        if not self.recipe.freeze:  # only a first stage changes the trunk, and that one reads no features
            self.features, self._views = ViewFeatures(self.method.backbone, self.data.picture), None
        for stage in self.method.stages(self.plan)[state.stage :]:
            if stage.epochs:
                self._run_stage(stage, state, tuned, on_epoch)
            if state.best_state is not None:
                self.method.load_state_dict(state.best_state)
            state.stage += 1
            state.epoch, state.peak, state.optimizer, state.best_state = 0, 0.0, None, None

    def _run_stage(
        self, stage: Stage, state: Progress, tuned: list[nn.Parameter], on_epoch: Callable[[Epoch], None]
    ) -> None:
        trunk_frozen = self._freeze(stage)
        if not any(parameter.requires_grad for parameter in self.method.parameters()):
            if self.method.backbone.spec.is_preset:  # its class means are all that such a method exports
                return
            raise ModelError("With --freeze this method has nothing left to train; add an embedding layer with --dim.")
        objective: nn.Module = _Objective(self.method, stage)
        if self.hardware.processes > 1:  # also hands the leader's weights, its best so far, to the others
            objective = DistributedDataParallel(objective, find_unused_parameters=True)
        optimizer = ScheduledOptimizer(self.method, self.recipe, name=self.plan.optimizer, tuned=tuned)
        if state.optimizer is not None:
            optimizer.load_state_dict(state.optimizer)
        while state.epoch < stage.epochs:
            loss = self._run_epoch(stage, state.epoch, objective, optimizer, trunk_frozen)
            if not math.isfinite(loss):
                raise ModelError(f"Training diverged in epoch {state.epoch + 1}. Lower --rate, and add --overwrite.")
            state.epoch, state.optimizer = state.epoch + 1, optimizer.state_dict()
            if not self.hardware.leads:
                continue
            accuracy = None
            if state.epoch % self.recipe.validate_every == 0 or state.epoch == stage.epochs:
                accuracy = self.validation(stage, trunk_frozen=trunk_frozen)
                state.peak = max(state.peak, accuracy)
                if accuracy >= state.peak - self.data.margin:
                    state.validation[stage.name], state.best_state = accuracy, copy.deepcopy(self.method.state_dict())
            on_epoch(Epoch(stage.name, state.epoch, stage.epochs, loss, accuracy, self.data.novel is None))

    def _run_epoch(
        self, stage: Stage, epoch: int, objective: nn.Module, optimizer: ScheduledOptimizer, trunk_frozen: bool
    ) -> float:
        views = self.trunk_views() if trunk_frozen else None
        batches = stage.draw(Sampler(self.data.trained_labels, self._seed(stage.name, epoch, self.hardware.rank)))
        self.method.train()
        total = torch.zeros((), device=self.hardware.device)
        with progress(f"{stage.name} {epoch + 1}/{stage.epochs}", total=len(batches), show=self.hardware.leads) as bar:
            for step, batch in enumerate(batches):
                if views is None:
                    pixels = self.data.base.pixels[self.data.trained[batch.ravel()]]
                    inputs = self.method.backbone.to_inputs(pixels, self.augmentation)
                else:
                    inputs = views[torch.randint(len(views), (batch.size,)), batch.ravel()]
                loss = objective(inputs, self.labels[batch])
                optimizer.step(loss, done=(epoch + (step + 0.5) / len(batches)) / stage.epochs)
                self.method.after_step()
                total += loss.detach()
                bar.update()
        return total.item() / len(batches)

    def _freeze(self, stage: Stage) -> bool:
        """Leave only what `stage` trains unfrozen, and tell whether that spares the whole trunk."""
        trunk = self.method.backbone.trunk
        self.method.requires_grad_(True)
        for module in [*stage.frozen, *([trunk] if self.recipe.freeze else [])]:
            module.requires_grad_(False)
        for parameter in self.method.backbone.fixed_parameters():
            parameter.requires_grad_(False)
        return not any(parameter.requires_grad for parameter in trunk.parameters())

    def _seed(self, purpose: str, *numbers: int) -> int:
        seed = int(
            np.random.SeedSequence([self.recipe.seed, zlib.crc32(purpose.encode()), *numbers]).generate_state(1)[0]
        )
        torch.manual_seed(seed)
        return seed


class _Objective(nn.Module):
    """A stage's loss as one forward pass, which is what DistributedDataParallel can wrap."""

    def __init__(self, method: Method, stage: Stage) -> None:
        super().__init__()
        self.method, self.stage = method, stage

    def forward(self, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return self.stage.loss(self.method.embed(inputs).unflatten(0, labels.shape), labels)
