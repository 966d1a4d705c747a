"""Making a preset's weight-free graph: `python -m edgefsl_export.presets NAME PHOTOS`.

PHOTOS is a folder of a few hundred varied photos. Only their embeddings' mean and main axes are kept.
"""

import hashlib
import json
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import safetensors.numpy
from huggingface_hub import hf_hub_download
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn

from edgefsl_export.exporter import export_model
from edgefsl_export.preset_networks import CentredPooling, ClassToken, ColourCue, Joined, OrientedPooling
from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.hub import Weights
from edgefsl_runtime.model.presets import PRESET_FOLDER, WEIGHTS_FILE

_MOBILENET = (CentredPooling, "mobilenetv3_large_100.ra_in1k")
_DINO = (ClassToken, "vit_small_patch14_dinov2.lvd142m")
_V4 = (CentredPooling, "mobilenetv4_conv_small.e2400_r224_in1k")
RECIPES: dict[str, tuple[int, list[tuple[type, str]]]] = {
    "mobilenetv4-176": (176, [_V4]),
    "mobilenetv3-192": (192, [_MOBILENET]),
    "mobilenetv3-oriented-192": (192, [(OrientedPooling, _MOBILENET[1])]),
    "dinov2-mobilenetv3-224": (224, [_DINO, _MOBILENET]),
}
"""Each preset's input size and trunks. All are under Apache-2.0, and take ImageNet's normalisation."""
_COLOUR_LENGTH = 0.5


def make_preset(name: str, photos: Path) -> None:
    """Export the preset in full, which checks it, and keep everything but the publishers' weights."""
    size, trunks = RECIPES[name]
    parts: list[tuple[nn.Module, float]] = [(pooling(timm_name, size), 1.0) for pooling, timm_name in trunks]
    sources, published = [], set()
    for number, (_, timm_name) in enumerate(trunks):
        file, prefix = Path(hf_hub_download(f"timm/{timm_name}", "model.safetensors")), f"parts.{number}.trunk."
        data = file.read_bytes()
        digest = hashlib.sha256(data).hexdigest()
        sources.append(Weights(f"timm/{timm_name}", file.parent.name, digest, round(len(data) / 1e6), prefix))
        published |= {prefix + key for key in safetensors.numpy.load(data)}
    with tempfile.TemporaryDirectory() as scratch, replacing(PRESET_FOLDER / name) as folder:
        report = export_model(
            Joined([*parts, (ColourCue(size), _COLOUR_LENGTH)]),
            Path(scratch, name),
            name=name,
            size=size,
            mean=IMAGENET_DEFAULT_MEAN,
            std=IMAGENET_DEFAULT_STD,
            licence="apache-2.0",
            photos=photos,
            keep_weights=True,
        )
        model = Model.load(report.folder)
        graph = model.read_graph()
        for tensor in graph.graph.initializer:
            if tensor.name in published:
                tensor.ClearField("raw_data")
        manifest = replace(model.manifest, oriented=any(pooling is OrientedPooling for pooling, _ in trunks))
        replace(model, folder=folder, manifest=manifest).save(graph)
        (folder / WEIGHTS_FILE).write_text(json.dumps(list(map(asdict, sources)), indent=2) + "\n")
    print(replace(report, folder=PRESET_FOLDER / name))


if __name__ == "__main__":
    make_preset(sys.argv[1], Path(sys.argv[2]))
