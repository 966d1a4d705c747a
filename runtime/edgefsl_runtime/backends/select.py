"""From a `--device` value to a backend that has proved itself on the model's reference vectors."""

import logging
import re
from collections.abc import Callable, Iterator
from functools import partial

from edgefsl_runtime.backends.contract import Backend
from edgefsl_runtime.backends.cpu import CpuBackend
from edgefsl_runtime.backends.cuda import CudaBackend, count_gpus
from edgefsl_runtime.errors import DeviceError, InputError
from edgefsl_runtime.model.folder import Model

log = logging.getLogger(__name__)


def parse_device(device: str) -> tuple[str, int]:
    """The kind of device and the GPU's number."""
    match = re.fullmatch(r"(auto|cpu)|(cuda)(?::(\d{1,3}))?", str(device).strip().lower())
    if match is None:
        raise InputError(f"There is no device {device!r}. Use auto, cpu or cuda[:N].")
    return match[1] or match[2], int(match[3] or 0)


def open_backend(model: Model, device: str = "auto", *, top: int = 5) -> Backend:
    """A named device is used or this raises. `auto` takes the best one that works."""
    kind, index = parse_device(device)
    if kind == "auto" and count_gpus():
        try:
            return open_backend(model, "cuda", top=top)
        except DeviceError as error:
            log.warning("Using the CPU, although there is a GPU. %s", error)
    if kind in ("auto", "cpu"):
        return _checked(CpuBackend(model, top=top))
    if index >= (gpus := count_gpus()):
        found = f"only {gpus} NVIDIA GPU(s), counted from 0" if gpus else "no NVIDIA GPU with a working driver"
        raise DeviceError(f"Cannot use {device}: this machine has {found}. Check `nvidia-smi`, or use --device cpu.")
    return _first_that_works(_cuda_attempts(model, top, index))


def _cuda_attempts(model: Model, top: int, index: int) -> Iterator[tuple[str, Callable[[], Backend]]]:
    for half in (True, False) if model.manifest.precision == "fp32" else (True,):
        for graphs in (True, False):
            description = f"{'in FP16' if half else 'in FP32'}{'' if graphs else ' without CUDA graphs'}"
            yield description, partial(CudaBackend, model, top=top, index=index, half=half, graphs=graphs)


def _first_that_works(attempts: Iterator[tuple[str, Callable[[], Backend]]]) -> Backend:
    failures: list[DeviceError] = []
    for description, start in attempts:
        try:
            backend = _checked(start())
        except DeviceError as error:
            failures.append(error)
            continue
        if failures:
            log.warning("Running on %s %s. The faster way failed: %s", backend.device, description, failures[0])
        return backend
    raise failures[-1]


def _checked(backend: Backend) -> Backend:
    try:
        backend.check()
    except BaseException:
        backend.close()
        raise
    return backend
