"""From a `--device` value to a backend that has proved itself on the model's reference vectors."""

import logging
import re
from collections.abc import Callable, Iterator
from functools import partial

from edgefsl_runtime.backends import gpus
from edgefsl_runtime.backends.ort.cpu import CpuBackend
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.errors import DeviceError, InputError
from edgefsl_runtime.model.folder import ENGINE_FILE, Model

log = logging.getLogger(__name__)

Attempts = Iterator[tuple[str, Callable[[], Embedder]]]
"""Ways to start one kind of backend, fastest first, each with what it gives up."""


def parse_device(device: str) -> tuple[str, int]:
    """The kind of device and the GPU's number."""
    match = re.fullmatch(r"(auto|cpu)|(cuda|tensorrt)(?::(\d{1,3}))?", str(device).strip().lower())
    if match is None:
        raise InputError(f"There is no device {device!r}. Use auto, cpu, cuda[:N] or tensorrt[:N].")
    return match[1] or match[2], int(match[3] or 0)


def open_embedder(model: Model, device: str = "auto", *, top: int = 5) -> Embedder:
    """A named device is used or this raises. `auto` takes the first that works of CUDA, TensorRT and the CPU."""
    kind, index = parse_device(device)
    if kind == "auto" and gpus.count_gpus():
        failures = []
        for name in ("cuda", "tensorrt") if gpus.has_tensorrt() else ("cuda",):
            try:
                return open_embedder(model, name, top=top)
            except DeviceError as error:
                failures.append(str(error))
        log.warning("Using the CPU, although there is a GPU. %s", " ".join(failures))
    if kind in ("auto", "cpu"):
        return _checked(CpuBackend(model, top=top))
    if index >= (count := gpus.count_gpus()):
        found = f"only {count} NVIDIA GPU(s), counted from 0" if count else "no NVIDIA GPU with a working driver"
        raise DeviceError(f"Cannot use {device}: this machine has {found}. Check `nvidia-smi`, or use --device cpu.")
    return _first_that_works((_cuda_attempts if kind == "cuda" else _tensorrt_attempts)(model, top, index))


def _cuda_attempts(model: Model, top: int, index: int) -> Attempts:
    from edgefsl_runtime.backends.ort.cuda import CudaBackend  # the GPU backends import `onnx`, which is slow

    for precision, half in _precisions(model):
        start = partial(CudaBackend, model, top=top, index=index, half=half)
        yield precision, start
        yield f"{precision} without fused kernels", partial(start, fuse=False)
        yield f"{precision} without CUDA graphs", partial(start, fuse=False, graphs=False)


def _tensorrt_attempts(model: Model, top: int, index: int) -> Attempts:
    from edgefsl_runtime.backends.tensorrt.backend import TensorRtBackend

    start = partial(TensorRtBackend, model, top=top, index=index)
    if (model.folder / ENGINE_FILE).exists():  # it has the precision of its export
        yield "", partial(start, half=model.manifest.precision == "fp16", shipped=True)
    for precision, half in _precisions(model):
        yield precision, partial(start, half=half)
        yield f"{precision} without CUDA graphs", partial(start, half=half, graphs=False)


def _precisions(model: Model) -> list[tuple[str, bool]]:
    return [("in INT8", False)] if model.manifest.precision == "int8" else [("in FP16", True), ("in FP32", False)]


def _first_that_works(attempts: Attempts) -> Embedder:
    failures: list[str] = []  # an error itself would keep a failed backend's memory alive
    for description, start in attempts:
        try:
            backend = _checked(start())
        except DeviceError as error:
            failures.append(str(error))
            continue
        if failures:
            log.warning("Running on %s %s. The first choice failed: %s", backend.device, description, failures[0])
        return backend
    raise DeviceError(failures[-1])


def _checked(backend: Embedder) -> Embedder:
    try:
        backend.check()
    except BaseException:
        backend.close()
        raise
    return backend
