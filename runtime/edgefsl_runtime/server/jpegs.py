"""The pictures that viewers get."""

import base64
import io
import json
import threading
from collections import deque
from dataclasses import replace

import cv2
import numpy as np

from edgefsl_runtime.display.overlay import annotate
from edgefsl_runtime.imaging.outline import highlighted, outline_of
from edgefsl_runtime.imaging.preprocess import rescale
from edgefsl_runtime.results.boxes import Box
from edgefsl_runtime.results.predictions import Result
from edgefsl_runtime.sources.photos import read_photo

VIEW_SIDE = 960
TILE_SIDE = 320
_KEPT_FRAMES = 16
_KEPT_BYTES = 80 * 2**20


def encode(image: np.ndarray, *, side: int | None = VIEW_SIDE, quality: int = 80) -> bytes:
    """A JPEG of a uint8 BGR image, at most `side` pixels long."""
    if side is not None and (scale := side / max(image.shape[:2])) < 1:
        scale = min(scale, 0.5) if scale < 0.7 else scale  # an exact half is much the cheapest to make
        image = rescale(image, scale)
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()


def frame_json(result: Result, *, full: bool = False) -> bytes:
    """A frame's answers together with its picture, so that boxes are never drawn on another frame."""
    jpeg = encode(result.image, side=None, quality=95) if full else encode(result.image)
    fields = json.dumps({**result.to_dict(), "size": result.image.shape[1::-1]})
    return b'%b, "jpeg": "%b"}' % (fields[:-1].encode(), base64.b64encode(jpeg))


class ShownFrames:
    """The last few frames that viewers got, so that the one on a screen can be had again at full size."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._results: deque[Result] = deque(maxlen=_KEPT_FRAMES)

    def render(self, result: Result) -> bytes:
        """`frame_json`, for a frame that is then kept."""
        with self._lock:
            self._results.append(result)
            while len(self._results) > 1 and sum(each.image.nbytes for each in self._results) > _KEPT_BYTES:
                self._results.popleft()
        return frame_json(result)

    def get(self, lane: int, frame: int) -> Result | None:
        with self._lock:
            return next((each for each in reversed(self._results) if (each.lane, each.frame) == (lane, frame)), None)


def view_jpeg(stored: bytes) -> bytes:
    """A stored view, with all but its object faded if it has an outline."""
    outline = outline_of(stored)
    return stored if outline is None else encode(highlighted(read_photo(io.BytesIO(stored)), outline))


def tile_jpeg(result: Result) -> bytes:
    return encode(result.image, side=TILE_SIDE)


def annotated_jpeg(result: Result, line: Box | None = None) -> bytes:
    return encode(annotate(result, line=line))


def offline_jpeg(result: Result) -> bytes:
    return encode(annotate(replace(result, predictions=[]), "offline"))
