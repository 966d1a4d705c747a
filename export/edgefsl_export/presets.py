"""Making the presets' weight-free graphs: `python -m edgefsl_export.presets NAME PHOTOS`.

PHOTOS is a folder of a few hundred varied photos. Only 64 group means of their embeddings are kept.
"""

import hashlib
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import safetensors.numpy
import torch
from huggingface_hub import hf_hub_download
from torch import nn

from edgefsl_export.exporter import export_model
from edgefsl_export.timm_models import load_timm
from edgefsl_runtime.atomic import replacing
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.presets import PRESET_FOLDER, WEIGHTS_FILE, Weights

_PREFIX = "trunk."


class CentredPooling(nn.Module):
    """A CNN's last feature map, averaged with more weight near the middle and some everywhere."""

    def __init__(self, trunk: nn.Module, size: int) -> None:
        super().__init__()
        self.trunk = trunk
        bell = torch.exp(-(torch.linspace(-1, 1, size // 32) ** 2) / 0.8)
        weights = torch.outer(bell, bell).flatten()
        self.register_buffer("weights", (weights / weights.sum() + 1 / len(weights))[:, None] / 2)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.trunk.forward_features(images).flatten(2) @ self.weights  # type: ignore[operator]


@dataclass(frozen=True)
class Recipe:
    timm_name: str
    size: int
    pooling: Callable[[nn.Module, int], nn.Module]


RECIPES = {"mobilenetv3-large-192": Recipe("mobilenetv3_large_100.ra_in1k", 192, CentredPooling)}


def make_preset(name: str, photos: Path) -> None:
    """Export the preset in full, which checks it, and keep everything but the publisher's weights."""
    recipe = RECIPES[name]
    trunk = load_timm(recipe.timm_name, size=recipe.size)
    published = Path(hf_hub_download(f"timm/{recipe.timm_name}", "model.safetensors"))
    data = published.read_bytes()
    weights = Weights(
        f"timm/{recipe.timm_name}", published.parent.name, hashlib.sha256(data).hexdigest(), round(len(data) / 1e6)
    )
    with tempfile.TemporaryDirectory() as scratch, replacing(PRESET_FOLDER / name) as folder:
        report = export_model(
            recipe.pooling(trunk.module, recipe.size),
            Path(scratch, name),
            name=name,
            size=recipe.size,
            mean=trunk.mean,
            std=trunk.std,
            licence=trunk.licence,
            photos=photos,
            keep_weights=True,
        )
        model = Model.load(report.folder)
        graph = model.read_graph()
        keys = {_PREFIX + key: key for key in safetensors.numpy.load(data)}
        for node in graph.graph.node:
            node.input[:] = [keys.get(name, name) for name in node.input]
            node.ClearField("name")
        for tensor in graph.graph.initializer:
            if tensor.name in keys:
                tensor.name = keys[tensor.name]
                tensor.ClearField("raw_data")
        replace(model, folder=folder).save(graph)
        (folder / WEIGHTS_FILE).write_text(json.dumps(asdict(weights), indent=2) + "\n")
    print(replace(report, folder=PRESET_FOLDER / name))


if __name__ == "__main__":
    make_preset(sys.argv[1], Path(sys.argv[2]))
