"""A preset's network in PyTorch, built from the recipe that made its graph."""

from collections.abc import Iterator
from typing import Any
from unittest import mock

import safetensors.torch
import timm
import torch
from torch import nn
from torch.nn.functional import normalize

from edgefsl_export.preset_networks import ColourCue, Joined
from edgefsl_export.presets import _COLOUR_LENGTH, RECIPES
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
        size, trunks = RECIPES[preset]
        create: Any = timm.create_model

        def without_weights(name: str, **options: Any) -> nn.Module:
            return create(name, **options | {"pretrained": False})

        # The parts would fetch timm's latest weights, where a run needs the pinned ones and a checkpoint has its own.
        with mock.patch.object(timm, "create_model", without_weights):
            parts: list[tuple[nn.Module, float]] = [(pooling(name, size), 1.0) for pooling, name in trunks]
        self.network = Joined([*parts, (_FullPrecision(ColourCue(size)), _COLOUR_LENGTH)])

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


class _FullPrecision(nn.Module):
    """The colour cue takes small differences of large numbers, which 16 bits would lose."""

    def __init__(self, part: nn.Module) -> None:
        super().__init__()
        self.part = part

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if not torch.is_autocast_enabled(images.device.type):  # as in an export, whose graph cannot hold the switch
            return self.part(images)
        with torch.autocast(images.device.type, enabled=False):
            return self.part(images)
