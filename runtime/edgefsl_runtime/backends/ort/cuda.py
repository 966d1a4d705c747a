"""The CUDA backend, on onnxruntime-gpu: FP16, fused kernels, I/O binding and CUDA graphs."""

import contextlib
import io
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from edgefsl_runtime.backends import gpus
from edgefsl_runtime.backends.contract import Attempts, Network
from edgefsl_runtime.backends.fixed_shapes import FixedShapeBackend, Outcome, Step, precisions
from edgefsl_runtime.backends.ort.session import import_onnxruntime, session_options
from edgefsl_runtime.common.repairs import explain_missing_cuda_provider, find_cudnn_clash, install_extra, pip
from edgefsl_runtime.errors import DeviceError


class CudaBackend(FixedShapeBackend):
    """Each CUDA graph has a session to itself.

    A graph goes on reading host buffers that its session has released, so a second capture there could corrupt it.
    It is also tied to one thread. The thread that opened the backend has its own graphs, which spares each frame
    two hand-overs between threads, and a worker thread runs for all the others.
    """

    # The tests change these two, and so run everything else here on a machine with no GPU.
    provider = "CUDAExecutionProvider"
    memory = "cuda"
    remedy = "Check the GPU's free memory with `nvidia-smi`, or use --device cpu."
    most_slots = 3

    def __init__(
        self, network: Network, *, index: int = 0, half: bool = True, graphs: bool = True, fuse: bool = True
    ) -> None:
        super().__init__(network, half=half, index=index)
        self.device = f"cuda:{index}"
        self._onnxruntime = import_onnxruntime()
        self._settings = {
            "device_id": index,
            "enable_cuda_graph": int(graphs),
            "cudnn_conv_algo_search": "HEURISTIC",  # an exhaustive search would stall a stream at each new batch size
            "enable_skip_layer_norm_strict_mode": 1,  # older releases would sum its squares in FP16
            "use_tf32": 0,  # scores keep FP32's digits; the backbone is FP16 anyway
        }
        self._spare: Any = None
        # Copies wait on the calling thread's current GPU, which only the worker can be trusted to keep at another.
        self._opener = threading.current_thread() if index == 0 else None
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="edgefsl-gpu")
        self._start(lambda: self._load(fuse))

    @classmethod
    def attempts(cls, network: Network, index: int) -> Attempts:
        for precision, half in precisions(network):
            start = partial(cls, network, index=index, half=half)
            yield precision, start
            yield f"{precision} without fused kernels", partial(start, fuse=False)
            yield f"{precision} without CUDA graphs", partial(start, fuse=False, graphs=False)

    def _load(self, fuse: bool) -> None:
        from edgefsl_runtime.backends.ort.fusion import fuse_transformer, spell_out_broadcasts  # `onnx` is slow to load
        from edgefsl_runtime.model.graph.int8 import float_biases

        if self.provider not in self._onnxruntime.get_available_providers():
            raise DeviceError(explain_missing_cuda_provider())
        graph = self.network.graph(half=self._half)
        if self.precision == "int8":
            float_biases(graph)
        elif fuse:
            spell_out_broadcasts(graph)
            fuse_transformer(graph)
        self._graph = graph.SerializeToString()
        with contextlib.redirect_stdout(io.StringIO()):  # onnxruntime prints its complaints where --json writes
            if self.memory == "cuda" and hasattr(self._onnxruntime, "preload_dlls"):
                self._onnxruntime.preload_dlls()  # finds the CUDA libraries that pip installed
            self._spare = self._new_session(1)  # the check will take it

    def _mismatch(self) -> str | None:
        cuda = str(getattr(self._onnxruntime, "cuda_version", "")).partition(".")[0]
        older = pip('install "onnxruntime-gpu[cuda,cudnn]<1.24"')
        return gpus.find_mismatch("onnxruntime", int(cuda), self._index, older=older) if cuda.isdigit() else None

    def _new_session(self, batch: int) -> Any:
        options = session_options(threads=1, batch=batch)
        options.add_session_config_entry("session.disable_quant_qdq", "1")  # those rewrites are for the CPU's kernels
        providers = [(self.provider, self._settings)]
        session = self._onnxruntime.InferenceSession(self._graph, options, providers=providers, enable_fallback=0)
        # When the provider's libraries do not load, onnxruntime carries on with the CPU and raises nothing.
        if session.get_providers()[0] != self.provider:
            repair = find_cudnn_clash() or install_extra("cuda")
            raise DeviceError(f"onnxruntime's CUDA provider does not load. {repair}")
        session.disable_fallback()
        return session

    def _dispatch(self, work: Callable[[], Outcome]) -> Outcome:
        return work() if threading.current_thread() is self._opener else self._worker.submit(work).result()

    def _release(self) -> None:
        self._worker.shutdown()
        self._spare = None

    def _allocate(self, array: np.ndarray) -> Any:
        return self._onnxruntime.OrtValue.ortvalue_from_numpy(array.copy(), self.memory, self._index)

    def _overwrite(self, buffer: Any, array: np.ndarray) -> None:
        buffer.update_inplace(array)

    def _record(self, batch: int, residents: dict[str, Any]) -> Step:
        taken, given = self.network.input, self.network.outputs
        staging: np.ndarray = np.zeros((batch, *taken.shape), taken.dtype)
        inputs = {taken.name: self._allocate(staging), **residents}
        results = {each.name: self._allocate(np.zeros((batch, *each.shape), each.dtype)) for each in given}
        sessions: dict[threading.Thread, tuple[Any, Any]] = {}

        def step(items: Sequence[np.ndarray], outputs: Sequence[str]) -> list[np.ndarray]:
            if (thread := threading.current_thread()) not in sessions:
                spare, self._spare = self._spare, None
                session = spare if spare and batch == 1 else self._new_session(batch)
                sessions[thread] = session, _bind(session, inputs, results)
            session, binding = sessions[thread]
            for slot, item in zip(staging, items, strict=False):
                slot[...] = item
            self._overwrite(inputs[taken.name], staging)
            session.run_with_iobinding(binding)  # the first run captures the graph
            return [results[name].numpy() for name in outputs]

        return step


def _bind(session: Any, inputs: dict[str, Any], outputs: dict[str, Any]) -> Any:
    binding = session.io_binding()
    for name, buffer in inputs.items():
        binding.bind_ortvalue_input(name, buffer)
    for name, buffer in outputs.items():
        binding.bind_ortvalue_output(name, buffer)
    return binding
