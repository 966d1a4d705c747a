"""The networks that the alternatives run. Once one has been exported, finding its file needs no torch."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.common.cache import cache_folder

if TYPE_CHECKING:
    import torch

BACKBONES = {"MobileNetV3-L": "mobilenetv3_large_100.ra_in1k", "DINOv2-S": "vit_small_patch14_dinov2.lvd142m"}


@functools.cache
def timm_model(backbone: str) -> tuple["torch.nn.Module", Callable]:
    """The backbone at 224 px, and timm's own transform."""
    import timm

    options = {"img_size": 224} if "vit" in BACKBONES[backbone] else {}
    model = timm.create_model(BACKBONES[backbone], pretrained=True, num_classes=0, **options).eval()
    config = timm.data.resolve_data_config({"input_size": (3, 224, 224)}, model=model)
    return model, timm.data.create_transform(**config)


def plain_onnx_path(backbone: str) -> Path:
    return cache_folder() / "benchmarks" / f"{BACKBONES[backbone]}.onnx"


def plain_onnx_file(backbone: str) -> Path:
    """The backbone as `torch.onnx.export` writes it, for the plain ONNX script."""
    if not (path := plain_onnx_path(backbone)).exists():
        import torch

        example, batch = (torch.zeros(2, 3, 224, 224),), ({0: torch.export.Dim("batch")},)
        with replacing(path) as new:
            torch.onnx.export(
                timm_model(backbone)[0], example, new, dynamic_shapes=batch, external_data=False, verbose=False
            )
    return path
