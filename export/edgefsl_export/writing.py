"""How every export ends: the chosen precision, the parity check, and a folder that appears whole or not at all."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from edgefsl_export.engines import add_engine, find_builder
from edgefsl_export.parity import Original, ParityReport, check_parity
from edgefsl_export.precision.halving import halve
from edgefsl_export.precision.quantising import quantise
from edgefsl_export.probing import embed_with
from edgefsl_export.samples import photos_for_int8, sample_images
from edgefsl_runtime.common.atomic import expand_home, replacing
from edgefsl_runtime.errors import InputError, ModelError, SourceError
from edgefsl_runtime.model.folder import Model, check_replaceable
from edgefsl_runtime.model.graph.editing import fold_batch_norm, hoist_constants
from edgefsl_runtime.model.manifest import PRECISIONS
from edgefsl_runtime.model.reference import reference_images

log = logging.getLogger(__name__)

FORMATS = ("onnx", "engine")
_MOST_CHECKED = 128
_MOST_FOR_INT8 = 96
_MOST_FOR_FP16 = 16
_LARGEST_GRAPH = 2**31 - 2**24  # protobuf's limit, less room for the scoring nodes


@dataclass(frozen=True)
class Target:
    """What the user asked for. Making one raises at once for whatever would fail after the slow part."""

    out: Path
    precision: str
    format: str
    photos: Path | None

    @classmethod
    def of(
        cls,
        out: str | os.PathLike[str],
        *,
        precision: str = "fp32",
        format: str = "onnx",
        photos: str | os.PathLike[str] | None = None,
    ) -> "Target":
        for name, value, allowed in (("precision", precision, PRECISIONS), ("format", format, FORMATS)):
            if value not in allowed:
                raise InputError(f"The {name} must be one of {', '.join(allowed)}, not {value!r}.")
        folder, samples = expand_home(out), None if photos is None else expand_home(photos)
        check_replaceable(folder)
        if samples is not None and not samples.is_dir():
            raise SourceError(f"{samples} is not a folder with photos in it.")
        if format == "engine":
            find_builder()
        return cls(folder, precision, format, samples)

    def pictures(self, size: int, *, source_precision: str = "fp32") -> list[np.ndarray]:
        """What to calibrate and check on, as uint8 (size, size, 3) BGR."""
        images = sample_images(self.photos, size) if self.photos or not self.quantises(source_precision) else []
        return photos_for_int8(images) if self.quantises(source_precision) else images

    def quantises(self, source_precision: str) -> bool:
        return self.precision == "int8" != source_precision


def write_model(
    target: Target,
    model: Model,
    graph: onnx.ModelProto,
    original: Original,
    images: Sequence[np.ndarray],
    expected: np.ndarray,
) -> ParityReport:
    """Write `model` and its `graph` as `target` says, if that gives the `expected` (N, D) embeddings of `images`."""
    if sum(len(tensor.raw_data) for tensor in graph.graph.initializer) > _LARGEST_GRAPH:
        raise ModelError("The model has more than the 2 GB of weights that one ONNX file holds. Choose a smaller one.")
    checked, quantised, fp32 = np.arange(len(images)), None, None
    with replacing(target.out) as folder:
        if target.precision != model.manifest.precision:
            hoist_constants(graph.graph)
            fold_batch_norm(graph.graph)
        if target.quantises(model.manifest.precision):
            fp32 = replace(model, folder=folder.with_name(f"{folder.name[:50]}.fp32"))
            fp32.save(graph)
            calibration, checked = _spread(checked[::2], _MOST_FOR_INT8), checked[1::2]
            log.info("Calibrating INT8 on %d photos, and weighing each layer's sensitivity.", len(calibration))
            quantised = quantise(graph, [images[index] for index in calibration])
            graph = quantised.graph
            # Reference vectors are a model's identity. INT8 gets its own, so that no gallery mixes the two.
            model = replace(model, reference=embed_with(graph, list(reference_images(model.manifest.size))))
        elif target.precision != model.manifest.precision:
            samples = [images[index] for index in _spread(checked, _MOST_FOR_FP16)]
            graph = halve(graph, [*samples, *reference_images(model.manifest.size)])
        model = replace(model, folder=folder, manifest=replace(model.manifest, precision=target.precision))
        model.save(graph)
        checked = _spread(checked, _MOST_CHECKED)
        shown = [images[index] for index in checked.tolist()]
        report = check_parity(folder, original, shown, expected[checked], photos=target.photos is not None, fp32=fp32)
        if quantised:
            report = replace(report, layers=quantised.layers, float_layers=quantised.float_layers)
        if target.format == "engine":
            engine, verified_on = add_engine(model)
            report = replace(report, engine=engine, engine_verified_on=verified_on)
        check_replaceable(target.out)  # files may have been put there while this ran
    return replace(report, folder=target.out)


def _spread(indices: np.ndarray, most: int) -> np.ndarray:
    return indices[np.linspace(0, len(indices) - 1, min(len(indices), most), dtype=int)]
