"""Chen et al.'s Baseline++ (ICLR 2019): the Baseline with a cosine head."""

import torch

from edgefsl.training.methods.baseline import Baseline
from edgefsl.training.methods.method import cosines


class BaselinePlus(Baseline):
    """As in the authors' code, each class also learns a length: the small fixed scale alone would be far too flat."""

    def new_head(self, shape: tuple[int, ...], rng: torch.Generator | None) -> tuple[torch.Tensor, torch.Tensor]:
        rows, _ = super().new_head(shape, rng)
        return rows, rows.norm(dim=-1)

    def logits(self, features: torch.Tensor, rows: torch.Tensor, extra: torch.Tensor) -> torch.Tensor:
        scale = 2 if rows.shape[-2] <= 200 else 10
        return cosines(features, rows) * (scale * extra.unsqueeze(-2))
