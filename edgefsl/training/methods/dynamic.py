"""Dynamic few-shot visual learning without forgetting (Gidaris and Komodakis, CVPR 2018)."""

from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional

from edgefsl.evaluation.episodes import Sampler
from edgefsl.training.methods.imprint import Imprint
from edgefsl.training.methods.method import EPISODES_PER_EPOCH, Stage, slot_labels
from edgefsl.training.networks.backbone import Backbone
from edgefsl.training.networks.generator import AttentionGenerator, AveragingGenerator
from edgefsl.training.recipe import Plan, Recipe

_GENERATORS = {"attention": AttentionGenerator, "average": AveragingGenerator}
_EPISODES_PER_STEP = 8


class Dynamic(Imprint):
    """Stage 1 trains a cosine classifier. Stage 2 freezes the backbone and trains a generator of class weights.

    The variants `cosine` and `dot` stop after stage 1 and take the mean shot as a weight.
    """

    square_matrices = 1

    def __init__(self, backbone: Backbone, recipe: Recipe, classes: int) -> None:
        super().__init__(backbone, recipe, classes)
        generator = _GENERATORS.get(self.variant or "")
        self.generator = generator(self.dim, classes) if generator else None

    @classmethod
    def keeps_last_relu(cls, recipe: Recipe) -> bool:
        return recipe.variant == "dot"

    def logits(self, features: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        return features @ rows.mT if self.variant == "dot" else super().logits(features, rows)

    def novel_rows(self, support: torch.Tensor) -> torch.Tensor:
        if self.generator is not None:
            return self.generator(support, self.rows, None)
        return support.mean(2) if self.variant == "dot" else super().novel_rows(support)

    def after_step(self) -> None:
        """Weights are normalised only when scoring."""

    def stages(self, plan: Plan) -> list[Stage]:
        (first,) = super().stages(plan)
        if self.generator is None:
            return [first]
        second = Stage(
            name="generator",
            epochs=plan.generator_epochs,
            draw=lambda sampler: _draw_fake_novel(sampler, plan),
            loss=lambda features, labels: self.fake_novel_loss(features, labels, queries=plan.queries),
            frozen=[self.backbone],
        )
        return [replace(first, frozen=[self.generator]), second]

    def score_fake_novel(self, support: torch.Tensor, query: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        """(E, Q, B + ways) scores, as if the (E, ways) base `classes` were known only from their `support`."""
        assert self.generator is not None
        hidden = functional.one_hot(classes, len(self.rows)).any(1)
        base = self.classify(query).masked_fill(hidden[:, None], -torch.inf)
        return torch.cat([base, self.logits(query, self.generator(support, self.rows, hidden))], dim=-1)

    def fake_novel_loss(self, features: torch.Tensor, labels: torch.Tensor, *, queries: int) -> torch.Tensor:
        """Each (E, ways) row holds shots, then `queries` photos of its class, then as many of other base classes."""
        episodes, ways, _ = labels.shape
        support, novel, base = features.tensor_split([-2 * queries, -queries], dim=2)
        scores = self.score_fake_novel(support, torch.cat([novel, base], dim=1).flatten(1, 2), labels[:, :, 0])
        generated = len(self.rows) + slot_labels(ways, queries, self.device).expand(episodes, -1)
        targets = torch.cat([generated, labels[:, :, -queries:].flatten(1)], dim=1)
        return functional.cross_entropy(scores.flatten(0, 1), targets.flatten())


def _draw_fake_novel(sampler: Sampler, plan: Plan) -> list[np.ndarray]:
    def episode(shots: int) -> np.ndarray:
        novel, others = np.split(sampler.rng.permutation(len(sampler.members)), [plan.ways])
        base = sampler.one_of_each(sampler.rng.choice(others, (plan.ways, plan.queries)))
        return np.concatenate([sampler.photos(novel, shots + plan.queries), base], axis=1)

    # The paper trains one generator for each number of shots. A device has one for all, so the number varies.
    steps = -(-EPISODES_PER_EPOCH // (_EPISODES_PER_STEP * plan.processes))
    counts = sampler.rng.integers(1, plan.shots + 1, steps)
    return [np.stack([episode(shots) for _ in range(_EPISODES_PER_STEP)]) for shots in counts]
