"""Writing the one file, once it gives the runtime's answers."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from edgefsl_export.engines import build_engine, find_builder
from edgefsl_export.exporter import convert_model
from edgefsl_export.samples import sample_images
from edgefsl_export.standalone.assembly import OUTPUTS, assemble
from edgefsl_export.writing import FORMATS
from edgefsl_runtime.backends.contract import Network, TensorSpec
from edgefsl_runtime.backends.ort.session import cpu_session
from edgefsl_runtime.backends.tensorrt.engine_builder import EngineSpec
from edgefsl_runtime.common.atomic import expand_home, replacing
from edgefsl_runtime.embedding.augment import expand
from edgefsl_runtime.embedding.views import Shot
from edgefsl_runtime.enrollment.binding import choose_model, reembed
from edgefsl_runtime.errors import InputError, ModelError
from edgefsl_runtime.gallery.store import Gallery
from edgefsl_runtime.gallery.transfer import open_archive
from edgefsl_runtime.model.graph.half import convert_to_float
from edgefsl_runtime.model.layout import IMAGES
from edgefsl_runtime.recognizer import Recognizer

_CHECKED_OBJECTS, _CHECKED_SCENES = 16, 16
_CHECKED_ROWS = [0, 2, 10, 13]  # a view, a zoomed copy, a decoy and a turned copy: sure, doubtful and unknown ones
_TOLERANCE = 0.01  # of a confidence
_MOST_DIFFERING = 0.02  # of the pictures. One that lies on a limit of the decision may fall either way.

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class StandaloneReport:
    file: str
    objects: int
    size: int
    """The side of the input, in pixels."""
    precision: str
    megabytes: float
    pictures: int
    agreement: float
    """The percentage of those pictures that got the runtime's label and confidence."""
    engine: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        text = (
            f"Exported {self.objects} objects to {self.file}: {self.precision.upper()}, {self.size} px, "
            f"{self.megabytes:.1f} MB.\nIt gives the runtime's answer for {self.agreement:.0f}% of {self.pictures} "
            "pictures. It names whole pictures one by one, with no finding, tracking or teaching."
        )
        return f"{text}\nThe engine is {self.engine}. It has been built, and not run." if self.engine else text


def export_recognizer(
    gallery: PathLike,
    out: PathLike,
    *,
    precision: str | None = None,
    format: str = "onnx",
    batch: int | None = None,
    photos: PathLike | None = None,
    **options: Any,
) -> StandaloneReport:
    """Write a gallery, its model and its decision as one ONNX file. `options` are `Recognizer`'s, such as `strictness`.

    With a `batch`, the file takes that many float32 (3, size, size) RGB pictures, of 0 to 255.
    """
    path, samples = expand_home(out), None if photos is None else expand_home(photos)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(f"A gallery is exported to one file. Give a name that ends in .onnx in place of {out}.")
    if format not in FORMATS or not (batch is None or (isinstance(batch, int) and batch > 0)):
        raise InputError(f"The format is one of {', '.join(FORMATS)}, and a batch is a whole number of at least 1.")
    if format == "engine":
        find_builder()
    with _open(gallery, precision, samples, options) as recognizer, ExitStack() as files:
        head, manifest = recognizer.head, recognizer.model.manifest
        if (path.parent / "manifest.json").exists() and path.name == "model.onnx":
            raise InputError(f"{out} belongs to a model folder. Choose another file.")
        if not (names := sorted(head.names)):
            raise InputError(f"{gallery} is empty, so there is nothing to export. `edgefsl enroll` teaches an object.")
        graph = assemble(recognizer.model, head, batch=batch)
        described = {"names": names, "data": [head.data.get(name, {}) for name in names], "size": manifest.size}
        metadata = {key: json.dumps(value, ensure_ascii=False) for key, value in described.items()}
        onnx.helper.set_model_props(graph, {**metadata, "model": manifest.name, "licence": manifest.licence or ""})
        pictures = _pictures(recognizer, samples)
        agreement = _compare(graph, recognizer, pictures, batch)
        (written := files.enter_context(replacing(path))).write_bytes(graph.SerializeToString())
        engine = path.with_suffix(".engine") if format == "engine" else None
        if engine:
            spec = _engine_spec(written, manifest.precision, manifest.size, batch)
            files.enter_context(replacing(engine)).write_bytes(build_engine(spec))
        figures = (round(written.stat().st_size / 1e6, 2), len(pictures), round(100 * agreement, 1))
    built = str(engine) if engine else None
    return StandaloneReport(str(path), len(names), manifest.size, manifest.precision, *figures, built)


