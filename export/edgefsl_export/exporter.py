"""From a network to a checked model folder."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from edgefsl_export.parity import ParityReport, check_parity
from edgefsl_export.samples import sample_images, summarise_background
from edgefsl_export.wrapping import wrap
from edgefsl_runtime.atomic import replacing
from edgefsl_runtime.enrollment.attention import Generator
from edgefsl_runtime.errors import InputError, ModelError
from edgefsl_runtime.model.base_classes import BaseClasses
from edgefsl_runtime.model.folder import Model, check_replaceable
from edgefsl_runtime.model.manifest import MAX_SIZE, Manifest
from edgefsl_runtime.model.reference import reference_images

if TYPE_CHECKING:
    from torch import nn


def export_model(
    module: "nn.Module",
    out: str | os.PathLike[str],
    *,
    size: int,
    mean: Sequence[float],
    std: Sequence[float],
    name: str | None = None,
    licence: str = "",
    photos: str | os.PathLike[str] | None = None,
    base: BaseClasses | None = None,
    generator: Generator | None = None,
    scale: float | None = None,
    preferred_weights: str = "imprint",
    keep_weights: bool = False,
) -> ParityReport:
    """Write a model folder at `out`, or raise and leave `out` as it was.

    `module` maps float (N, 3, size, size) RGB, scaled to 0..1 and normalised by `mean` and `std`, to (N, D) features.
    `photos` is a folder of varied photos, on which the export is checked and the unknown threshold is grounded.
    """
    from edgefsl_export.tracing import TorchBackbone

    out = Path(out)
    if not 8 <= size <= MAX_SIZE:
        raise InputError(f"The size must be from 8 to {MAX_SIZE} pixels, not {size}.")
    if len(mean) != 3 or len(std) != 3 or min(std) <= 0 or max(*mean, *std) > 1:
        raise InputError("The mean and std must each be three RGB values on a scale of 0 to 1, and std above 0.")
    check_replaceable(out)
    images = sample_images(None if photos is None else Path(photos), size)
    backbone = TorchBackbone(module, size=size, mean=mean, std=std)
    expected = backbone.embed(images)
    if not np.isfinite(expected).all():
        raise ModelError("The module gives features that are not finite.")
    manifest = Manifest(
        name=name or type(module).__name__,
        size=size,
        dimension=expected.shape[1],
        mean=tuple(map(float, mean)),
        std=tuple(map(float, std)),
        licence=licence,
        scale=scale,
        preferred_weights=preferred_weights,
        base_classes=base.names if base else (),
    )
    graph = wrap(backbone.trace(keep_weights=keep_weights), size=size, dimension=manifest.dimension, mean=mean, std=std)
    reference = backbone.embed(list(reference_images(size)))
    with replacing(out) as folder:
        Model(folder, manifest, reference, summarise_background(expected), base, generator).save(graph)
        report = check_parity(folder, images, expected)
    return replace(report, folder=out)


def export_timm(
    name: str, out: str | os.PathLike[str], *, size: int | None = None, checkpoint: Path | None = None, **options: Any
) -> ParityReport:
    """Export the features that timm returns with `num_classes=0`. `options` go to `export_model`."""
    from edgefsl_export.timm_models import load_timm

    check_replaceable(Path(out))
    model = load_timm(name, size=size, checkpoint=checkpoint)
    return export_model(
        model.module, out, name=name, size=model.size, mean=model.mean, std=model.std, licence=model.licence, **options
    )
