"""Running out of memory, and giving freed memory back."""

import ctypes
import sys


def is_out_of_memory(error: BaseException) -> bool:
    """Also by OpenCV's own error. OpenCV is not imported for this, since it may be what is broken."""
    cv2 = sys.modules.get("cv2")
    if cv2 is not None and type(error) is getattr(cv2, "error", None):
        return getattr(error, "code", None) == cv2.Error.StsNoMem
    return isinstance(error, MemoryError)


def release_freed_memory() -> None:
    """Return the heap's free pages to the system. glibc would keep the scratch space of a load or a fit for good."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
