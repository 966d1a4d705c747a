"""Model-agnostic meta-learning (Finn, Abbeel and Levine, ICML 2017), as Chen et al. run it."""

import torch
from torch import nn
from torch.func import functional_call, replace_all_batch_norm_modules_
from torch.nn import functional

from edgefsl.training.methods.method import EpisodicMethod, slot_labels
from edgefsl.training.networks.backbone import Backbone
from edgefsl.training.recipe import Recipe
from edgefsl_runtime.errors import InputError


class MAML(EpisodicMethod):
    """Learns weights from which a few gradient steps on the support set give a good classifier.

    BatchNorm always uses the statistics of the batch at hand, so a query's score depends on the other queries.
    """

    fixed_ways = True
    no_fixed_embedding = "it changes the whole network for every support set"

    def __init__(self, backbone: Backbone, recipe: Recipe, classes: int) -> None:
        super().__init__(backbone, recipe, classes)
        replace_all_batch_norm_modules_(backbone)
        self.head = nn.Linear(self.dim, classes)
        # Episodes shuffle their classes, so a random head is only noise that the inner steps must undo first.
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.steps, self.rate = recipe.inner_steps, recipe.inner_rate

    def embed(self, inputs: torch.Tensor) -> torch.Tensor:
        return inputs

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.backbone(images.contiguous(memory_format=torch.channels_last)))

    def score(self, support: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        if support.shape[1] != (ways := self.head.out_features):
            raise InputError(f"This MAML model has a fixed head for {ways} classes; evaluate it with --ways {ways}.")
        episodes = zip(support, query, strict=True)
        return torch.stack([functional_call(self, self._adapt(shots), (images,)) for shots, images in episodes])

    @torch.enable_grad()
    def _adapt(self, support: torch.Tensor) -> dict[str, torch.Tensor]:
        weights: dict[str, torch.Tensor] = {
            name: value for name, value in self.named_parameters() if value.requires_grad
        }
        targets = slot_labels(support.shape[0], support.shape[1], self.device)
        second_order = self.training and self.variant == "second-order"
        for _ in range(self.steps):
            loss = functional.cross_entropy(functional_call(self, weights, (support.flatten(0, 1),)), targets)
            gradients = torch.autograd.grad(loss, list(weights.values()), create_graph=second_order)
            weights = {name: weights[name] - self.rate * step for name, step in zip(weights, gradients, strict=True)}
        return weights
