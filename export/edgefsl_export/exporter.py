"""From a network to a checked model folder. Each export raises, and leaves `out` as it was, if a check fails."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

from edgefsl_export.onnx_models import OnnxBackbone
from edgefsl_export.parity import Original, ParityReport
from edgefsl_export.samples import LEAST_PHOTOS, distinct_photos, sample_images, summarise_background
from edgefsl_export.wrapping import wrap
from edgefsl_export.writing import Target, write_model
from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.embedding.loading import open_embedder
from edgefsl_runtime.errors import InputError, ModelError
from edgefsl_runtime.model.attention import Generator
from edgefsl_runtime.model.base_classes import BaseClasses
from edgefsl_runtime.model.folder import LARGE_FOLDER, Model, check_replaceable, join_stages
from edgefsl_runtime.model.hub import import_hub
from edgefsl_runtime.model.manifest import MAX_SIZE, Manifest
from edgefsl_runtime.model.presets import load_model
from edgefsl_runtime.model.reference import reference_images

if TYPE_CHECKING:
    from torch import nn

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


def export_model(
    module: "nn.Module",
    out: PathLike,
    *,
    size: int,
    mean: Sequence[float],
    std: Sequence[float],
    precision: str = "fp32",
    format: str = "onnx",
    photos: PathLike | None = None,
    name: str | None = None,
    licence: str = "",
    base: BaseClasses | None = None,
    generator: Generator | None = None,
    scale: float | None = None,
    preferred_weights: str = "imprint",
    oriented: bool = False,
    background: np.ndarray | None = None,
    keep_weights: bool = False,
) -> ParityReport:
    """Write a model folder at `out`, or raise and leave `out` as it was.

    `module` maps float (N, 3, size, size) RGB, scaled to 0..1 and normalised by `mean` and `std`, to (N, D) features.
    `precision` is `fp32`, `fp16` or `int8`. With `format="engine"` the folder also gets a TensorRT engine.
    `photos` is a folder of varied photos, on which the export is checked and the unknown threshold is grounded.
    Without them, `background` may give (M, D) rows that sum up such photos, as a model folder's do.
    `oriented` says that a turned or mirrored object is another object.
    """
    from edgefsl_export.tracing import TorchBackbone

    target = Target.of(out, precision=precision, format=format, photos=photos)
    _check_preprocessing(size, mean, std)
    backbone = TorchBackbone(module, size=size, mean=mean, std=std)
    return _export(
        target,
        Original("PyTorch", backbone.embed),
        partial(backbone.trace, keep_weights=keep_weights),
        size=size,
        mean=mean,
        std=std,
        base=base,
        generator=generator,
        background=background,
        oriented=oriented,
        name=name or type(module).__name__,
        licence=licence,
        scale=scale,
        preferred_weights=preferred_weights,
    )


def export_timm(
    name: str, out: PathLike, *, size: int | None = None, checkpoint: Path | None = None, **options: Any
) -> ParityReport:
    """Export the features that timm returns with `num_classes=0`. `options` go to `export_model`."""
    Target.of(out, **{key: options[key] for key in ("precision", "format", "photos") if key in options})  # fail early
    import_hub()  # before timm does, which would leave its telemetry on
    from edgefsl_export.timm_models import load_timm

    model = load_timm(name, size=size, checkpoint=checkpoint)
    return export_model(
        model.module, out, name=name, size=model.size, mean=model.mean, std=model.std, licence=model.licence, **options
    )


def export_onnx(
    file: PathLike,
    out: PathLike,
    *,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    channels: str = "rgb",
    layout: str | None = None,
    size: int | None = None,
    output: str | None = None,
    licence: str = "",
    **options: Any,
) -> ParityReport:
    """Wrap an ONNX embedder, without torch. `options` are `precision`, `format` and `photos`.

    `mean` and `std` are for red, green and blue on a scale of 0 to 1, whatever order of `channels` the model takes.
    Only a model that takes uint8 needs neither. `layout` is `nchw` or `nhwc`; `output` names the embedding.
    """
    target, path = Target.of(out, **options), Path(file)
    if path.resolve().parent == target.out.resolve():
        raise InputError(f"Exporting to {out} would replace {path} itself. Choose another folder.")
    backbone = OnnxBackbone(path, size=size, layout=layout, channels=channels, output=output)
    if backbone.takes_bytes:
        if mean is not None or std is not None:
            raise InputError(f"{path} takes uint8 pixels and scales them itself. Leave --mean and --std out.")
        mean, std = (0, 0, 0), (1 / 255,) * 3
    elif mean is None or std is None:  # a wrong guess would pass every check, and recognise badly
        raise InputError(
            f"Say how {path} wants its pixels, which run from 0 to 1. For most ImageNet models that is "
            "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225; for none, --mean 0 --std 1."
        )
    _check_preprocessing(backbone.size, mean, std)
    original = Original(path.name, partial(backbone.embed, mean=mean, std=std))
    return _export(
        target, original, backbone.trace, size=backbone.size, mean=mean, std=std, name=path.stem, licence=licence
    )


def convert_model(model: PathLike, out: PathLike, *, precision: str | None = None, **options: Any) -> ParityReport:
    """Give a preset or a model folder a lower precision or an engine, without torch. `options`: `format`, `photos`."""
    source = load_model(model)
    had = source.manifest.precision
    target = Target.of(out, precision=precision or had, **options)
    if target.precision != had and had != "fp32":
        raise InputError(f"{model} is {had.upper()} already. Make {target.precision.upper()} from the FP32 model.")
    if target.precision != had and target.out.resolve() == source.folder.resolve():
        raise InputError(f"Exporting to {out} would replace the FP32 model itself. Choose another folder.")
    if source.large is None:
        return _convert(source, target)
    with replacing(target.out) as folder:
        small = replace(source, manifest=replace(source.manifest, cascade=False), large=None)
        first = _convert(small, replace(target, out=folder))
        report = _convert(source.large, replace(target, out=folder / LARGE_FOLDER))
        join_stages(folder)
        check_replaceable(target.out)  # files may have been put there while this ran
    return replace(report, folder=target.out, megabytes=first.megabytes + report.megabytes)


def _convert(source: Model, target: Target) -> ParityReport:
    had = source.manifest.precision
    images = target.pictures(source.manifest.size, source_precision=had)
    with open_embedder(source, "cpu") as backend:
        original = Original(f"the {had.upper()} model", backend.embed)
        return write_model(target, source, source.read_graph(), original, images, backend.embed(images))


def _check_preprocessing(size: int, mean: Sequence[float], std: Sequence[float]) -> None:
    if not 8 <= size <= MAX_SIZE:
        raise InputError(f"The size must be from 8 to {MAX_SIZE} pixels, not {size}.")
    if len(mean) != 3 or len(std) != 3 or not (all(0 <= m <= 1 for m in mean) and all(0 < s <= 1 for s in std)):
        raise InputError("The mean and std must each be three RGB values on a scale of 0 to 1, and std above 0.")


def _export(
    target: Target,
    original: Original,
    trace: Callable[[], onnx.ModelProto],
    *,
    size: int,
    mean: Sequence[float],
    std: Sequence[float],
    base: BaseClasses | None = None,
    generator: Generator | None = None,
    background: np.ndarray | None = None,
    **described: Any,
) -> ParityReport:
    images = target.pictures(size)
    expected, reference = original.embed(images), original.embed(list(reference_images(size)))
    if not (np.isfinite(expected).all() and np.isfinite(reference).all()):
        raise ModelError("The network gives features that are not finite.")
    if not np.ptp(reference, axis=0).any():
        raise ModelError("The network gives the same features for every picture, so it could tell nothing apart.")
    everyday = expected
    if target.photos is not None and (count := len(distinct_photos(images))) < LEAST_PHOTOS:
        # So few would give the test for unknown objects a false idea of what is ordinary.
        log.warning("Only %d of the photos are not blank, noise or repeats, so rendered scenes stand in.", count)
        everyday = original.embed(sample_images(None, size))
    manifest = Manifest(
        size=size,
        dimension=expected.shape[1],
        mean=tuple(map(float, mean)),
        std=tuple(map(float, std)),
        base_classes=base.names if base else (),
        **described,
    )
    graph = wrap(trace(), size=size, dimension=manifest.dimension, mean=mean, std=std)
    if background is None or target.photos is not None:
        background = summarise_background(everyday)
    model = Model(target.out, manifest, reference, background, base, generator)
    return write_model(target, model, graph, original, images, expected)
