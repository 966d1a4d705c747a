"""Checking an exported folder against the network that it came from."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from edgefsl_export.precision.halving import embed_rounded
from edgefsl_export.probing import cosines
from edgefsl_runtime.backends.ort.session import cpu_session, first_line
from edgefsl_runtime.common.stopwatch import race
from edgefsl_runtime.common.vectors import unit
from edgefsl_runtime.embedding.loading import open_embedder
from edgefsl_runtime.errors import DeviceError, ModelError
from edgefsl_runtime.model.folder import GRAPH_FILE, Model
from edgefsl_runtime.model.layout import EMBEDDINGS, IMAGES
from edgefsl_runtime.model.reference import reference_images

Embed = Callable[[Sequence[np.ndarray]], np.ndarray]
"""From uint8 (size, size, 3) BGR images to float32 (N, D) unit rows."""

FLOORS = {
    "fp32": {"lowest cosine": 0.999},
    "fp16": {"lowest cosine": 0.999},
    "int8": {"mean cosine": 0.98, "lowest cosine": 0.9, "agreement of decisions": 0.75},
}
_BATCHES = (1, 2, 7)
_TIE = 0.01


@dataclass(frozen=True)
class Original:
    """The network that an export has to agree with."""

    name: str
    embed: Embed


@dataclass(frozen=True)
class ParityReport:
    folder: Path
    precision: str
    original: str
    """What the export was compared with."""
    images: int
    photos: bool
    """Whether those were the user's photos, rather than rendered scenes."""
    lowest_cosine: float
    """Between the original network's embedding of an image and the exported one's."""
    mean_cosine: float
    agreement: float
    """The share of images for which both find the same nearest image."""
    megabytes: float
    milliseconds: float
    """For one image on this CPU."""
    original_milliseconds: float
    fp32_milliseconds: float | None = None
    """For INT8: the same for an FP32 export."""
    layers: int | None = None
    float_layers: int | None = None
    """For INT8: how many of the `layers` were too sensitive."""
    engine: str | None = None
    """The TensorRT that built the folder's engine."""
    engine_verified_on: str | None = None

    def to_dict(self) -> dict[str, object]:
        return {**asdict(self), "folder": str(self.folder)}

    def __str__(self) -> str:
        speed = f"{self.milliseconds:.2f} ms an image on this CPU; {self.original}: {self.original_milliseconds:.2f} ms"
        lines = [
            f"Exported to {self.folder} in {self.precision.upper()}, and checked against {self.original}.",
            f"  pictures   {self.images} {'photos' if self.photos else 'rendered scenes (--photos gives your own)'}, "
            "in batches of 1, 2 and 7",
            f"  cosine     lowest {self.lowest_cosine:.6f}, mean {self.mean_cosine:.6f}",
            f"  decisions  {self.agreement:.1%} agree",
            f"  size       {self.megabytes:.2f} MB",
            f"  speed      {speed}",
        ]
        if self.fp32_milliseconds is not None:
            gain = self.fp32_milliseconds / self.milliseconds
            verdict = "" if gain > 1.05 else ", so FP32 is the better choice on this CPU"
            lines.append(f"  int8       {gain:.2f}× the speed of FP32 ({self.fp32_milliseconds:.2f} ms){verdict}")
            lines.append(f"             {self.float_layers} of {self.layers} layers stay in float")
        if self.engine:
            state = f"verified on {self.engine_verified_on}" if self.engine_verified_on else _UNVERIFIED
            lines.append(f"  engine     {self.engine}, {state}")
        return "\n".join(lines)


_UNVERIFIED = "unverified until a GPU runs it. There: `edgefsl models trust DIR`, then `edgefsl doctor --model DIR`"


