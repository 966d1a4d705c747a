"""Matching networks with full-context embeddings (Vinyals et al., NeurIPS 2016), as Chen et al. run them."""

import torch
from torch import nn
from torch.nn import functional

from edgefsl.training.methods.method import EpisodicMethod, cosines
from edgefsl.training.networks.backbone import Backbone
from edgefsl.training.recipe import Recipe

_SCALE = 100


class MatchingNet(EpisodicMethod):
    """A query attends to every support photo, after both have been re-embedded in view of the whole support set."""

    no_fixed_embedding = "its full-context embedding of a photo depends on the whole support set"
    square_matrices = 28

    def __init__(self, backbone: Backbone, recipe: Recipe, classes: int) -> None:
        super().__init__(backbone, recipe, classes)
        self.support_reader = nn.LSTM(self.dim, self.dim, batch_first=True, bidirectional=True)
        self.query_reader = nn.LSTMCell(2 * self.dim, self.dim)

    def score(self, support: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        """Log-probabilities."""
        memory = support.flatten(1, 2)
        forwards, backwards = self.support_reader(memory)[0].chunk(2, dim=-1)
        memory = memory + forwards + backwards
        state, cell = query, torch.zeros_like(query).flatten(0, 1)
        for _ in range(memory.shape[1]):
            read = (state @ memory.mT).softmax(-1) @ memory
            output, cell = self.query_reader(torch.cat([query, read], -1).flatten(0, 1), (state.flatten(0, 1), cell))
            state = query + output.view_as(query)
        # Summing in log space keeps a gradient for queries that are far off, which log(p + ε) would lose.
        attention = (_SCALE * functional.relu(cosines(state, memory))).log_softmax(-1)
        return attention.unflatten(-1, support.shape[1:3]).logsumexp(-1)
