"""What every few-shot method provides, and the two ways in which methods train.

Shapes: E episodes of `ways` classes, each with `shots` support photos; Q queries; D features; B base classes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from edgefsl.evaluation.episodes import Sampler
from edgefsl.training.networks.backbone import Backbone
from edgefsl.training.recipe import VARIANTS, Plan, Recipe
from edgefsl_runtime.errors import ModelError

EPISODES_PER_EPOCH = 100
_PRESET_SOFTNESS = 0.6  # of the logits, so that photos which a preset already names rightly go on teaching it


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A part of training, with its own optimiser.

    `draw` gives one process's batches for an epoch, each an array of photo indices of any shape.
    `loss` takes the features and the labels of such a batch, in that shape.
    """

    name: str
    epochs: int
    draw: Callable[[Sampler], Sequence[np.ndarray]]
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    frozen: Sequence[nn.Module] = ()


class Method(nn.Module, ABC):
    """A backbone, a way to train it, and a way to classify queries from a support set."""

    episodic: ClassVar[bool] = False
    maps: ClassVar[bool] = False
    fixed_ways: ClassVar[bool] = False
    square_matrices: ClassVar[int] = 0  # how many of D × D weights it holds
    # Why no single vector stands for a photo, where that is so. Such a method cannot run on the device.
    no_fixed_embedding: ClassVar[str | None] = None

    def __init__(self, backbone: Backbone, recipe: Recipe, classes: int) -> None:
        """`classes` is the number of base classes, or the ways of an episodic method."""
        super().__init__()
        self.backbone = backbone
        self.variant = recipe.variant or next(iter(VARIANTS[recipe.method]), None)
        self.dim = backbone.feature_shape[0]

    @classmethod
    def keeps_last_relu(cls, recipe: Recipe) -> bool:
        return True

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def embed(self, inputs: torch.Tensor) -> torch.Tensor:
        """All that can be computed for each of (N, 3, S, S) images by itself."""
        return self.backbone(inputs)

    @abstractmethod
    def score(self, support: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        """(E, Q, ways) scores from the features (E, ways, shots, ...) and (E, Q, ...)."""

    def score_with_base(self, support: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        """(E, Q, B + ways) scores, the base classes first."""
        raise ModelError(
            "This checkpoint's method cannot score base and novel classes together. Train with --method dynamic or "
            "imprint, or export it and evaluate the model folder."
        )

    @abstractmethod
    def stages(self, plan: Plan) -> list[Stage]:
        """The parts of training, in order."""

    def after_step(self) -> None:
        """Restore any constraint that an optimiser step has broken."""


class ClassifierMethod(Method):
    """Trains as an ordinary classifier of the base classes."""

    @abstractmethod
    def classify(self, features: torch.Tensor) -> torch.Tensor:
        """(..., B) logits for (..., D) features."""

    def stages(self, plan: Plan) -> list[Stage]:
        def draw(sampler: Sampler) -> list[np.ndarray]:
            steps = max(1, round(plan.photos / plan.batch / plan.processes))
            return np.split(sampler.balanced_pass(steps * plan.batch), steps)

        softness = _PRESET_SOFTNESS if self.backbone.spec.is_preset else 1.0

        def loss(features: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
            return functional.cross_entropy(softness * self.classify(features), labels)

        return [Stage(name="classifier", epochs=plan.epochs, draw=draw, loss=loss)]


class EpisodicMethod(Method):
    """Trains on episodes like those it will be tested on."""

    episodic = True

    def criterion(self, scores: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """The loss of (n, ways) scores against (n,) targets."""
        return functional.cross_entropy(scores, targets)

    def stages(self, plan: Plan) -> list[Stage]:
        def draw(sampler: Sampler) -> list[np.ndarray]:
            steps = max(1, round(EPISODES_PER_EPOCH / plan.batch / plan.processes))
            return [
                sampler.episodes(plan.batch, ways=plan.ways, photos=plan.shots + plan.queries) for _ in range(steps)
            ]

        def loss(features: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
            scores = self.score(features[:, :, : plan.shots], features[:, :, plan.shots :].flatten(1, 2))
            targets = slot_labels(plan.ways, plan.queries, self.device).repeat(len(scores))
            return self.criterion(scores.flatten(0, 1), targets)

        return [Stage(name="episodes", epochs=plan.epochs, draw=draw, loss=loss)]


def slot_labels(ways: int, each: int, device: torch.device) -> torch.Tensor:
    """(ways * each,) labels of photos that are laid out class by class."""
    return torch.arange(ways, device=device).repeat_interleave(each)


def cosines(query: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """(..., Q, C) cosines between (..., Q, D) and (..., C, D)."""
    return functional.normalize(query, dim=-1) @ functional.normalize(rows, dim=-1).mT