@contextmanager
def _open(gallery: PathLike, precision: str | None, photos: Path | None, options: dict) -> Iterator[Recognizer]:
    """The gallery with its model at that precision. INT8 is another model, so a copy is embedded again."""
    options = {**options, "device": "cpu"}
    with open_archive(gallery) as source, tempfile.TemporaryDirectory() as scratch:
        model, identity = choose_model(options.get("model"), source.model())
        if precision not in (None, model.manifest.precision):
            source.require_model(identity)
            options["model"] = convert_model(
                model.folder, Path(scratch, "model"), precision=precision, photos=photos
            ).folder
            if precision == "int8":
                with source.snapshot():
                    gallery = shutil.copyfile(expand_home(gallery), Path(scratch, "gallery.db"))
                with Gallery(gallery) as copy:
                    reembed(copy, options["model"], device="cpu")
        with Recognizer(gallery=gallery, **options) as recognizer:
            yield recognizer


def _pictures(recognizer: Recognizer, photos: Path | None) -> np.ndarray:
    """uint8 (N, size, size, 3) BGR: changed copies of some objects' views, and other scenes."""
    size, objects = recognizer.model.manifest.size, recognizer.gallery.objects()
    pictures = sample_images(photos, size)[:_CHECKED_SCENES]
    for each in objects[:: max(1, len(objects) // _CHECKED_OBJECTS)][:_CHECKED_OBJECTS]:
        shot = Shot.from_jpeg(recognizer.gallery.pictures(each.name)[0], size)
        copies = expand(shot.picture, shot.plain, seed=0)
        pictures += [copies[row] for row in _CHECKED_ROWS]
    return np.stack(pictures)


def _compare(graph: onnx.ModelProto, recognizer: Recognizer, pictures: np.ndarray, batch: int | None) -> float:
    """The share of `pictures` for which the graph answers as the runtime does. Raises if that is too low."""
    exact = onnx.ModelProto.FromString(graph.SerializeToString())
    convert_to_float(exact)  # as the runtime does on a CPU; the conversion to FP16 has had a check of its own
    session, step, names = cpu_session(exact), batch or 2, recognizer.labels
    inputs = pictures[..., ::-1].transpose(0, 3, 1, 2).astype(np.float32) if batch else pictures
    batches = (inputs.take(range(at, at + step), axis=0, mode="wrap") for at in range(0, len(inputs), step))
    labels, confidences = map(
        np.concatenate, zip(*(session.run(OUTPUTS[:2], {IMAGES: each}) for each in batches), strict=True)
    )
    same = [
        expected.label == (None if label < 0 else names[label]) and abs(expected.confidence - confidence) < _TOLERANCE
        for expected, label, confidence in zip(recognizer.predict_batch(pictures), labels, confidences, strict=False)
    ]
    if same.count(False) > max(1, _MOST_DIFFERING * len(same)):
        raise ModelError(
            f"The file differs from the runtime on {same.count(False)} of {len(same)} pictures. Nothing was written."
        )
    return float(np.mean(same))


def _engine_spec(file: Path, precision: str, size: int, batch: int | None) -> EngineSpec:
    network = Network(file, TensorSpec(IMAGES, (size, size, 3), np.uint8), (), precision)
    spec = EngineSpec.of(network, half=precision == "fp16")
    return replace(spec, profile={IMAGES: ((batch, 3, size, size),) * 3}) if batch else spec
