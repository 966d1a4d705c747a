"""The TensorRT backend: one engine, pinned buffers and CUDA graphs. No onnxruntime."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

import numpy as np

from edgefsl_runtime.backends import gpus
from edgefsl_runtime.backends.contract import Attempts, Network
from edgefsl_runtime.backends.fixed_shapes import FixedShapeBackend, Outcome, Step, next_power_of_two, precisions
from edgefsl_runtime.backends.tensorrt.cuda_driver import Buffer, Gpu
from edgefsl_runtime.backends.tensorrt.engine_builder import EngineSpec, import_tensorrt
from edgefsl_runtime.backends.tensorrt.engine_files import load_engine
from edgefsl_runtime.common.repairs import explain_missing_tensorrt, installed_version, pip
from edgefsl_runtime.errors import DeviceError


class TensorRtBackend(FixedShapeBackend):
    """With `shipped` it takes the network's own engine, if that fits this device."""

    remedy = "Use --device cuda or cpu."

    def __init__(
        self, network: Network, *, index: int = 0, half: bool = True, graphs: bool = True, shipped: bool = False
    ) -> None:
        super().__init__(network, half=half, index=index)
        self.device = f"tensorrt:{index}"
        self._graphs = graphs
        self._library = import_tensorrt()
        self._contexts: list[Any] = []
        self._scratch = Buffer(0, (0,))
        self._gpu = Gpu(index)
        self._start(lambda: self._load(shipped))

    @classmethod
    def absence(cls) -> str | None:
        return super().absence() or (None if gpus.has_tensorrt() else explain_missing_tensorrt())

    @classmethod
    def attempts(cls, network: Network, index: int) -> Attempts:
        start = partial(cls, network, index=index)
        if network.engine and network.engine.exists():  # it has the precision of its export
            yield "", partial(start, half=network.precision == "fp16", shipped=True)
        for precision, half in precisions(network):
            yield precision, partial(start, half=half)
            yield f"{precision} without CUDA graphs", partial(start, half=half, graphs=False)

    def mark_verified(self) -> None:
        self._file.mark_verified(self._gpu.name)

    def _mismatch(self) -> str | None:
        package = "tensorrt_rtx" if self._library.portable else "tensorrt"
        if not installed_version(f"{package}_cu13_libs"):
            return None
        removed = f"{package} {package}_cu13 {package}_cu13_libs {package}_cu13_bindings"
        older = pip(f"uninstall -y {removed}", f'install {package}_cu12 "cuda-bindings<13"')
        return gpus.find_mismatch("TensorRT", 13, self._index, older=older)

    def _load(self, shipped: bool) -> None:
        trt = self._library.module
        self._runtime = trt.Runtime(self._library.logger)
        self._engine, self._file = load_engine(
            self._library,
            EngineSpec.of(self.network, half=self._half),
            self._gpu.name,
            self._runtime.deserialize_cuda_engine,
            shipped=self.network.engine if shipped else None,
        )
        self._context_options = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        if self._library.portable:
            config = self._engine.create_runtime_config()
            config.set_execution_context_allocation_strategy(self._context_options)
            # By default the fast kernels arrive later, from a background thread: too late for a CUDA graph.
            config.dynamic_shapes_kernel_specialization_strategy = trt.DynamicShapesKernelSpecializationStrategy.EAGER
            self._kernels = config.create_runtime_cache()
            config.set_runtime_cache(self._kernels)
            self._context_options = config
        self._new_context()  # a GPU that this TensorRT does not support shows now, and not as a wrong engine

    def _dispatch(self, work: Callable[[], Outcome]) -> Outcome:
        with self._gpu.current():
            return work()

    def _release(self) -> None:
        with suppress(DeviceError), closing(self._gpu), self._gpu.current():
            with suppress(DeviceError):  # after a fault on the GPU, every call fails
                self._gpu.wait()  # a run may have been interrupted
            self._contexts.clear()  # TensorRT's objects must go in this order, and before the memory that they use
            self._context_options = self._kernels = self._engine = self._runtime = None

    def _allocate(self, array: np.ndarray) -> Buffer:
        buffer = self._gpu.allocate(array.shape, array.dtype)
        self._overwrite(buffer, array)
        return buffer

    def _overwrite(self, buffer: Buffer, array: np.ndarray) -> None:
        self._gpu.upload(buffer, array)
        self._gpu.wait()

    def _record(self, batch: int, residents: dict[str, Buffer]) -> Step:
        gpu, taken = self._gpu, self.network.input
        staging = gpu.pin((batch, *taken.shape), taken.dtype)
        results = {each.name: gpu.pin((batch, *each.shape), each.dtype) for each in self.network.outputs}
        inputs = {taken.name: gpu.allocate(staging.shape, staging.dtype), **residents}
        outputs = {name: gpu.allocate(array.shape, array.dtype) for name, array in results.items()}
        number = self._add_context(inputs, outputs)

        def enqueue() -> None:
            gpu.upload(inputs[taken.name], staging)
            self._library.require(self._contexts[number].execute_async_v3(gpu.stream), "run the engine")

        enqueue()  # the first run of a shape sets things up, which may not happen during a capture
        gpu.wait()
        launch = gpu.capture(enqueue) if self._graphs else enqueue

        def step(items: Sequence[np.ndarray], wanted: Sequence[str]) -> list[np.ndarray]:
            for slot, item in zip(staging, items, strict=False):
                slot[...] = item
            launch()
            for name in wanted:
                gpu.download(results[name], outputs[name])
            gpu.wait()
            return [results[name] for name in wanted]

        return step

    def _new_context(self) -> Any:
        return self._library.require(self._engine.create_execution_context(self._context_options), "run on this GPU")

    def _add_context(self, inputs: dict[str, Buffer], outputs: dict[str, Buffer]) -> int:
        require, context = self._library.require, self._new_context()
        for name, buffer in inputs.items():
            require(context.set_input_shape(name, buffer.shape), f"take {name} of the shape {buffer.shape}")
        for name, buffer in (inputs | outputs).items():
            require(context.set_tensor_address(name, buffer.address), f"bind {name}")
        # A CUDA graph needs a context to itself. They never run at once, so they share the largest scratch area so far.
        # It is sized for the shapes in use: the engine's own figure is for the greatest that it could ever take.
        if (needed := max(1, context.update_device_memory_size_for_shapes())) > self._scratch.shape[0]:
            self._scratch = self._gpu.allocate((next_power_of_two(needed),), np.uint8)
        context.set_device_memory(self._scratch.address, self._scratch.shape[0])
        self._contexts.append(context)
        return len(self._contexts) - 1
