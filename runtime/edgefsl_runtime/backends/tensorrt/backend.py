"""The TensorRT backend: one engine for backbone and scoring, pinned buffers and CUDA graphs. No onnxruntime."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any

import numpy as np

from edgefsl_runtime.backends.fixed_shapes import FixedShapeBackend, Outcome, Step
from edgefsl_runtime.backends.scoring_layout import output_widths
from edgefsl_runtime.backends.tensorrt.cuda_driver import Buffer, Gpu
from edgefsl_runtime.backends.tensorrt.engine_builder import USUAL_TOP, EngineSpec, import_tensorrt
from edgefsl_runtime.backends.tensorrt.engine_files import load_engine
from edgefsl_runtime.errors import DeviceError
from edgefsl_runtime.model.folder import ENGINE_FILE, Model
from edgefsl_runtime.model.layout import IMAGES


class TensorRtBackend(FixedShapeBackend):
    """With `shipped` it takes the model folder's own engine, if that fits this device."""

    remedy = "Use --device cuda or cpu."

    def __init__(
        self, model: Model, *, top: int, index: int = 0, half: bool = True, graphs: bool = True, shipped: bool = False
    ) -> None:
        super().__init__(model, top=max(top, USUAL_TOP), half=half, index=index)
        self.device = f"tensorrt:{index}"
        self._graphs = graphs
        self._library = import_tensorrt()
        self._contexts: list[Any] = []
        self._gpu = Gpu(index)
        self._start(lambda: self._load(shipped))

    def check(self) -> float:
        cosine = super().check()
        self._file.mark_verified(self._gpu.name)
        return cosine

    def _load(self, shipped: bool) -> None:
        trt = self._library.module
        self._runtime = trt.Runtime(self._library.logger)
        self._engine, self._file = load_engine(
            self._library,
            EngineSpec.of(self.model, top=self.top, half=self._half),
            self._gpu.name,
            self._runtime.deserialize_cuda_engine,
            shipped=self.model.folder / ENGINE_FILE if shipped else None,
        )
        # A CUDA graph needs a context to itself. They never run at once, so one scratch area serves them all.
        self._scratch = self._gpu.allocate((self._engine.device_memory_size_v2,), np.uint8)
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

    def _record(self, batch: int, head: dict[str, Buffer]) -> Step:
        gpu, size = self._gpu, self.model.manifest.size
        staging = gpu.pin((batch, size, size, 3), np.uint8)
        results = {name: gpu.pin((batch, n), np.float32) for name, n in output_widths(self.model, self.top).items()}
        inputs = {IMAGES: gpu.allocate(staging.shape, staging.dtype), **head}
        outputs = {name: gpu.allocate(array.shape, array.dtype) for name, array in results.items()}
        number = self._add_context(inputs, outputs)

        def enqueue() -> None:
            gpu.upload(inputs[IMAGES], staging)
            self._library.require(self._contexts[number].execute_async_v3(gpu.stream), "run the engine")

        enqueue()  # the first run of a shape sets things up, which may not happen during a capture
        gpu.wait()
        launch = gpu.capture(enqueue) if self._graphs else enqueue

        def step(images: Sequence[np.ndarray], wanted: Sequence[str]) -> list[np.ndarray]:
            for slot, image in zip(staging, images, strict=False):
                slot[...] = image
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
        context.set_device_memory(self._scratch.address, self._scratch.shape[0])
        for name, buffer in inputs.items():
            require(context.set_input_shape(name, buffer.shape), f"take {name} of the shape {buffer.shape}")
        for name, buffer in (inputs | outputs).items():
            require(context.set_tensor_address(name, buffer.address), f"bind {name}")
        self._contexts.append(context)
        return len(self._contexts) - 1
