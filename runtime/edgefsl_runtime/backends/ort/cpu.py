"""The CPU backend, on onnxruntime."""

import contextlib
import hashlib
import os
import threading
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from edgefsl_runtime.backends.contract import Backend, Network, Residents
from edgefsl_runtime.backends.ort.session import cpu_session, first_line
from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.common.cache import cache_folder
from edgefsl_runtime.common.memory import release_freed_memory
from edgefsl_runtime.common.parallel import core_count
from edgefsl_runtime.errors import EdgeFSLError, ModelError

_MOST_THREADS_PER_ITEM = 8
_GRAPHS_KEPT = 8


class CpuBackend(Backend):
    """Always runs one item at a time: a batch is no faster on a CPU, and it overflows the cache.

    A lone item is spread over the cores, for the least delay. Many items take a core each, which wastes none.
    """

    device = "cpu"
    takes_residents = True

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self._cores = core_count()
        self.batch_size = 4 * self._cores
        self._sessions: dict[int, Any] = {}
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(self._cores, thread_name_prefix="edgefsl-cpu")

    def close(self) -> None:
        self._pool.shutdown()
        self._sessions.clear()

    def run(self, items: Sequence[np.ndarray], outputs: Sequence[str], residents: Residents) -> list[np.ndarray]:
        one_core_each = len(items) >= self._cores > 1
        session = self._session(1 if one_core_each else min(self._cores, _MOST_THREADS_PER_ITEM))

        def run_one(item: np.ndarray) -> list[np.ndarray]:
            try:
                return session.run(outputs, {self.network.input.name: item[None], **residents})
            except Exception as error:  # onnxruntime's errors have no common base
                raise ModelError(f"{self.network.file} does not run: {first_line(error)}.") from error

        if len(items) == 1:
            return run_one(items[0])
        rows = self._pool.map(run_one, items) if one_core_each else map(run_one, items)
        return [np.concatenate(output) for output in zip(*rows, strict=True)]

    def _session(self, threads: int) -> Any:
        with self._lock:
            if threads not in self._sessions:
                try:
                    self._sessions[threads] = _load(self.network, threads)
                except (EdgeFSLError, ImportError):
                    raise
                except Exception as error:  # nor have onnx's
                    raise ModelError(f"Cannot load {self.network.file}: {first_line(error)}.") from error
                release_freed_memory()
            return self._sessions[threads]


def _load(network: Network, threads: int) -> Any:
    """A session, from the cache of graphs if possible. Importing `onnx` is half of a start.

    Another process may clear out any entry at any moment, so nothing here counts on one staying.
    """

    def build() -> bytes:
        return network.graph(half=False).SerializeToString()

    def name_of(graph: bytes) -> str:
        return f"{key}-{zlib.crc32(graph):08x}.onnx"

    def from_cache() -> Any:
        with contextlib.suppress(Exception):  # a fault that is not the cache's shows again without it
            for entry in folder.glob(f"{key}-*"):
                if entry.name == name_of(entry.read_bytes()):
                    with contextlib.suppress(OSError):
                        os.utime(entry)  # now the last to be cleared out; `touch` would bring back a lost one, empty
                    return cpu_session(entry, threads=threads, batch=1)
        return None

    key = hashlib.sha256(repr((network.sha256, network.precision, network.recipe)).encode()).hexdigest()[:32]
    folder = cache_folder() / "graphs"
    if session := from_cache():
        return session
    graph = build()
    with contextlib.suppress(OSError):
        with replacing(folder / name_of(graph)) as new:
            new.write_bytes(graph)
        graph = b""  # a session would keep these bytes beside its own copy
        for old in sorted(folder.glob("*.onnx"), key=lambda path: path.stat().st_mtime)[:-_GRAPHS_KEPT]:
            old.unlink(missing_ok=True)
    return from_cache() or cpu_session(graph or build(), threads=threads, batch=1)
