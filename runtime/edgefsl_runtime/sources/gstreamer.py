"""Opening a GStreamer pipeline through OpenCV, which would wait for ever on one that is misspelt or stalls."""

import ctypes
import queue
import re
import sys
import threading
from collections.abc import Generator
from contextlib import closing, suppress

import cv2

from edgefsl_runtime.common.parallel import CAPTURE_THREAD
from edgefsl_runtime.errors import SourceError
from edgefsl_runtime.sources.frames import Frame, Unreachable
from edgefsl_runtime.sources.source import Source, hide_secrets

LONGEST_WAIT = 15.0
"""Seconds for a pipeline to start, or to give its next frame."""
_CLOSING = 1.0  # seconds
_FATAL_ERRORS = 1  # a GstParseFlags

_stalled: dict[str, threading.Thread] = {}


class _Error(ctypes.Structure):
    _fields_ = (("domain", ctypes.c_uint32), ("code", ctypes.c_int), ("message", ctypes.c_char_p))


def has_gstreamer() -> bool:
    return re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()) is not None


def open_pipeline(source: Source) -> cv2.VideoCapture:
    if not has_gstreamer():
        raise SourceError(
            f"{source.name} needs an OpenCV built with GStreamer, and pip's is not. "
            "Install the system's (python3-opencv) and run `pip uninstall opencv-python`."
        )
    if sys.platform == "linux" and (mistake := _find_mistake(source.location)):
        raise SourceError(
            f"GStreamer cannot build {source.name}: {hide_secrets(mistake)}. "
            "Check the spelling, and that its plugins (gstreamer1.0-*) are installed."
        )
    capture = cv2.VideoCapture(source.location, cv2.CAP_GSTREAMER)
    if not capture.isOpened():
        raise SourceError(f"GStreamer cannot start {source.name}. Try the pipeline with gst-launch-1.0.")
    return capture


def has_an_end(source: Source, capture: cv2.VideoCapture) -> bool:
    """Whether it plays a recording. OpenCV does not tell the end of any other pipeline from its failure."""
    return capture.get(cv2.CAP_PROP_FRAME_COUNT) > 0 or re.search(r"num-buffers=\d", source.location) is not None


def with_timeout(frames: Generator[Frame, None, None], source: Source) -> Generator[Frame, None, None]:
    """`frames`, read on a thread that can be left behind. Before OpenCV 4.7 nothing interrupts a pipeline's read."""

    def hand_over() -> None:
        try:
            with closing(frames):
                for frame in frames:
                    if is_left.is_set():
                        return
                    arrivals.put(frame)
            last = None
        except Exception as error:  # raised again in the thread that takes
            last = error
        if not is_left.is_set():
            arrivals.put(last)

    silent = Unreachable(f"{source.name} has given no frame for {LONGEST_WAIT:g} seconds.")
    if source.location in _stalled and _stalled[source.location].is_alive():  # and still holds the camera
        raise silent
    arrivals: queue.Queue[Frame | Exception | None] = queue.Queue(1)
    is_left, reader = threading.Event(), threading.Thread(target=hand_over, name=CAPTURE_THREAD, daemon=True)
    reader.start()
    try:
        while (item := arrivals.get(timeout=LONGEST_WAIT)) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
    except queue.Empty:
        _stalled[source.location] = reader
        raise silent from None
    finally:
        is_left.set()
        with suppress(queue.Empty):
            arrivals.get_nowait()  # makes room for one that is being handed over
        reader.join(_CLOSING)


def _find_mistake(pipeline: str) -> str | None:
    """What GStreamer's own parser says. OpenCV drops that, and starts whatever part could be built."""
    library, error = ctypes.CDLL("libgstreamer-1.0.so.0"), ctypes.POINTER(_Error)()
    library.gst_parse_launch_full.restype = ctypes.c_void_p
    library.gst_init(None, None)
    if built := library.gst_parse_launch_full(
        pipeline.encode(errors="replace"), None, _FATAL_ERRORS, ctypes.byref(error)
    ):
        library.gst_object_unref(ctypes.c_void_p(built))
    if not error:
        return None
    message = error.contents.message.decode(errors="replace")
    library.g_error_free(error)
    return message
