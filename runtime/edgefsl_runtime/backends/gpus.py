"""What this machine has, found without loading any GPU library but the driver."""

import ctypes
import importlib.util
import os

from edgefsl_runtime.errors import DeviceError

TENSORRT_MODULES = ("tensorrt", "tensorrt_rtx")
NO_GPU = "no NVIDIA GPU with a working driver"
_STUB_DRIVER, _NO_DEVICE = 34, 100  # the driver's codes
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # its numbers for these attributes


def count_gpus() -> int:
    """How many GPUs NVIDIA's driver offers. Asking it directly takes no time on a machine that has none."""
    return _ask_driver("cuDeviceGetCount")


def has_tensorrt() -> bool:
    return any(importlib.util.find_spec(name) for name in TENSORRT_MODULES)


def driver_fault() -> str | None:
    """What to tell the user, if NVIDIA's driver is installed and fails for any reason but the lack of a GPU."""
    if (driver := _load_driver()) is None or (code := driver.cuInit(0)) in (0, _STUB_DRIVER, _NO_DEVICE):
        return None
    return (
        f"NVIDIA's driver does not start (CUDA error {code}). This account may lack the `video` or `render` group, "
        "a container may lack the GPU, or an updated driver may need a reboot. Check `nvidia-smi`, or use --device cpu."
    )


def require_gpu(index: int) -> None:
    if index >= (count := count_gpus()):
        found = f"only {count} NVIDIA GPU(s), counted from 0" if count else NO_GPU
        missing = f"Cannot use GPU {index}: this machine has {found}. Check `nvidia-smi`, or use --device cpu."
        raise DeviceError(driver_fault() or missing)


def find_mismatch(library: str, cuda: int, index: int, *, older: str) -> str | None:
    """Why `library`, built for this major version of CUDA, cannot run on a GPU. `older` installs it for CUDA 12."""
    offered = _ask_driver("cuDriverGetVersion") // 1000
    if 0 < offered < cuda:
        return (
            f"This {library} needs CUDA {cuda}, and NVIDIA's driver offers CUDA {offered}. "
            f"Update the driver, or for CUDA 12 run {older}."
        )
    major, minor = (_ask_driver("cuDeviceGetAttribute", part, index) for part in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR))
    if cuda >= 13 and (0, 0) < (major, minor) < (7, 5):
        return f"This {library} needs a GPU of compute capability 7.5, and this one has {major}.{minor}. Run {older}."
    return None


def _load_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return None


def _ask_driver(function: str, *arguments: int) -> int:
    """The driver's answer, or 0."""
    driver, answer = _load_driver(), ctypes.c_int()
    answered = driver and driver.cuInit(0) == 0 and getattr(driver, function)(ctypes.byref(answer), *arguments) == 0
    return answer.value if answered else 0
