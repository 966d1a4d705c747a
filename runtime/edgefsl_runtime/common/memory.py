"""Giving freed memory back."""

import ctypes
import sys


def release_freed_memory() -> None:
    """Return the heap's free pages to the system. glibc would keep the scratch space of a load or a fit for good."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
