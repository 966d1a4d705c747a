"""Video files and network streams, decoded by FFmpeg through PyAV."""

import functools
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from edgefsl_runtime.common.parallel import core_count
from edgefsl_runtime.errors import SourceError
from edgefsl_runtime.sources.frames import SILENCE, Frame, Notice, Unreachable
from edgefsl_runtime.sources.pacing import Action, pace
from edgefsl_runtime.sources.photos import MAX_PIXELS
from edgefsl_runtime.sources.source import Kind, Source

OPEN_TIMEOUT = 10.0
READ_TIMEOUT = SILENCE

# A playlist saved as a "video" could otherwise make FFmpeg open URLs.
_FILE_OPTIONS = {"protocol_whitelist": "file"}
# UDP loses packets under load and smears the picture. A short probe keeps the first frame fresh.
_STREAM_OPTIONS = {"rtsp_flags": "prefer_tcp", "analyzeduration": "200000", "fpsprobesize": "0"}
# Before version 19, which Python 3.10 cannot have, PyAV refuses a file whose title is not UTF-8.
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
_ROTATIONS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


def read_video(source: Source) -> Generator[Frame | Notice, None, None]:
    """Every frame of a file, or of one connection to a stream. A live stream always ends in an error."""
    is_file, live = source.kind is Kind.VIDEO, True
    try:
        with av.open(
            f"file:{source.location}" if is_file else source.location,
            options=_FILE_OPTIONS if is_file else _STREAM_OPTIONS,
            timeout=None if is_file else (OPEN_TIMEOUT, READ_TIMEOUT),
            **_ANY_METADATA,
        ) as container:
            # A recording served over HTTP has a length, and is read like a file.
            live = not is_file and not (source.location.startswith("http") and container.duration)
            yield from _read_frames(container, source, live=live)
    except (av.FFmpegError, OSError) as error:
        if not (is_file or live):
            raise SourceError(f"Cannot read the recording at {source.name} to its end. Download it first.") from None
        raise _explain(error, source) from None  # the cause quotes the URL with its password
    if live:
        raise Unreachable(f"{source.name} closed the connection.")


@dataclass
class _Clock:
    """Frames' times in seconds from the first, which never run backwards."""

    period: float
    time: float = 0.0
    _start: float | None = None
    _by_decoding: bool = False

    def tick(self, frame: av.VideoFrame) -> float:
        if self._start is None and frame.pts is not None and frame.dts is not None:
            # A frame cannot be shown before it is decoded. A file that says so has its stamps in the wrong order.
            self._by_decoding = frame.dts > frame.pts
        ticks = frame.dts if self._by_decoding else frame.pts
        stamp = None if ticks is None or frame.time_base is None else float(ticks * frame.time_base)
        if self._start is None:
            self._start = stamp or 0.0
        else:
            is_later = stamp is not None and stamp - self._start > self.time
            self.time = (stamp or 0.0) - self._start if is_later else self.time + self.period
        return self.time


def _read_frames(container: InputContainer, source: Source, *, live: bool) -> Iterator[Frame | Notice]:
    if not container.streams.video or container.format.name == "tty":  # FFmpeg "plays" text files
        raise SourceError(f"Cannot read {source.name}: it holds no video.")
    stream = container.streams.video[0]
    if stream.codec_context is None:
        raise SourceError(f"Cannot read {source.name}: its codec is unknown. Convert it to H.264.")
    # Decoding frames in parallel delays each by one frame per thread, which only a file can afford.
    stream.thread_type = "SLICE" if live else "AUTO"
    stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
    reformatter = VideoReformatter()
    clock = _Clock(1 / float(stream.guessed_rate or 30))
    index = packets = 0
    timeout = READ_TIMEOUT if source.location.startswith("rtsp") else None
    demuxed = container.demux(stream)
    for packet, action in (
        pace(demuxed, clock.period, rtsp_timeout=timeout) if live else zip(demuxed, repeat(Action.ANSWER))
    ):
        packets += packet.size > 0
        captured, pictures = time.monotonic(), []
        if action is not Action.SKIP:
            with _decoder_slots(), suppress(av.InvalidDataError):  # a damaged packet; the next key frame mends it
                decoded = packet.decode()
                for frame in decoded if action is Action.ANSWER else ():
                    assert isinstance(frame, av.VideoFrame)
                    image = _upright(reformatter, frame, float(stream.sample_aspect_ratio or 1))
                    pictures.append((image, clock.tick(frame)))
        index += action is not Action.ANSWER and index > 0  # from the first frame on, it counts as dropped
        for image, at in pictures:
            yield Frame(image, source.name, index, at, live=live, captured=captured)
            index += 1
    if live:
        return
    if index == 0:
        raise SourceError(f"Cannot read {source.name}: it holds no frame that can be decoded.")
    # An edit list may leave some of the counted frames out, so only a clear shortfall is reported.
    if packets < 0.9 * stream.frames and clock.time < 0.9 * (container.duration or 0) / av.time_base:
        yield Notice(source.name, "skipped", f"{source.name} is cut short: {index} of {stream.frames} frames remain.")


@functools.cache
def _decoder_slots() -> threading.Semaphore:
    """Cores are shared out by thread, so many sources that all decode at once would starve the network."""
    return threading.Semaphore(core_count())


def _upright(reformatter: VideoReformatter, frame: av.VideoFrame, pixel_aspect: float) -> np.ndarray:
    image: np.ndarray = reformatter.reformat(
        frame, width=round(frame.width * pixel_aspect), format="bgr24"
    ).to_ndarray()
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if a * d < b * c:  # mirrored, as a phone's front camera may record
            image = cv2.flip(image, 0)
    turn = _ROTATIONS.get(round(frame.rotation) % 360)
    return image if turn is None else cv2.rotate(image, turn)


def _explain(error: Exception, source: Source) -> SourceError:
    reason = getattr(error, "strerror", None) or type(error).__name__
    if source.kind is Kind.VIDEO:
        if isinstance(error, av.InvalidDataError | av.EOFError):
            reason = "it is empty, damaged or not a video"
        return SourceError(f"Cannot read {source.name}: {reason}.")
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        form = "" if "@" in source.location else " Give them as ://USER:PASSWORD@HOST."
        return SourceError(f"{source.name} refused the user name or password.{form}")
    if isinstance(error, av.ExitError):
        reason = "it sent nothing in time"
    return Unreachable(f"Cannot read {source.name}: {reason}.")
