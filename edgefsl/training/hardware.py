"""Where a run trains: its device, its precision, and its place among the processes of `torchrun`."""

import ctypes
import gc
import importlib
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from edgefsl_runtime.backends.registry import parse_device
from edgefsl_runtime.errors import DeviceError


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    rank: int = 0
    processes: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the one process that validates, reports and writes."""
        return self.rank == 0

    @property
    def fast_precision(self) -> torch.dtype | None:
        """The 16-bit type that this device computes in natively, if any."""
        if self.device.type == "cuda":
            return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
        native = getattr(torch.cpu, "_is_avx512_bf16_supported", None)  # torch has no public way to ask
        return torch.bfloat16 if native is not None and native() else None


def choose_device(name: str) -> torch.device:
    """`auto`, `cpu` or `cuda[:N]`. Under torchrun, the processes take one GPU each, from N upwards."""
    kind, index = parse_device(name)
    if kind == "cpu" or (kind == "auto" and not torch.cuda.is_available()):
        _reuse_freed_memory()
        return torch.device("cpu")
    if kind not in ("auto", "cuda"):
        raise DeviceError(f"PyTorch runs on --device auto, cpu or cuda[:N], not on {name}.")
    index += int(os.environ.get("LOCAL_RANK", 0))
    if index >= torch.cuda.device_count():
        raise DeviceError(f"PyTorch finds no CUDA device {index}. Check the driver, or use --device cpu.")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


@contextmanager
def open_hardware(device_name: str) -> Iterator[Hardware]:
    """Choose the device, and join the other processes if torchrun started this one."""
    device = choose_device(device_name)
    if shared := int(os.environ.get("WORLD_SIZE", 1)) > 1:
        importlib.import_module("torch.distributed.nn")  # imported later, it would hold the group for good
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Hardware(device, distributed.get_rank(), distributed.get_world_size()) if shared else Hardware(device)
    except RuntimeError as error:  # the CPU's allocator has no error type of its own
        if isinstance(error, torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
            raise DeviceError(f"Training ran out of memory on {device}. Lower --batch, --queries or --size.") from None
        raise
    finally:
        if shared:
            # gloo's threads abort a process that exits under them. They end only once nothing holds their group.
            gc.collect()
            distributed.destroy_process_group()


def _reuse_freed_memory() -> None:
    # glibc hands each large tensor back to the kernel, and faulting the pages in again takes a third of a step.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**30)
