"""The CUDA backend, on onnxruntime-gpu: uint8 upload, FP16, scoring on the GPU, I/O binding and CUDA graphs."""

import contextlib
import ctypes
import io
import itertools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgefsl_runtime.backends.fixed_shapes import FixedShapeBackend, Step
from edgefsl_runtime.backends.onnx_session import import_onnxruntime, session_options
from edgefsl_runtime.backends.scoring_graph import output_layout
from edgefsl_runtime.errors import DeviceError
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.graph import IMAGES


def count_gpus() -> int:
    """How many GPUs NVIDIA's driver offers. Asking it directly takes no time on a machine that has none."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return count.value if driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 else 0


class CudaBackend(FixedShapeBackend):
    # The tests change these two, and so run everything else here on a machine with no GPU.
    provider = "CUDAExecutionProvider"
    memory = "cuda"

    def __init__(self, model: Model, *, top: int, index: int = 0, half: bool = True, graphs: bool = True) -> None:
        super().__init__(model, top=top, half=half)
        self.device = f"cuda:{index}"
        self._index = index
        self._graph_ids = itertools.count(1)
        self._onnxruntime = import_onnxruntime()
        try:
            self._session = self._on_device_thread(lambda: self._start(graphs))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        super().close()
        self._session = None

    def _start(self, graphs: bool) -> Any:
        if self.provider not in self._onnxruntime.get_available_providers():
            raise DeviceError("This onnxruntime has no CUDA provider. `edgefsl doctor` gives the repair.")
        settings = {
            "device_id": self._index,
            "enable_cuda_graph": int(graphs),
            "cudnn_conv_algo_search": "HEURISTIC",  # an exhaustive search would stall a stream at each new batch size
            "use_tf32": 0,  # scores keep FP32's digits; the backbone is FP16 anyway
        }
        graph = self._scoring_graph().SerializeToString()
        with contextlib.redirect_stdout(io.StringIO()):  # onnxruntime prints its complaints where --json writes
            if hasattr(self._onnxruntime, "preload_dlls"):
                self._onnxruntime.preload_dlls()  # finds the CUDA libraries that pip installed
            session = self._onnxruntime.InferenceSession(
                graph, session_options(threads=1), providers=[(self.provider, settings)], enable_fallback=0
            )
        # When the provider's libraries do not load, onnxruntime carries on with the CPU and raises nothing.
        if session.get_providers()[0] != self.provider:
            raise DeviceError(
                "onnxruntime's CUDA provider does not load. Install the CUDA libraries with the `cuda` extra "
                "(pip install '.[cuda]'), or use --device cpu."
            )
        session.disable_fallback()
        return session

    def _allocate(self, array: np.ndarray) -> Any:
        return self._onnxruntime.OrtValue.ortvalue_from_numpy(array.copy(), self.memory, self._index)

    def _overwrite(self, buffer: Any, array: np.ndarray) -> None:
        buffer.update_inplace(array)

    def _record(self, batch: int, head: dict[str, Any]) -> Step:
        manifest = self.model.manifest
        staging = np.zeros((batch, manifest.size, manifest.size, 3), np.uint8)
        inputs = {IMAGES: self._allocate(staging), **head}
        results = {
            name: self._allocate(np.zeros((batch, width), dtype))
            for name, (width, dtype) in output_layout(manifest.dimension, self.top).items()
        }
        binding = self._session.io_binding()
        for name, buffer in inputs.items():
            binding.bind_ortvalue_input(name, buffer)
        for name, buffer in results.items():
            binding.bind_ortvalue_output(name, buffer)
        options = self._onnxruntime.RunOptions()
        options.add_run_config_entry("gpu_graph_id", str(next(self._graph_ids)))  # the first run captures the graph

        def step(images: Sequence[np.ndarray], outputs: Sequence[str]) -> list[np.ndarray]:
            np.stack(images, out=staging[: len(images)])
            self._overwrite(inputs[IMAGES], staging)
            self._session.run_with_iobinding(binding, options)
            return [results[name].numpy() for name in outputs]

        return step
