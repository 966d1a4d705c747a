"""A model's graph as the CPU runs it, kept in the cache. Merely importing `onnx` takes half of a cold start."""

import contextlib
import hashlib
import platform
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from edgefsl_runtime.backends.ort.trial import require_tame
from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.common.cache import cache_folder
from edgefsl_runtime.model.folder import GRAPH_FILE, Model, read_file

if TYPE_CHECKING:
    import onnx

_KEPT = 8
_AVX512F = 13  # OpenCV's number for it
_PACKAGE = Path(__file__).parents[2]
_BUILDERS = (
    "backends/ort/cpu_graphs.py",
    "backends/scoring_graph.py",
    "backends/scoring_layout.py",
    "model/layout.py",
    "backends/ort/cpu_tuning.py",
    "model/graph/editing.py",
    "model/graph/half.py",
)


def cpu_graph(model: Model, *, top: int) -> Path | bytes:
    """The scoring graph's file, keyed by content and checked; or the graph itself, if the cache cannot be written."""
    key = hashlib.sha256(read_file(model.folder, GRAPH_FILE))
    key.update(repr((model.manifest, top, _floats_in_a_vector())).encode())
    for builder in _BUILDERS:
        key.update((_PACKAGE / builder).read_bytes())
    folder = cache_folder() / "graphs"
    for entry in folder.glob(f"{key.hexdigest()[:32]}-*"):
        with contextlib.suppress(OSError):
            if entry.name.endswith(_checksum(entry.read_bytes())):
                with contextlib.suppress(OSError):
                    entry.touch()  # now the last to be cleared out
                return entry
    require_tame(model)
    graph = build_cpu_graph(model, top=top).SerializeToString()
    with contextlib.suppress(OSError):
        entry = folder / f"{key.hexdigest()[:32]}-{_checksum(graph)}"
        with replacing(entry) as new:
            new.write_bytes(graph)
        for old in sorted(folder.glob("*.onnx"), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
            old.unlink()
        return entry
    return graph


def build_cpu_graph(model: Model, *, top: int) -> "onnx.ModelProto":
    from edgefsl_runtime.backends.ort.cpu_tuning import tune_for_cpu
    from edgefsl_runtime.backends.scoring_graph import scoring_graph

    graph = scoring_graph(model, top=top, half=False)
    if model.manifest.precision != "int8":
        tune_for_cpu(graph, block=_floats_in_a_vector())
    return graph


def _checksum(graph: bytes) -> str:
    return f"{zlib.crc32(graph):08x}.onnx"


def _floats_in_a_vector() -> int:
    if platform.machine() not in ("x86_64", "AMD64"):
        return 1
    return 16 if cv2.checkHardwareSupport(_AVX512F) else 8
