"""A preset's network in PyTorch, built from the recipe that made its graph."""

from collections.abc import Iterator

import safetensors.torch
import torch
from torch import nn
from torch.nn.functional import normalize

from edgefsl_export.presets import RECIPES, build_network
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.model.presets import weights_of


class PresetTrunk(nn.Module):
    """Maps normalised RGB (N, 3, S, S) to the preset's unit embeddings (N, D). It is built with no download."""

    def __init__(self, preset: str) -> None:
        super().__init__()
        if preset not in RECIPES:
            raise InputError(
                f"{preset} is a cascade, which cannot hold base classes. Train one of: {', '.join(RECIPES)}."
            )
        self.preset = preset
        self.network = build_network(preset, pretrained=False)  # a run takes the pinned weights, a checkpoint its own

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return normalize(self.network(images).float())

    def load_published(self) -> None:
        """Take the very weights that the runtime fills the preset's graph with."""
        for source in weights_of(self.preset):
            weights = safetensors.torch.load(source.fetch(remedy="Connect once, or train --from-scratch."))
            # The publisher's file also holds a classifier, and none of the other parts.
            self.network.load_state_dict({source.prefix + key: value for key, value in weights.items()}, strict=False)

    def fixed_parameters(self) -> Iterator[nn.Parameter]:
        """Those that fine-tuning leaves alone: the first half of each CNN, and all of a transformer.

        A transformer would need a far lower rate than the CNN beside it, and many times the work.
        """
        for part in self.network.parts:
            parameters = list(part.parameters())
            is_cnn = any(isinstance(layer, nn.BatchNorm2d) for layer in part.modules())
            yield from parameters[: len(parameters) // 2] if is_cnn else parameters
