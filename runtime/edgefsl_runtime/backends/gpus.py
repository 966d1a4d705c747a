"""What this machine has, found without loading any GPU library but the driver."""

import ctypes
import os


def count_gpus() -> int:
    """How many GPUs NVIDIA's driver offers. Asking it directly takes no time on a machine that has none."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return count.value if driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 else 0
