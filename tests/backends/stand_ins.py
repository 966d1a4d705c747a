"""NVIDIA's driver and TensorRT, imitated in host memory, so that the code around them runs without a GPU.

Like the real ones, they do nothing until the stream is waited for, and a graph replays the addresses that it captured.
"""

import ctypes
import enum
import math
import sys
import threading
from types import SimpleNamespace

import numpy as np
import onnxruntime

from edgefsl_runtime.backends import gpus
from edgefsl_runtime.backends.ort import cuda
from edgefsl_runtime.backends.tensorrt import backend as tensorrt
from edgefsl_runtime.backends.tensorrt import engine_builder

Status = enum.IntEnum("Status", {"CUDA_SUCCESS": 0, "CUDA_ERROR_INVALID_CONTEXT": 201})
OK = Status.CUDA_SUCCESS


class Driver:
    CUresult = Status
    CUstream_flags = enum.IntEnum("Flags", ["CU_STREAM_NON_BLOCKING"])
    CUstreamCaptureMode = enum.IntEnum("Mode", ["CU_STREAM_CAPTURE_MODE_THREAD_LOCAL"])

    def __init__(self):
        self.name, self.memory, self.queue, self.captures = b"Test GPU", {}, [], 0
        self.current = []

    def cuInit(self, flags):
        return (OK,)

    def cuDeviceGet(self, index):
        return OK, index

    def cuDeviceGetName(self, length, device):
        return OK, self.name + b"\0   "

    def cuDevicePrimaryCtxRetain(self, device):
        return OK, 1

    def cuCtxPushCurrent(self, context):
        self.current.append(threading.current_thread())
        return (OK,)

    def cuCtxPopCurrent(self):
        self.current.remove(threading.current_thread())

    def cuStreamCreate(self, flags):
        return OK, 7

    def cuMemAlloc(self, size):
        block = np.full(size, 255, np.uint8)  # NaN, as floats
        self.memory[block.ctypes.data] = block
        return OK, block.ctypes.data

    def cuMemHostAlloc(self, size, flags):
        return self.cuMemAlloc(size)

    def cuMemFree(self, address):
        if threading.current_thread() in self.current:
            del self.memory[address]

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        self.queue.append(lambda: ctypes.memmove(target, source, size))
        return (OK,)

    def cuStreamSynchronize(self, stream):
        if threading.current_thread() not in self.current:
            return (Status.CUDA_ERROR_INVALID_CONTEXT,)
        while self.queue:
            self.queue.pop(0)()
        return (OK,)

    def cuStreamBeginCapture(self, stream, mode):
        assert not self.queue
        return (OK,)

    def cuStreamEndCapture(self, stream):
        graph, self.queue = self.queue, []
        self.captures += 1
        return OK, graph

    def cuGraphInstantiate(self, graph, flags):
        return OK, graph

    def cuGraphLaunch(self, graph, stream):
        self.queue += graph
        return (OK,)

    cuMemFreeHost, cuMemcpyDtoHAsync = cuMemFree, cuMemcpyHtoDAsync
    cuDevicePrimaryCtxRelease = cuStreamDestroy = cuGraphDestroy = cuGraphExecDestroy = cuInit


class Context:
    def __init__(self, session, driver):
        self._session, self._driver, self._shapes, self._addresses = session, driver, {}, {}

    def update_device_memory_size_for_shapes(self):
        return sum(map(math.prod, self._shapes.values()))

    def set_device_memory(self, memory, size):
        assert len(self._driver.memory[memory]) >= size >= self.update_device_memory_size_for_shapes()

    def set_input_shape(self, name, shape):
        self._shapes[name] = shape
        return True

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream_handle):
        blocks = {name: self._driver.memory[address] for name, address in self._addresses.items()}
        inputs = {
            name: blocks[name].view(np.uint8 if name == "images" else np.float32).reshape(shape)
            for name, shape in self._shapes.items()
        }

        def run():
            for output, values in zip(self._session.get_outputs(), self._session.run(None, inputs), strict=True):
                blocks[output.name].view(values.dtype)[:] = values.ravel()

        self._driver.queue.append(run)
        return True


class Engine:
    def __init__(self, graph, driver):
        self._session, self._driver = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"]), driver

    def create_execution_context(self, strategy):
        return Context(self._session, self._driver)


def tensorrt_module(driver):
    """Its engines are ONNX graphs. It has no builder: the real one of TensorRT for RTX is tested instead."""

    def deserialise(plan):
        return Engine(plan, driver) if not plan.startswith(b"refused") else None

    return SimpleNamespace(
        __name__="tensorrt",
        __version__="10.3.0",
        ILogger=object,
        ExecutionContextAllocationStrategy=SimpleNamespace(USER_MANAGED=2),
        Runtime=lambda logger: SimpleNamespace(deserialize_cuda_engine=deserialise),
    )


def run_cuda_on_host(monkeypatch):
    """Makes `cuda` run all of its own code, on onnxruntime's CPU provider."""
    monkeypatch.setattr(gpus, "count_gpus", lambda: 1)
    monkeypatch.setattr(cuda.CudaBackend, "provider", "CPUExecutionProvider")
    monkeypatch.setattr(cuda.CudaBackend, "memory", "cpu")
    monkeypatch.setattr(gpus, "has_tensorrt", lambda: False)


def run_tensorrt_on_host(monkeypatch):
    """Makes `tensorrt` run all of its own code, on stand-ins. `builds` lists the recipes that were built."""
    driver, builds = Driver(), []
    library = engine_builder.TensorRt(tensorrt_module(driver))
    library.build = lambda recipe: builds.append(recipe) or recipe.graph
    monkeypatch.setattr(gpus, "count_gpus", lambda: 1)
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", driver)
    monkeypatch.setattr(tensorrt, "import_tensorrt", lambda: library)
    monkeypatch.setattr(gpus, "has_tensorrt", lambda: True)
    return SimpleNamespace(driver=driver, library=library, builds=builds)
