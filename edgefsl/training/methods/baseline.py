"""Chen et al.'s Baseline (ICLR 2019): an ordinary classifier, whose head is trained anew for each support set."""

import torch
from torch import nn
from torch.nn import functional

from edgefsl.training.methods.method import ClassifierMethod, slot_labels
from edgefsl.training.networks.backbone import Backbone
from edgefsl.training.recipe import Recipe

_HEAD_EPOCHS = 100
_HEAD_BATCH = 4


class Baseline(ClassifierMethod):
    """A head has a row and one more number for each class: here, the weights and bias of a linear layer."""

    def __init__(self, backbone: Backbone, recipe: Recipe, classes: int) -> None:
        super().__init__(backbone, recipe, classes)
        self.rows, self.extra = map(nn.Parameter, self.new_head((classes,), None))

    def new_head(self, shape: tuple[int, ...], rng: torch.Generator | None) -> tuple[torch.Tensor, torch.Tensor]:
        """Random (*shape, D) rows, and the (*shape,) numbers that go with them."""
        bound = self.dim**-0.5
        return torch.empty(*shape, self.dim).uniform_(-bound, bound, generator=rng), torch.zeros(shape)

    def logits(self, features: torch.Tensor, rows: torch.Tensor, extra: torch.Tensor) -> torch.Tensor:
        """(..., Q, C) from (..., Q, D) features and a head of C classes."""
        return features @ rows.mT + extra.unsqueeze(-2)

    def classify(self, features: torch.Tensor) -> torch.Tensor:
        return self.logits(features, self.rows, self.extra)

    def score(self, support: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        """Fits the heads of all the episodes side by side. Their losses add up, so none affects another."""
        episodes, ways, shots, _ = support.shape
        rng = torch.Generator().manual_seed(0)
        head = [values.to(self.device).requires_grad_() for values in self.new_head((episodes, ways), rng)]
        optimizer = torch.optim.SGD(head, lr=0.01, momentum=0.9, dampening=0.9, weight_decay=1e-3)
        features, targets = support.detach().flatten(1, 2), slot_labels(ways, shots, self.device)
        with torch.enable_grad():
            for _ in range(_HEAD_EPOCHS):
                for batch in torch.randperm(ways * shots, generator=rng).split(_HEAD_BATCH):
                    logits = self.logits(features[:, batch], *head).flatten(0, 1)
                    optimizer.zero_grad()
                    (episodes * functional.cross_entropy(logits, targets[batch].repeat(episodes))).backward()
                    optimizer.step()
        return self.logits(query, *head)
