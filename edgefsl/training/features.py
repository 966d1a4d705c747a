"""Feeding decoded photos to a network, and scoring episodes with a method."""

from collections.abc import Callable

import numpy as np
import torch

from edgefsl.evaluation.messages import progress
from edgefsl.training.data.augmentation import Augmentation
from edgefsl.training.methods.method import Method


@torch.no_grad()
def compute_features(
    method: Method,
    pixels: np.ndarray,
    rows: np.ndarray | None = None,
    *,
    network: Callable[[torch.Tensor], torch.Tensor] | None = None,
    augmentation: Augmentation | None = None,
) -> torch.Tensor:
    """Run `network`, by default the method's embedding, in eval mode over the `rows` of `pixels`, or over all."""
    method.eval()
    rows = np.arange(len(pixels)) if rows is None else rows
    step = method.backbone.images_at_once
    outputs = []
    with progress("Embedding", total=len(rows)) as bar:
        for start in range(0, len(rows), step):
            inputs = method.backbone.to_inputs(pixels[rows[start : start + step]], augmentation)
            outputs.append((network or method.embed)(inputs))
            bar.update(len(inputs))
    return torch.cat(outputs)


class FeatureScorer:
    """The evaluation protocols' scorer for a method and the (N, ...) features that it gave for a data set."""

    def __init__(self, method: Method, features: torch.Tensor) -> None:
        self.method, self.features = method, features

    @torch.no_grad()
    def __call__(self, support: np.ndarray, query: np.ndarray, *, with_base: bool = False) -> np.ndarray:
        self.method.eval()
        score = self.method.score_with_base if with_base else self.method.score
        # Features may be whole images or maps, so only a bounded number is gathered at a time.
        step = max(1, 2**24 // (self.features[0].numel() * (support[0].size + query[0].size)))
        scores = [
            score(self.features[support[start : start + step]], self.features[query[start : start + step]])
            for start in range(0, len(support), step)
        ]
        return torch.cat(scores).cpu().numpy()
