"""The model folder: `model.onnx`, `manifest.json`, `arrays.safetensors`, and perhaps a TensorRT engine.

A cascade's folder is that of its small network, with the large network's own folder inside it.
"""

import hashlib
import os
import stat
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy

from edgefsl_runtime.common.cache import trust
from edgefsl_runtime.errors import EdgeFSLError, ModelError
from edgefsl_runtime.model.attention import Generator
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
LARGE_FOLDER = "large"

_LARGEST_FILE = 2**31  # protobuf's limit
_LARGEST_JSON = 2**24
_LARGEST_VALUE = 1e4  # the arrays hold unit vectors and weights; squares of these stay far from overflow
_MOST_SAMPLES = 4096
_REMEDY = "Export or pull the model again."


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
    large: "Model | None" = None
    """A cascade's second stage."""

    def __post_init__(self) -> None:
        width = self.manifest.dimension
        if self.reference.shape != (REFERENCE_COUNT, width) or self.background.shape[1:] != (width,):
            raise ModelError("Its arrays do not have the manifest's dimension.")
        if self.base and (self.base.weights.shape[1] != width or self.base.held_out_labels.ndim != 1):
            raise ModelError("Its base classes do not have the manifest's dimension.")
        samples = [self.background, *([self.base.residuals, self.base.held_out] if self.base else [])]
        if not len(self.background) or max(map(len, samples)) > _MOST_SAMPLES:
            raise ModelError(f"It must have from 1 to {_MOST_SAMPLES} sample embeddings of each kind.")
        if self.generator and self.base and self.generator.keys.shape != self.base.weights.shape:
            raise ModelError("Its generator belongs to other base classes.")
        if width > 4096:  # enrolling holds about four float32 (D, D) matrices
            import psutil

            if 16 * width**2 > psutil.virtual_memory().total:
                raise ModelError(f"Embeddings of {width} values need more memory than this machine has.")
        if (self.generator and not self.base) or (
            self.manifest.preferred_weights == "attention" and not self.generator
        ):
            raise ModelError("Attention needs both a generator and base classes.")
        if self.large and (self.base or self.large.base or self.large.manifest.size != self.manifest.size):
            raise ModelError("The networks of a cascade must take pictures of one size, and have no base classes.")

    @classmethod
    def load(cls, folder: Path, *, is_stage: bool = False) -> "Model":
        described, stored = read_file(folder, MANIFEST_FILE), read_file(folder, ARRAYS_FILE)
        try:
            manifest, arrays = Manifest.from_json(described), _parse_arrays(stored)
            if manifest.cascade and (is_stage or (folder / LARGE_FOLDER).is_symlink()):
                raise ModelError(f"A cascade has one large network, in an ordinary folder named {LARGE_FOLDER}.")
            base, generator = _group(arrays, "base."), _group(arrays, "generator.")
            return cls(
                folder,
                manifest,
                arrays["reference"],
                arrays["background"],
                BaseClasses(manifest.base_classes, **base) if base or manifest.base_classes else None,
                Generator(**generator) if generator else None,
                cls.load(folder / LARGE_FOLDER, is_stage=True) if manifest.cascade else None,
            )
        except EdgeFSLError as error:
            reason = str(error)
        except (ValueError, TypeError, KeyError, safetensors.SafetensorError):
            reason = f"Its {ARRAYS_FILE} is damaged. {_REMEDY}"
        raise ModelError(f"Cannot load the model in {folder}. {reason}")

    def read_graph(self) -> "onnx.ModelProto":
        """The graph, if it is the embedder that the manifest describes."""
        import onnx

        graph = read_graph(path := self.folder / GRAPH_FILE)
        inputs = {
            value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim] for value in graph.graph.input
        }
        ends = [(value.name, value.type.tensor_type.elem_type) for value in (*graph.graph.input, *graph.graph.output)]
        is_embedder = ends == [(IMAGES, onnx.TensorProto.UINT8), (EMBEDDINGS, onnx.TensorProto.FLOAT)]
        if not is_embedder or inputs != {IMAGES: [0, self.manifest.size, self.manifest.size, 3]}:
            raise ModelError(f"{path} does not take the images that its manifest describes. Export the model again.")
        return graph

    def save(self, graph: "onnx.ModelProto") -> None:
        """Write the folder, which must not exist yet. A large network has a `save` of its own."""
        arrays = {"reference": self.reference, "background": self.background.astype(np.float16)}
        for prefix, part in (("base.", self.base), ("generator.", self.generator)):
            fields = asdict(part) if part else {}
            arrays |= {prefix + key: value for key, value in fields.items() if key != "names"}
        self.folder.mkdir()
        (self.folder / GRAPH_FILE).write_bytes(content := graph.SerializeToString())
        trust("graph", hashlib.sha256(content).hexdigest())
        (self.folder / MANIFEST_FILE).write_text(self.manifest.to_json(), encoding="utf-8")
        contiguous = {key: np.array(array, order="C") for key, array in arrays.items()}
        (self.folder / ARRAYS_FILE).write_bytes(safetensors.numpy.save(contiguous))


