"""Relation networks (Sung et al., CVPR 2018), as Chen et al. run them."""

import torch
from torch import nn
from torch.nn import functional

from edgefsl.training.methods.method import EpisodicMethod
from edgefsl.training.networks.backbone import Backbone
from edgefsl.training.recipe import Recipe


class RelationNet(EpisodicMethod):
    """A small network scores each pair of a class's mean feature map and a query's map."""

    maps = True
    no_fixed_embedding = "it compares photos with a learnt network instead of a cosine"

    def __init__(self, backbone: Backbone, recipe: Recipe, classes: int) -> None:
        super().__init__(backbone, recipe, classes)
        channels, side, _ = backbone.feature_shape
        padding = int(side < 10)
        # A convolution over two joined maps is the sum of one over each: run once per map, not once per pair.
        self.of_class, self.of_query, second = (
            nn.Conv2d(channels, channels, 3, padding=padding, bias=False) for _ in range(3)
        )
        layers: list[nn.Module] = []
        for convolution in (nn.Identity(), second):
            side += 2 * padding - 2
            pool = min(side, 2)
            layers += [convolution, nn.BatchNorm2d(channels), nn.MaxPool2d(pool), nn.ReLU()]
            side //= pool
        self.relate = nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels * side**2, 8), nn.ReLU(), nn.Linear(8, 1))

    def score(self, support: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        return torch.stack([self._relations(*episode) for episode in zip(support.mean(2), query, strict=True)])

    def criterion(self, scores: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        if self.variant == "softmax":
            return super().criterion(scores, targets)
        return functional.mse_loss(scores.sigmoid(), functional.one_hot(targets, scores.shape[1]).float())

    def _relations(self, classes: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        # Adding with the channels last leaves the pairs in the layout that the next layers are fastest in.
        pairs = self.of_query(query).movedim(1, -1)[:, None] + self.of_class(classes).movedim(1, -1)
        return self.relate(pairs.flatten(0, 1).movedim(-1, 1)).view(len(query), len(classes))
