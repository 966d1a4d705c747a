"""The few-shot weight generator of Gidaris and Komodakis (CVPR 2018), to be trained."""

import torch
from torch import nn
from torch.nn.functional import normalize

from edgefsl_runtime.model.attention import Generator


class AveragingGenerator(nn.Module):
    """A class weight is the mean unit shot, through a learnt gate."""

    def __init__(self, dim: int, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.phi_avg = nn.Parameter(torch.ones(dim))

    def forward(self, support: torch.Tensor, base_weights: torch.Tensor, hidden: torch.Tensor | None) -> torch.Tensor:
        """(E, ways, D) weights for (E, ways, shots, D) features. `hidden` (E, B) marks base classes to ignore."""
        return self.phi_avg * normalize(support, dim=-1).mean(2)

    def to_numpy(self) -> Generator:
        """The same function for the runtime, where averaging alone is attention with its gate shut."""
        arrays = AttentionGenerator(len(self.phi_avg), self.classes).requires_grad_(False)
        arrays.phi_att.zero_()
        arrays.load_state_dict(self.state_dict(), strict=False)
        return Generator(**{name: value.numpy() for name, value in arrays.state_dict().items()})


class AttentionGenerator(AveragingGenerator):
    """Adds the weights of the base classes that the shots resemble."""

    def __init__(self, dim: int, classes: int) -> None:
        super().__init__(dim, classes)
        self.phi_att = nn.Parameter(torch.ones(dim))
        self.phi_q = nn.Parameter(torch.eye(dim) + 1e-3 * torch.randn(dim, dim))
        self.query_bias = nn.Parameter(torch.zeros(dim))
        self.keys = nn.Parameter(torch.randn(classes, dim) * (2 / dim) ** 0.5)
        self.gamma = nn.Parameter(torch.tensor([10.0]))

    def forward(self, support: torch.Tensor, base_weights: torch.Tensor, hidden: torch.Tensor | None) -> torch.Tensor:
        queries = normalize(normalize(support, dim=-1) @ self.phi_q.T + self.query_bias, dim=-1)
        logits = self.gamma * queries @ normalize(self.keys, dim=-1).T
        if hidden is not None:  # no attention means neither the key nor the value, or the answer could be looked up
            logits = logits.masked_fill(hidden[:, None, None], -torch.inf)
        attended = logits.softmax(-1).mean(2) @ normalize(base_weights, dim=-1)
        return super().forward(support, base_weights, hidden) + self.phi_att * attended