def join_stages(folder: Path) -> None:
    """Make a cascade of the model in `folder` and the one in its `LARGE_FOLDER`."""
    manifest = replace(Manifest.from_json(read_file(folder, MANIFEST_FILE)), cascade=True)
    (folder / MANIFEST_FILE).write_text(manifest.to_json(), encoding="utf-8")


def read_graph(path: Path) -> "onnx.ModelProto":
    """An ONNX file that is whole in itself."""
    import onnx  # slow to load, and a cached graph does not need it
    from google.protobuf.message import DecodeError

    from edgefsl_runtime.model.graph.editing import all_tensors

    try:
        graph = onnx.load_model_from_string(read_file(path.parent, path.name))
    except DecodeError:
        graph = onnx.ModelProto()
    if not graph.graph.node:
        raise ModelError(f"{path} is damaged. {_REMEDY}")
    if any(tensor.external_data or tensor.data_location for tensor in all_tensors(graph)):
        raise ModelError(f"{path} refers to other files, which a model folder may not do.")
    return graph


def read_file(folder: Path, name: str) -> bytes:
    """The bytes of an ordinary file that lies in `folder`. A FIFO or a device is never opened."""
    path, most = folder / name, _LARGEST_JSON if name.endswith(".json") else _LARGEST_FILE
    try:
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
            reason = "it is a link that leads out of the folder. Put a copy of the file in its place"
        elif not stat.S_ISREG((status := path.stat()).st_mode):
            reason = "it is not an ordinary file"
        elif status.st_size > most:
            reason = f"it is larger than the limit of {most >> 20} MiB"
        else:
            return path.read_bytes()
    except FileNotFoundError:
        raise ModelError(f"{folder} is not a model folder: it has no {name}. `edgefsl export` makes one.") from None
    except OSError as error:
        reason = error.strerror or str(error)
    raise ModelError(f"Cannot read {path}: {reason}.")


def check_replaceable(folder: Path) -> None:
    """Refuse to put a model at `folder` if that would delete anything but another model."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise ModelError(f"{folder} is a file, and a model is a folder. Choose another path.")
    if os.path.ismount(folder):
        raise ModelError(f"{folder} is a mount point, which cannot be replaced whole. Choose a folder inside it.")
    names = {path.name for path in folder.iterdir()}
    if MANIFEST_FILE in names and (folder / LARGE_FOLDER / MANIFEST_FILE).is_file():
        check_replaceable(folder / LARGE_FOLDER)
        names.remove(LARGE_FOLDER)
    own = {GRAPH_FILE, MANIFEST_FILE, ARRAYS_FILE}
    if names and names - {ENGINE_FILE, ENGINE_LABEL_FILE} != own:
        others = names - own - {ENGINE_FILE, ENGINE_LABEL_FILE}
        raise ModelError(f"{folder} already holds other files ({min(others or names)}). Choose an empty folder.")


def _parse_arrays(stored: bytes) -> dict[str, np.ndarray]:
    arrays = safetensors.numpy.load(stored)
    for key, array in arrays.items():
        if key != "base.held_out_labels":
            if array.dtype.kind != "f" or not (np.abs(array) <= _LARGEST_VALUE).all():
                raise ValueError(key)
            arrays[key] = array.astype(np.float32)
    return arrays


def _group(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
