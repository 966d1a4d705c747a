"""What this machine has, found without loading any GPU library but the driver."""

import ctypes
import importlib.util
import os

TENSORRT_MODULES = ("tensorrt", "tensorrt_rtx")


def count_gpus() -> int:
    """How many GPUs NVIDIA's driver offers. Asking it directly takes no time on a machine that has none."""
    return _ask_driver("cuDeviceGetCount")


def driver_cuda() -> int:
    """The latest major version of CUDA that the driver runs, or 0."""
    return _ask_driver("cuDriverGetVersion") // 1000


def has_tensorrt() -> bool:
    return any(importlib.util.find_spec(name) for name in TENSORRT_MODULES)


def _ask_driver(function: str) -> int:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return 0
    answer = ctypes.c_int()
    return answer.value if driver.cuInit(0) == 0 and getattr(driver, function)(ctypes.byref(answer)) == 0 else 0
