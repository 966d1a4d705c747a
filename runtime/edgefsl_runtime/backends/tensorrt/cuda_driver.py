"""The few calls into NVIDIA's driver that running a TensorRT engine takes, through cuda-bindings."""

import ctypes
import importlib
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgefsl_runtime.common.repairs import install_extra
from edgefsl_runtime.errors import DeviceError


@dataclass(frozen=True)
class Buffer:
    """An array in the GPU's memory."""

    address: int
    shape: tuple[int, ...]


class Gpu:
    """One GPU and a stream on it. Use it within `current`. What it hands out is valid until it is closed."""

    def __init__(self, index: int) -> None:
        try:
            self._driver: Any = importlib.import_module("cuda.bindings.driver")
        except ImportError:
            raise DeviceError(f"TensorRT needs cuda-bindings. {install_extra('tensorrt')}") from None
        self._call("cuInit", 0)
        device = self._call("cuDeviceGet", index)
        self.name: str = self._call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        with ExitStack() as resources:
            self._context = self._call("cuDevicePrimaryCtxRetain", device)  # the context that TensorRT uses too
            resources.callback(self._driver.cuDevicePrimaryCtxRelease, device)
            with self.current():
                self._stream = self._call("cuStreamCreate", self._driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
            self._context_held = resources.pop_all()
        self._resources = ExitStack()
        self._resources.callback(self._driver.cuStreamDestroy, self._stream)
        self.stream = int(self._stream)

    def close(self) -> None:
        with self._context_held, self.current():
            self._resources.close()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Direct this thread's CUDA calls to this GPU, and afterwards back to where the caller had them."""
        self._call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self._driver.cuCtxPopCurrent()

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> Buffer:
        pointer = self._call("cuMemAlloc", max(1, math.prod(shape) * np.dtype(dtype).itemsize))
        self._resources.callback(self._driver.cuMemFree, pointer)
        return Buffer(int(pointer), shape)

    def pin(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """A zeroed array in page-locked memory, which the GPU copies from and to by itself."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        address = int(self._call("cuMemHostAlloc", size, 0))
        self._resources.callback(self._driver.cuMemFreeHost, address)
        array = np.frombuffer((ctypes.c_byte * size).from_address(address), dtype).reshape(shape)
        array[...] = 0
        return array

    def upload(self, target: Buffer, array: np.ndarray) -> None:
        """Queue a copy of a contiguous array, which must stay as it is until `wait` returns."""
        self._call("cuMemcpyHtoDAsync", target.address, array.ctypes.data, array.nbytes, self._stream)

    def download(self, array: np.ndarray, source: Buffer) -> None:
        self._call("cuMemcpyDtoHAsync", array.ctypes.data, source.address, array.nbytes, self._stream)

    def wait(self) -> None:
        self._call("cuStreamSynchronize", self._stream)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Record what `enqueue` puts on the stream as a CUDA graph, and return a function that queues that."""
        mode = self._driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        self._call("cuStreamBeginCapture", self._stream, mode)
        try:
            enqueue()
        finally:
            graph = self._call("cuStreamEndCapture", self._stream)
            self._resources.callback(self._driver.cuGraphDestroy, graph)
        executable = self._call("cuGraphInstantiate", graph, 0)
        self._resources.callback(self._driver.cuGraphExecDestroy, executable)
        return lambda: self._call("cuGraphLaunch", executable, self._stream)

    def _call(self, function: str, *arguments: object) -> Any:
        status, *results = getattr(self._driver, function)(*arguments)
        if status != self._driver.CUresult.CUDA_SUCCESS:
            raise DeviceError(f"CUDA's {function} failed with {status.name}. Check `nvidia-smi`, or use --device cpu.")
        return results[0] if results else None
