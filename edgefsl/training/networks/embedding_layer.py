"""The linear layer between a trunk and the embedding."""

import torch
from torch import nn
from torch.nn import functional

_SQUARED_LENGTH = 10.0  # of a fresh embedding, so that squared distances serve as logits


class EmbeddingLayer(nn.Module):
    """Centres (N, F) features and projects them to (N, D), with no ReLU after it (Qi et al.)."""

    centre: torch.Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(inputs))
        self.weight = nn.Parameter(nn.init.orthogonal_(torch.empty(outputs, inputs)))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return functional.linear(features - self.centre, self.weight)

    @torch.no_grad()
    def whiten(self, features: torch.Tensor, labels: torch.Tensor, *, shrinkage: float) -> None:
        """Start from the leading directions of (N, F) `features`, with what varies inside a class damped.

        A random layer would throw away much of what a pretrained trunk knows, and few photos cannot win it back.
        Only directions that vary by more than `shrinkage` times the mean variance are damped much.
        """
        self.centre.copy_(features.mean(0))
        centred, labels = (features - self.centre).cpu(), labels.cpu()
        basis = torch.linalg.eigh((centred.T @ centred).double()).eigenvectors[:, -len(self.weight) :].float()
        reduced = centred @ basis
        residuals = reduced - class_means(reduced, labels)[labels]
        variances, axes = torch.linalg.eigh((residuals.T @ residuals).double() / len(residuals))
        floor = shrinkage * variances.mean() + 1e-12
        weight = (axes * (variances + floor).rsqrt() @ axes.T).float() @ basis.T
        squared_length = (centred @ weight.T).square().sum(1).mean()
        if squared_length > 0:
            self.weight.copy_(weight * (_SQUARED_LENGTH / squared_length).sqrt())

    @torch.no_grad()
    def carry_over(self, background: torch.Tensor) -> torch.Tensor:
        """(M, F) rows that sum up a trunk's unit features of everyday scenes, as (M, D) rows for the unit embeddings.

        The rows hold only the main axes. What they lack of unit length still lengthens the scenes that they stand for.
        """
        rows = self(background)
        lacking = (1 - background.square().sum(1).mean()).clamp(min=0)
        return rows / (rows.square().sum(1).mean() + lacking * self.weight.square().sum(0).mean()).sqrt()


def class_means(features: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """(C, D) means of (N, D) `features`, for (N,) `labels` that hold every class from 0 to C - 1."""
    counts = torch.bincount(labels)
    return features.new_zeros(len(counts), features.shape[1]).index_add_(0, labels, features) / counts[:, None]
