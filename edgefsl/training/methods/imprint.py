"""Low-shot learning with imprinted weights (Qi, Brown and Lowe, CVPR 2018)."""

import torch
from torch import nn
from torch.nn.functional import normalize

from edgefsl.training.methods.method import ClassifierMethod, cosines
from edgefsl.training.networks.backbone import Backbone
from edgefsl.training.networks.embedding_layer import class_means
from edgefsl.training.recipe import Recipe


class Imprint(ClassifierMethod):
    """A cosine classifier with a learnt scale τ. Weights and embeddings are alike, so shots can become a weight."""

    def __init__(self, backbone: Backbone, recipe: Recipe, classes: int) -> None:
        super().__init__(backbone, recipe, classes)
        self.rows = nn.Parameter(torch.randn(classes, self.dim) * (2 / self.dim) ** 0.5)
        self.scale = nn.Parameter(torch.tensor(10.0))

    @classmethod
    def keeps_last_relu(cls, recipe: Recipe) -> bool:
        return False

    def logits(self, features: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """(..., Q, C) from (..., Q, D) features and (..., C, D) class weights."""
        return self.scale * cosines(features, rows)

    def novel_rows(self, support: torch.Tensor) -> torch.Tensor:
        """(E, ways, D) class weights, of any length."""
        return normalize(support, dim=-1).mean(2)

    def classify(self, features: torch.Tensor) -> torch.Tensor:
        return self.logits(features, self.rows)

    def score(self, support: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        return self.logits(query, self.novel_rows(support))

    def score_with_base(self, support: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.classify(query), self.score(support, query)], dim=-1)

    @torch.no_grad()
    def imprint(self, features: torch.Tensor, labels: torch.Tensor, classes: torch.Tensor) -> None:
        """Set the weights of `classes` from the (N, D) `features` of every base class."""
        self.rows[classes] = normalize(class_means(normalize(features, dim=-1), labels), dim=-1)[classes]

    @torch.no_grad()
    def after_step(self) -> None:
        self.rows.copy_(normalize(self.rows, dim=-1))
