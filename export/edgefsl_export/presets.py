"""Making a preset's weight-free graph: `python -m edgefsl_export.presets NAME PHOTOS`.

PHOTOS is a folder of a few hundred varied photos. Only their embeddings' mean and main axes are kept.
"""

import hashlib
import json
import shutil
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import safetensors
import timm
import torch
from huggingface_hub import hf_hub_download
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn

from edgefsl_export.exporter import export_model
from edgefsl_export.parity import ParityReport
from edgefsl_export.preset_networks import (
    AttentionPooling,
    CentredPooling,
    ClassToken,
    ColourCue,
    Joined,
    OrientedPooling,
)
from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.model.folder import LARGE_FOLDER, MANIFEST_FILE, Model
from edgefsl_runtime.model.hub import Weights, digest_of
from edgefsl_runtime.model.presets import PRESET_FOLDER, WEIGHTS_FILE

_MOBILENET = (CentredPooling, "mobilenetv3_large_100.ra_in1k")
_DINO = (ClassToken, "vit_small_patch14_dinov2.lvd142m")
_V4 = (CentredPooling, "mobilenetv4_conv_small.e2400_r224_in1k")
RECIPES: dict[str, tuple[int, list[tuple[type, str]]]] = {
    "mobilenetv4-160": (160, [_V4]),
    "mobilenetv4-176": (176, [_V4]),
    "mobilenetv3-192": (192, [_MOBILENET]),
    "mobilenetv3-oriented-192": (192, [(OrientedPooling, _MOBILENET[1])]),
    "dinov2-mobilenetv3-224": (224, [_DINO, _MOBILENET]),
}
"""Each preset's input size and trunks. All are under Apache-2.0, and take ImageNet's normalisation."""
_COLOUR_LENGTH = 0.5
_SIGLIP = "google/siglip2-base-patch16-224"
CASCADES = {"siglip2-mobilenetv3-192": "mobilenetv3-192"}
"""The preset that each has as its small network, unchanged, so that the two open each other's galleries."""


def build_network(preset: str, *, pretrained: bool) -> Joined:
    """The network of one of `RECIPES`. Unless it is `pretrained`, with timm's latest weights, nothing is fetched."""
    size, trunks = RECIPES[preset]
    parts = [pooling(timm.create_model(name, pretrained=pretrained, num_classes=0), size) for pooling, name in trunks]
    return Joined([*((part, 1.0) for part in parts), (ColourCue(size), _COLOUR_LENGTH)])


def make_preset(name: str, photos: Path) -> None:
    """Export the preset in full, which checks it, and keep everything but the publishers' weights."""
    with replacing(PRESET_FOLDER / name) as folder:
        if name in CASCADES:
            shutil.copytree(PRESET_FOLDER / CASCADES[name], folder)
            size = Model.load(folder).manifest.size
            report = _write_skeleton(*_siglip(), folder / LARGE_FOLDER, name=name, size=size, photos=photos)
            described = replace(Model.load(folder).manifest, name=name, cascade=True)
            (folder / MANIFEST_FILE).write_text(described.to_json())
        else:
            size, trunks = RECIPES[name]
            sources = [_timm_weights(timm_name, f"parts.{at}.trunk.") for at, (_, timm_name) in enumerate(trunks)]
            network = build_network(name, pretrained=True)
            report = _write_skeleton(network, sources, folder, name=name, size=size, photos=photos)
    print(replace(report, folder=PRESET_FOLDER / name))


def _timm_weights(name: str, prefix: str) -> Weights:
    file = Path(hf_hub_download(f"timm/{name}", "model.safetensors"))
    data = file.read_bytes()
    return Weights(f"timm/{name}", file.parent.name, hashlib.sha256(data).hexdigest(), round(len(data) / 1e6), prefix)


def _siglip() -> tuple[nn.Module, list[Weights]]:
    file, network = Path(hf_hub_download(_SIGLIP, "model.safetensors")), AttentionPooling()
    with safetensors.safe_open(file, "numpy") as stored:
        tensors = {key: stored.get_tensor(key) for key in network.trunk.state_dict()}
    network.trunk.load_state_dict({key: torch.from_numpy(array) for key, array in tensors.items()})
    megabytes = round(sum(array.nbytes for array in tensors.values()) / 1e6)
    return network, [Weights(_SIGLIP, file.parent.name, digest_of(tensors), megabytes, "trunk.", "vision_model.")]


def _write_skeleton(network: nn.Module, sources: list[Weights], folder: Path, **options: Any) -> ParityReport:
    published = {source.prefix + key for source in sources for key in source.tensors(remedy="Connect once.")}
    with tempfile.TemporaryDirectory() as scratch:
        report = export_model(
            network,
            Path(scratch, "model"),
            mean=IMAGENET_DEFAULT_MEAN,
            std=IMAGENET_DEFAULT_STD,
            licence="apache-2.0",
            oriented=any(isinstance(part, OrientedPooling) for part in network.modules()),
            keep_weights=True,
            **options,
        )
        model = Model.load(report.folder)
        graph = model.read_graph()
    for tensor in graph.graph.initializer:
        if tensor.name in published:
            tensor.ClearField("raw_data")
    replace(model, folder=folder).save(graph)
    (folder / WEIGHTS_FILE).write_text(json.dumps(list(map(asdict, sources)), indent=2) + "\n")
    return report


if __name__ == "__main__":
    make_preset(sys.argv[1], Path(sys.argv[2]))
