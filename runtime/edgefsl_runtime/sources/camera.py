"""Local cameras and GStreamer pipelines, through OpenCV."""

import itertools
import logging
import os
import re
import struct
import sys
import time
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from edgefsl_runtime.errors import SourceError
from edgefsl_runtime.sources import gstreamer
from edgefsl_runtime.sources.frames import Frame, Unreachable
from edgefsl_runtime.sources.photos import load_image
from edgefsl_runtime.sources.source import Kind, Source

log = logging.getLogger(__name__)

WANTED_SIZE_WH = (1280, 720)
V4L_DEVICES = Path("/sys/class/video4linux")
NODES = Path("/dev")
_MOST_SPOILT = 30  # frames in a row
_CSI_DRIVERS = re.compile(r"vi-output|unicam|rp1-cfe|imx\d+|ov\d+")
_PI_PROCESSORS = re.compile(r"bcm2835-(codec|isp)|rpivid|rpi-hevc|pispbe")
# From linux/videodev2.h: VIDIOC_QUERYCAP, the place of `device_caps` in its answer, and the flags there.
_QUERY_CAPABILITIES, _CAPABILITIES = 0x80685600, struct.Struct("88xI12x")
_CAPTURES, _MEMORY_TO_MEMORY = 0x1 | 0x1000, 0x4000 | 0x8000


def read_camera(source: Source) -> Generator[Frame, None, None]:
    """The frames of a camera or pipeline, until it fails. A pipeline that plays a recording ends with it."""
    frames = _read_capture(source)
    return gstreamer.with_timeout(frames, source) if source.kind is Kind.PIPELINE else frames


def _read_capture(source: Source) -> Generator[Frame, None, None]:
    is_pipeline = source.kind is Kind.PIPELINE
    capture = gstreamer.open_pipeline(source) if is_pipeline else _open_device(source)
    try:
        start = time.monotonic()
        for index in itertools.count():
            if (image := _next_image(capture)) is None:
                if index and is_pipeline and gstreamer.has_an_end(source, capture):
                    return
                raise Unreachable(f"Camera {source.name} stopped sending frames.")
            if index == 0:  # cameras ignore settings in silence, so the real mode is reported
                codec = (int(capture.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF).to_bytes(4, "little")
                mode = f"{image.shape[1]}×{image.shape[0]} at {capture.get(cv2.CAP_PROP_FPS):.0f} fps"
                log.info("Camera %s gives %s %s", source.name, mode, codec.decode() if codec.isalnum() else "")
            yield Frame(load_image(image)[0], source.name, index, time.monotonic() - start, live=True)
    finally:
        capture.release()


def list_cameras() -> dict[str, str]:
    """Linux's capture devices, as the source string to use and the camera's own name."""
    stable = {path.resolve().name: str(path) for path in Path("/dev/v4l/by-id").glob("*")}
    cameras = {}
    for device in sorted(V4L_DEVICES.glob("video*")):
        # The other nodes of a camera carry metadata.
        if _read_attribute(device.name, "index") == "0" and _is_camera(NODES / device.name):
            name = _read_attribute(device.name, "name")
            cameras["csi://0" if _CSI_DRIVERS.search(name) else stable.get(device.name, f"/dev/{device.name}")] = name
    return cameras


def _is_camera(path: Path) -> bool:
    """False for a codec or an image processor. One that this user may not ask counts, so that opening it says why."""
    import fcntl  # Windows has none

    if _PI_PROCESSORS.search(_read_attribute(path.name, "name")):  # some of these call themselves capture devices
        return False
    try:
        with path.open("rb", buffering=0) as device:
            (flags,) = _CAPABILITIES.unpack(fcntl.ioctl(device, _QUERY_CAPABILITIES, bytes(_CAPABILITIES.size)))
    except OSError:
        return True
    return bool(flags & _CAPTURES) and not flags & _MEMORY_TO_MEMORY


def _next_image(capture: cv2.VideoCapture) -> np.ndarray | None:
    """A busy USB port spoils a JPEG now and then. OpenCV fails on it, or raises, although the camera is well."""
    for _ in range(_MOST_SPOILT):
        if not capture.grab():
            break
        with suppress(cv2.error):
            decoded, image = capture.retrieve()
            if decoded:
                return image
    return None


def _open_device(source: Source) -> cv2.VideoCapture:
    if sys.platform == "linux":
        # Resolved at each open: a stable link points to a new number after the camera is plugged in again.
        path = Path(f"/dev/video{source.location}" if source.location.isdecimal() else source.location).resolve()
        if not path.exists() or not _is_camera(path):
            found = ", ".join(list_cameras())
            raise SourceError(f"There is no camera {source.name}. " + (f"Try {found}." if found else "Plug one in."))
        if _CSI_DRIVERS.search(_read_attribute(path.name, "name")):
            raise SourceError(f"Camera {source.name} is a CSI camera, which gives raw sensor data. Use csi://0.")
        if not os.access(path, os.R_OK | os.W_OK):
            raise SourceError(f"Camera {source.name} may not be opened. Add this user to the group `video`.")
        capture = cv2.VideoCapture(str(path), cv2.CAP_V4L2)
    else:
        capture = cv2.VideoCapture(int(source.location))
    if not capture.isOpened():
        raise SourceError(f"Cannot open camera {source.name}. Close any other program that uses it.")
    # Uncompressed 720p over USB 2 gives only 10 frames a second.
    capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
    capture.set(cv2.CAP_PROP_FRAME_WIDTH, WANTED_SIZE_WH[0])
    capture.set(cv2.CAP_PROP_FRAME_HEIGHT, WANTED_SIZE_WH[1])
    return capture


def _read_attribute(device: str, attribute: str) -> str:
    path = V4L_DEVICES / device / attribute
    return path.read_text(errors="replace").strip() if path.exists() else ""
