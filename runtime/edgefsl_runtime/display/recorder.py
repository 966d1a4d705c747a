"""Writing frames as an H.264 video that ordinary players open."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.stream import VideoStream

from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.imaging.preprocess import rescale

_CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
_TICK = Fraction(1, 90_000)
_BT601 = 6  # FFmpeg's number for the matrix that OpenCV converts with; untagged, players would assume BT.709 for HD


class Recorder(AbstractContextManager["Recorder"]):
    """The video appears at its path when it is closed, provided that it has a frame."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in _CONTAINERS or path.is_dir():
            raise InputError(f"Cannot save {path}: name a file that ends in {', '.join(_CONTAINERS)}.")
        self.path = path
        self._stream: VideoStream | None = None
        self._last_tick = -1
        self._last_gap = round(1 / 30 / _TICK)
        with self._explaining(), ExitStack() as files:
            building = files.enter_context(replacing(path))
            self._container = av.open(
                f"file:{building}", "w", format=_CONTAINERS[path.suffix.lower()], options={"movflags": "faststart"}
            )
            self._files = files.pop_all()

    def __exit__(self, *exception: object) -> None:
        # What was recorded is kept even when the run ends in an error or in Ctrl-C.
        with self._explaining(), self._files, self._container:
            if self._stream is not None:
                self._mux(None)

    def write(self, image: np.ndarray, time: float) -> None:
        """Add a uint8 BGR frame, shown from `time` seconds on. The first frame sets the size; others are fitted in."""
        with self._explaining():
            self._stream = self._stream or self._start(image)
            width, height = self._stream.codec_context.width, self._stream.codec_context.height
            if not (0 <= image.shape[1] - width <= 1 and 0 <= image.shape[0] - height <= 1):
                image = _fit(image, width, height)
            planes: Any = cv2.cvtColor(image[:height, :width], cv2.COLOR_BGR2YUV_I420)
            frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
            tick = max(round(time / _TICK), self._last_tick + 1)
            self._last_gap = tick - self._last_tick if self._last_tick >= 0 else self._last_gap
            frame.pts, frame.time_base, self._last_tick = tick, _TICK, tick
            self._mux(frame)

    def _start(self, image: np.ndarray) -> VideoStream:
        # Without look-ahead the encoder holds few frames, which matters on a small device.
        options = {"preset": "veryfast", "tune": "zerolatency", "crf": "21"}
        stream = self._container.add_stream("libx264", rate=30, options=options)
        assert isinstance(stream, VideoStream)
        codec = stream.codec_context
        codec.height, codec.width = (max(2, side // 2 * 2) for side in image.shape[:2])  # 4:2:0 needs even sides
        codec.pix_fmt, codec.colorspace = "yuv420p", _BT601
        stream.time_base = codec.time_base = _TICK
        return stream

    def _mux(self, frame: av.VideoFrame | None) -> None:
        assert self._stream is not None
        for packet in self._stream.encode(frame):
            packet.duration = self._last_gap  # a last frame with no duration is left out by players
            self._container.mux(packet)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            raise SourceError(f"Cannot save {self.path}: {error.strerror}.") from None


def _fit(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """`image` in its own proportions, in the middle of a black frame."""
    image = rescale(image, min(width / image.shape[1], height / image.shape[0]))
    across, down = width - image.shape[1], height - image.shape[0]
    return np.pad(image, ((down // 2, down - down // 2), (across // 2, across - across // 2), (0, 0)))
