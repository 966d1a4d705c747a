"""From a `--device` value to a backend that has proved itself."""

import logging
import re
from collections.abc import Callable
from contextlib import ExitStack

from edgefsl_runtime.backends.contract import Backend, Network
from edgefsl_runtime.backends.ort.cpu import CpuBackend
from edgefsl_runtime.backends.ort.cuda import CudaBackend
from edgefsl_runtime.backends.ort.trial import require_trial_run
from edgefsl_runtime.backends.tensorrt.backend import TensorRtBackend
from edgefsl_runtime.errors import DeviceError, InputError

log = logging.getLogger(__name__)

BACKENDS: dict[str, type[Backend]] = {"cuda": CudaBackend, "tensorrt": TensorRtBackend, "cpu": CpuBackend}
"""Each kind of device, in the order in which `auto` tries them."""


def parse_device(device: str) -> tuple[str, int]:
    """The kind of device and its number."""
    kind, colon, number = str(device).strip().lower().partition(":")
    numbered = [name for name, backend in BACKENDS.items() if backend.numbered]
    if kind not in ("auto", *BACKENDS) or (colon and not (kind in numbered and re.fullmatch(r"\d{1,3}", number))):
        *others, last = (f"{name}[:N]" if name in numbered else name for name in sorted(BACKENDS))
        raise InputError(f"There is no device {device!r}. Use auto, {', '.join(others)} or {last}.")
    return kind, int(number or 0)


def open_backend(network: Network, device: str, *, check: Callable[[Backend], object]) -> Backend:
    """A named device is used or this raises; `auto` takes the first that works.

    `check` raises DeviceError for a backend whose results are wrong, and the next way to start is then tried.
    """
    kind, index = parse_device(device)
    if kind != "auto":
        return _first_that_works(BACKENDS[kind], network, index, check)
    failures: list[str] = []
    for kind in (name for name, backend in BACKENDS.items() if not backend.absence()):
        if kind == "cpu" and failures:
            log.warning("Using the CPU, although there is a GPU. %s", " ".join(dict.fromkeys(failures)))
        try:
            return _first_that_works(BACKENDS[kind], network, index, check)
        except DeviceError as error:
            failures.append(str(error))
    raise DeviceError(failures[-1])


def _first_that_works(kind: type[Backend], network: Network, index: int, check: Callable[[Backend], object]) -> Backend:
    if not kind.takes_residents:
        network = network.without_residents or network
    require_trial_run(network)
    failures: list[str] = []  # an error itself would keep a failed backend's memory alive
    for description, start in kind.attempts(network, index):
        try:
            with ExitStack() as unless_right:
                unless_right.callback((backend := start()).close)
                check(backend)
                unless_right.pop_all()
        except DeviceError as error:
            failures.append(str(error))
            continue
        backend.mark_verified()
        if failures:
            log.warning("Running on %s %s. The first choice failed: %s", backend.device, description, failures[0])
        return backend
    raise DeviceError(failures[-1])
