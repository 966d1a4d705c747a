"""Checking an exported folder against the network that it came from."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from edgefsl_runtime.backends.contract import LEAST_AGREEMENT
from edgefsl_runtime.backends.onnx_session import first_line, import_onnxruntime
from edgefsl_runtime.backends.select import open_backend
from edgefsl_runtime.errors import DeviceError, ModelError
from edgefsl_runtime.model.folder import GRAPH_FILE, Model
from edgefsl_runtime.model.graph import EMBEDDINGS, IMAGES
from edgefsl_runtime.model.reference import agreement

_UNTRACED_BATCH = 7


@dataclass(frozen=True)
class ParityReport:
    folder: Path
    images: int
    lowest_cosine: float
    """Between the original network's embedding of an image and the exported one's."""

    def to_dict(self) -> dict[str, object]:
        return {**asdict(self), "folder": str(self.folder)}

    def __str__(self) -> str:
        return f"Exported to {self.folder}. Lowest cosine on {self.images} images: {self.lowest_cosine:.6f}"


def check_parity(folder: Path, images: Sequence[np.ndarray], expected: np.ndarray) -> ParityReport:
    """Raise unless the folder, loaded as a device would load it, gives the `expected` (N, D) embeddings."""
    model = Model.load(folder)
    try:
        with open_backend(model, "cpu") as backend:
            singly = backend.embed(images)
    except DeviceError:
        raise ModelError("The export does not agree with the original network, so nothing was written.") from None
    try:
        session = import_onnxruntime().InferenceSession(folder / GRAPH_FILE, providers=["CPUExecutionProvider"])
        chosen = [index % len(images) for index in range(_UNTRACED_BATCH)]
        batched = session.run([EMBEDDINGS], {IMAGES: np.stack([images[index] for index in chosen])})[0]
    except Exception as error:  # onnxruntime's errors have no common base
        raise ModelError(f"The export does not run on a batch of {_UNTRACED_BATCH}: {first_line(error)}.") from None
    lowest = min(agreement(singly, expected), agreement(batched, expected[chosen]))
    if lowest < LEAST_AGREEMENT[model.manifest.precision]:
        raise ModelError(
            f"The export does not agree with the original network (cosine {lowest:.4f}), so nothing was written."
        )
    return ParityReport(folder, len(images), lowest)
