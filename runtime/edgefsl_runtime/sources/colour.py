"""Bringing pictures into 8-bit sRGB, which is what the networks were trained on."""

import functools
import io
import threading
from contextlib import suppress
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from PIL import Image

if TYPE_CHECKING:
    import av

# Code points of ITU-T H.273, by which videos and HEIF photos state their colours.
_HDR_TRANSFERS = (16, 18)  # PQ, HLG
_WIDE_PRIMARIES = (9, 11, 12)  # BT.2020, DCI-P3, Display P3
_UNSPECIFIED, _BT709, _BT2020, _SRGB = 2, 1, 9, 13
_WHITES = (1, 255, 1023, 4095, 16383, 65535)


def to_8_bits(levels: np.ndarray) -> np.ndarray:
    """Deep (H, W) or (H, W, 3) samples as uint8. Cameras put 10 to 16 bits in them, or 0 to 1, and do not say which."""
    if levels.dtype != np.uint16:
        levels = np.nan_to_num(levels.astype(np.float32)).clip(0)
    # Of a patch, since a sensor's hot pixels stand alone.
    brightest = max(float(cv2.medianBlur(plane, 3).max()) for plane in np.atleast_3d(levels).transpose(2, 0, 1))
    white = next((top for top in _WHITES if (brightest or levels.max()) <= top), brightest)
    return cv2.convertScaleAbs(levels, alpha=255 / white)


def to_srgb(photo: Image.Image, info: dict[Any, Any], *, in_place: bool) -> Image.Image:
    """An L, RGB or CMYK photo as RGB, by the colour profile in `info`, which is its file's."""
    if profile := info.get("icc_profile"):
        if transform := _profile_transform(profile, photo.mode):
            return transform.apply(photo, photo if in_place and photo.mode == "RGB" and not photo.readonly else None)
    elif tags := info.get("nclx_profile"):
        primaries, transfer = tags["color_primaries"], tags["transfer_characteristics"]
        if is_beyond_srgb(primaries, transfer):
            import av  # slow to load, and few photos need it

            frame = av.VideoFrame.from_ndarray(np.asarray(photo.convert("RGB")), format="rgb24")
            return Image.fromarray(map_to_srgb(frame, primaries, transfer).to_ndarray(format="rgb24"))
    return photo if photo.mode == "RGB" else photo.convert("RGB")


def is_beyond_srgb(primaries: int, transfer: int) -> bool:
    return transfer in _HDR_TRANSFERS or primaries in _WIDE_PRIMARIES


def map_to_srgb(frame: "av.VideoFrame", primaries: int, transfer: int) -> "av.VideoFrame":
    """An HDR or wide-gamut frame as bgr24. HDR's reference white becomes white, and what is brighter is clipped."""
    graph, lock = _scaler(frame.width, frame.height, frame.format.name, primaries, transfer)
    with lock:
        graph.push(frame)
        return graph.pull()


@functools.lru_cache(4)
def _scaler(width: int, height: int, layout: str, primaries: int, transfer: int) -> tuple[Any, threading.Lock]:
    """Kept, because FFmpeg takes seconds to fill its table of colours."""
    import av.filter

    primaries = _BT2020 if primaries == _UNSPECIFIED else primaries
    transfer = _SRGB if transfer == _UNSPECIFIED else transfer
    # Screens show sRGB with a plain gamma of 2.2. Its piecewise curve would crush HDR's shadows.
    shown = "bt470m" if transfer in _HDR_TRANSFERS else transfer
    colours = f"in_primaries={primaries}:in_transfer={transfer}:out_primaries={_BT709}:out_transfer={shown}"
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(width=width, height=height, format=av.VideoFormat(layout), time_base=Fraction(1)),
        graph.add("scale", f"{colours}:intent=relative_colorimetric"),
        graph.add("format", "bgr24"),
        graph.add("buffersink"),
    ).configure()
    return graph, threading.Lock()


@functools.lru_cache(16)
def _profile_transform(profile: bytes, mode: str) -> Any:
    """None for a profile that is sRGB under any name, and for a broken or unfitting one, which viewers ignore too."""
    from PIL import ImageCms

    with suppress(ImageCms.PyCMSError):
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
        lattice = np.mgrid[:256:51, :256:51, :256:51].astype(np.uint8).reshape(3, 1, -1).transpose(1, 2, 0)
        sample = Image.fromarray(lattice).convert(mode)
        if np.abs(np.asarray(transform.apply(sample), int) - np.asarray(sample.convert("RGB"))).mean() > 0.5:
            return transform
    return None
