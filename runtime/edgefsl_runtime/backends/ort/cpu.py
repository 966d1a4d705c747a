"""The CPU backend, on onnxruntime."""

import functools
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from edgefsl_runtime.backends.ort.cpu_graphs import cpu_graph
from edgefsl_runtime.backends.ort.session import first_line, import_onnxruntime, session_options
from edgefsl_runtime.backends.scoring_layout import head_inputs
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.common.memory import release_freed_memory
from edgefsl_runtime.common.parallel import core_count
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.errors import EdgeFSLError, ModelError
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.layout import BATCH, IMAGES

_MOST_THREADS_PER_IMAGE = 8


class CpuBackend(Embedder):
    """Always runs one image at a time: a batch is no faster on a CPU, and it overflows the cache.

    A lone image is spread over the cores, for the least delay. Many images take a core each, which wastes none.
    """

    device = "cpu"

    def __init__(self, model: Model, *, top: int) -> None:
        super().__init__(model, top=top)
        self._cores = core_count()
        self.batch_size = 4 * self._cores
        self._sessions: dict[int, Any] = {}
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(self._cores, thread_name_prefix="edgefsl-cpu")
        self._head_inputs = functools.lru_cache(2)(functools.partial(head_inputs, top=self.top, doubling=False))

    def close(self) -> None:
        self._pool.shutdown()
        self._sessions.clear()

    def _run(self, images: Sequence[np.ndarray], head: Head, outputs: Sequence[str]) -> list[np.ndarray]:
        one_core_each = len(images) >= self._cores > 1
        session = self._session(1 if one_core_each else min(self._cores, _MOST_THREADS_PER_IMAGE))
        inputs = self._head_inputs(head)

        def run(image: np.ndarray) -> list[np.ndarray]:
            try:
                return session.run(outputs, {IMAGES: image[None], **inputs})
            except Exception as error:  # onnxruntime's errors have no common base
                raise ModelError(f"The model in {self.model.folder} does not run: {first_line(error)}.") from error

        if len(images) == 1:
            return run(images[0])
        rows = self._pool.map(run, images) if one_core_each else map(run, images)
        return [np.concatenate(output) for output in zip(*rows, strict=True)]

    def _session(self, threads: int) -> Any:
        with self._lock:
            if threads not in self._sessions:
                options = session_options(threads=threads)
                options.add_free_dimension_override_by_name(BATCH, 1)
                try:
                    graph = cpu_graph(self.model, top=self.top)
                    session = import_onnxruntime().InferenceSession(graph, options, providers=["CPUExecutionProvider"])
                except (EdgeFSLError, ImportError):
                    raise
                except Exception as error:  # nor have onnx's
                    raise ModelError(f"Cannot load the model in {self.model.folder}: {first_line(error)}.") from error
                self._sessions[threads] = session
                release_freed_memory()
            return self._sessions[threads]
