"""Prototypical networks (Snell, Swersky and Zemel, NeurIPS 2017)."""

import torch

from edgefsl.training.methods.method import EpisodicMethod


class ProtoNet(EpisodicMethod):
    """A query's score is minus its squared distance to the mean of a class's support."""

    def score(self, support: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        prototypes = support.mean(2)
        lengths = query.square().sum(-1)[:, :, None] + prototypes.square().sum(-1)[:, None]
        return 2 * query @ prototypes.mT - lengths
