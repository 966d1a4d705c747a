"""The model folder: `model.onnx`, `manifest.json`, `arrays.safetensors`, and perhaps a TensorRT engine."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import platformdirs
import safetensors.numpy

from edgefsl_runtime.enrollment.attention import Generator
from edgefsl_runtime.errors import EdgeFSLError, ModelError
from edgefsl_runtime.model.base_classes import BaseClasses
from edgefsl_runtime.model.layout import EMBEDDINGS, IMAGES
from edgefsl_runtime.model.manifest import Manifest
from edgefsl_runtime.model.reference import REFERENCE_COUNT

if TYPE_CHECKING:
    import onnx

GRAPH_FILE = "model.onnx"
MANIFEST_FILE = "manifest.json"
ARRAYS_FILE = "arrays.safetensors"
ENGINE_FILE = "model.engine"
ENGINE_LABEL_FILE = "model.engine.json"


@dataclass(frozen=True)
class Model:
    """A model folder, with everything but its graph in memory."""

    folder: Path
    manifest: Manifest
    reference: np.ndarray
    """float32 (4, D): the embeddings of the reference images."""
    background: np.ndarray
    """float32 (M, D): where everyday scenes lie in the embedding space. Their mean is the mean scene."""
    base: BaseClasses | None = None
    generator: Generator | None = None

    def __post_init__(self) -> None:
        width = self.manifest.dimension
        if self.reference.shape != (REFERENCE_COUNT, width) or self.background.shape[1:] != (width,):
            raise ModelError("Its arrays do not have the manifest's dimension.")
        if not len(self.background) or (self.base and self.base.weights.shape[1] != width):
            raise ModelError("Its arrays do not have the manifest's dimension.")
        if (self.generator and not self.base) or (
            self.manifest.preferred_weights == "attention" and not self.generator
        ):
            raise ModelError("Attention needs both a generator and base classes.")

    @classmethod
    def load(cls, folder: Path) -> "Model":
        try:
            manifest = Manifest.from_json((folder / MANIFEST_FILE).read_bytes())
            stored = safetensors.numpy.load((folder / ARRAYS_FILE).read_bytes())
            arrays = {
                key: array.astype(np.float32) if array.dtype.kind == "f" else array for key, array in stored.items()
            }
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise ValueError("its arrays are not finite")
            base, generator = _group(arrays, "base."), _group(arrays, "generator.")
            return cls(
                folder,
                manifest,
                arrays["reference"],
                arrays["background"],
                BaseClasses(manifest.base_classes, **base) if base or manifest.base_classes else None,
                Generator(**generator) if generator else None,
            )
        except FileNotFoundError as error:
            missing = Path(error.filename).name
            raise ModelError(
                f"{folder} is not a model folder: it has no {missing}. `edgefsl export` makes one."
            ) from None
        except (OSError, ValueError, TypeError, KeyError, safetensors.SafetensorError, EdgeFSLError) as error:
            raise ModelError(f"Cannot load the model in {folder}: {str(error).rstrip('.')}.") from None

    def read_graph(self) -> "onnx.ModelProto":
        import onnx  # slow to load, and a cached graph does not need it
        from google.protobuf.message import DecodeError

        from edgefsl_runtime.model.graph import all_tensors

        path = self.folder / GRAPH_FILE
        try:
            graph = onnx.load_model_from_string(path.read_bytes())
        except (OSError, DecodeError) as error:
            reason = getattr(error, "strerror", None) or "it is damaged"
            raise ModelError(f"Cannot read {path}: {reason}. Export or pull the model again.") from None
        if any(tensor.external_data for tensor in all_tensors(graph)):
            raise ModelError(f"{path} refers to other files, which a model folder may not do.")
        inputs = {
            value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim] for value in graph.graph.input
        }
        ends = [(value.name, value.type.tensor_type.elem_type) for value in (*graph.graph.input, *graph.graph.output)]
        is_embedder = ends == [(IMAGES, onnx.TensorProto.UINT8), (EMBEDDINGS, onnx.TensorProto.FLOAT)]
        if not is_embedder or inputs != {IMAGES: [0, self.manifest.size, self.manifest.size, 3]}:
            raise ModelError(f"{path} does not take the images that its manifest describes. Export the model again.")
        return graph

    def save(self, graph: "onnx.ModelProto") -> None:
        """Write the folder, which must not exist yet."""
        arrays = {"reference": self.reference, "background": self.background.astype(np.float16)}
        for prefix, part in (("base.", self.base), ("generator.", self.generator)):
            fields = asdict(part) if part else {}
            arrays |= {prefix + key: value for key, value in fields.items() if key != "names"}
        self.folder.mkdir()
        (self.folder / GRAPH_FILE).write_bytes(graph.SerializeToString())
        (self.folder / MANIFEST_FILE).write_text(self.manifest.to_json(), encoding="utf-8")
        contiguous = {key: np.array(array, order="C") for key, array in arrays.items()}
        (self.folder / ARRAYS_FILE).write_bytes(safetensors.numpy.save(contiguous))


def cache_folder() -> Path:
    return Path(os.environ.get("EDGEFSL_CACHE") or platformdirs.user_cache_path("edgefsl"))


def check_replaceable(folder: Path) -> None:
    """Refuse to put a model at `folder` if that would delete anything but another model."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise ModelError(f"{folder} is a file, and a model is a folder. Choose another path.")
    names = {path.name for path in folder.iterdir()}
    own = {GRAPH_FILE, MANIFEST_FILE, ARRAYS_FILE}
    if names and names - {ENGINE_FILE, ENGINE_LABEL_FILE} != own:
        others = names - own - {ENGINE_FILE, ENGINE_LABEL_FILE}
        raise ModelError(f"{folder} already holds other files ({min(others or names)}). Choose an empty folder.")


def _group(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
