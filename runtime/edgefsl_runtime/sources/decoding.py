"""The frames of an open video: upright, in sRGB, and with their times."""

import functools
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from edgefsl_runtime.common.parallel import core_count
from edgefsl_runtime.errors import SourceError
from edgefsl_runtime.sources.colour import is_beyond_srgb, map_to_srgb
from edgefsl_runtime.sources.frames import Frame
from edgefsl_runtime.sources.pacing import Action
from edgefsl_runtime.sources.photos import MAX_PIXELS, TOO_LARGE, size_problem

PIXEL_LIMIT = {"max_pixels": str(MAX_PIXELS)}

_LONGEST_GAP = 10.0  # seconds; FFmpeg's own command takes a longer one for a joint too
_ROTATIONS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


@dataclass
class _Clock:
    """Frames' times in seconds from the first, which never run backwards."""

    period: float
    has_joints: bool
    """Whether the format's stamps may start anew, as they do where recordings were joined."""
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
            return self.time
        step = self.period if stamp is None else stamp - self._start - self.time
        if self.has_joints and not 0 < step < _LONGEST_GAP + self.period:
            self._start, step = self._start + step - self.period, self.period
        self.time += step if step > 0 else self.period
        return self.time


class Decoder:
    """Of a container's video track, which is not its cover picture."""

    def __init__(self, container: InputContainer, name: str, *, live: bool) -> None:
        tracks = [each for each in container.streams.video if not each.disposition & each.disposition.attached_pic]
        if not tracks or container.format.name == "tty":  # FFmpeg "plays" text files
            raise SourceError(f"Cannot read {name}: it holds no video.")
        self.stream, self._name, self._live = tracks[0], name, live
        if self.stream.codec_context is None:
            raise SourceError(f"Cannot read {name}: its codec is unknown. Convert it to H.264.")
        self._check_size(self.stream.codec_context.width, self.stream.codec_context.height)
        # Decoding frames in parallel delays each by one frame per thread, which only a file can afford.
        self.stream.codec_context.thread_type = "SLICE" if live else "AUTO"
        self.stream.codec_context.options = dict(PIXEL_LIMIT)
        self.period = 1 / float(self.stream.guessed_rate or 30)
        self.has_joints = bool(container.format.flags & av.format.Flags.ts_discont.value)
        self.count = 0
        """How many frames there have been."""
        self._clock, self._reformatter = _Clock(self.period, self.has_joints), VideoReformatter()

    def frames(self, packets: Iterable[tuple[av.Packet, Action]]) -> Iterator[Frame]:
        for packet, action in packets:
            captured, pictures = time.monotonic(), []
            if action is not Action.SKIP:
                with _decoder_slots(), suppress(av.InvalidDataError):  # a damaged packet; the next key frame mends it
                    decoded = self._decode(packet)
                    if action is Action.ANSWER:
                        pictures = [(self._upright(frame), self._clock.tick(frame)) for frame in decoded]
            self.count += action is not Action.ANSWER and self.count > 0  # from the first frame on, it is dropped
            for image, at in pictures:
                yield Frame(image, self._name, self.count, at, live=self._live, captured=captured)
                self.count += 1

    def _decode(self, packet: av.Packet) -> list[av.VideoFrame]:
        try:
            return self.stream.decode(packet)
        except av.ArgumentError:
            if self.stream.codec_context.width:
                raise
            raise SourceError(f"Cannot read {self._name}: {TOO_LARGE}.") from None  # FFmpeg wipes such a size

    def _check_size(self, width: int, height: int) -> None:
        if problem := size_problem(width, height):
            raise SourceError(f"Cannot read {self._name}: {problem}.")

    def _upright(self, frame: av.VideoFrame) -> np.ndarray:
        width = round(frame.width * float(self.stream.sample_aspect_ratio or 1))
        self._check_size(width, frame.height)
        colours = self.stream.codec_context.color_primaries, self.stream.codec_context.color_trc
        shown = map_to_srgb(frame, *colours) if is_beyond_srgb(*colours) else frame
        image: np.ndarray = self._reformatter.reformat(shown, width=width, format="bgr24").to_ndarray()
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
            if a * d < b * c:  # mirrored, as a phone's front camera may record
                image = cv2.flip(image, 0)
        turn = _ROTATIONS.get(round(frame.rotation) % 360)
        return image if turn is None else cv2.rotate(image, turn)


@functools.cache
def _decoder_slots() -> threading.Semaphore:
    """Cores are shared out by thread, so many sources that all decode at once would starve the network."""
    return threading.Semaphore(core_count())