def check_parity(
    folder: Path,
    original: Original,
    images: Sequence[np.ndarray],
    expected: np.ndarray,
    *,
    photos: bool,
    fp32: Model | None = None,
) -> ParityReport:
    """Raise unless the folder, loaded as a device would load it, gives the `expected` (N, D) embeddings."""
    model = Model.load(folder)
    precision = model.manifest.precision
    with ExitStack() as opened:
        try:
            embedder = opened.enter_context(open_embedder(model, "cpu"))
            singly = embedder.embed(images)
        except DeviceError:
            raise _disagreement(original, precision, "it fails on the reference pictures") from None
        except ModelError as error:
            raise ModelError(f"onnxruntime cannot run the export: {str(error).partition(': ')[2]}") from None
        embeddings = embed_rounded(model.read_graph(), images) if precision == "fp16" else singly
        found = cosines(embeddings, expected)
        figures = {
            "lowest cosine": float(found.min()),
            "mean cosine": float(found.mean()),
            "agreement of decisions": _same_decisions(embeddings, expected),
        }
        for name, floor in FLOORS[precision].items():
            if figures[name] < floor:
                raise _disagreement(original, precision, f"the {name} is {figures[name]:.4f}, under {floor}")
        _check_batches(model, images, singly)
        embedders = [embedder.embed, original.embed]
        embedders += [opened.enter_context(open_embedder(fp32, "cpu")).embed] if fp32 else []
        times = _milliseconds(embedders, reference_images(model.manifest.size)[0])
    megabytes = round((folder / GRAPH_FILE).stat().st_size / 1e6, 3)
    lowest, mean, agreement = figures.values()
    return ParityReport(
        folder,
        precision,
        original.name,
        len(images),
        photos,
        lowest,
        mean,
        agreement,
        megabytes,
        milliseconds=times[0],
        original_milliseconds=times[1],
        fp32_milliseconds=times[2] if fp32 else None,
    )


def _disagreement(original: Original, precision: str, how: str) -> ModelError:
    remedy = {"fp32": "Is the network free of randomness and of branches on its input?"}
    return ModelError(
        f"The {precision.upper()} export does not agree with {original.name}: {how}. Nothing was written. "
        + remedy.get(precision, "Use a higher --precision.")
    )


def _check_batches(model: Model, images: Sequence[np.ndarray], singly: np.ndarray) -> None:
    """The stored graph, with its batch size left free as a GPU has it, must give what single images gave."""
    session = None
    for size in _BATCHES:
        chosen = np.arange(size) % len(images)
        try:
            session = session or cpu_session(model.read_graph())
            batched = session.run([EMBEDDINGS], {IMAGES: np.stack([images[index] for index in chosen.tolist()])})[0]
        except Exception as error:  # onnxruntime's errors have no common base
            raise ModelError(
                f"The export does not run on a batch of {size}: {first_line(error)}. Leave the batch size free."
            ) from None
        least = 0.97 if model.manifest.precision == "int8" else 0.995  # other kernels round differently
        if batched.shape != singly[chosen].shape or cosines(batched, singly[chosen]).min() < least:
            raise ModelError(f"In a batch of {size} the export gives other vectors than alone. Nothing was written.")


def _same_decisions(embeddings: np.ndarray, expected: np.ndarray) -> float:
    """Each image is matched with the nearest other one, by the centred cosine. A tie may fall either way."""

    def similarities(rows: np.ndarray) -> np.ndarray:
        centred = unit(rows - rows.mean(axis=0))
        return centred @ centred.T - 4 * np.eye(len(rows))

    if not np.isfinite(embeddings).all():
        return 0.0
    original, chosen = similarities(expected), similarities(embeddings).argmax(axis=1)
    return float(np.mean(original[np.arange(len(chosen)), chosen] >= original.max(axis=1) - _TIE))


def _milliseconds(embedders: Sequence[Embed], image: np.ndarray) -> list[float]:
    contenders = {number: partial(embed, [image]) for number, embed in enumerate(embedders)}
    return [round(each, 3) for each in race(contenders, rounds=3, seconds=0.05, rest=0.01).values()]
