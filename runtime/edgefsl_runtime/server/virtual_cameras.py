"""What stands in for a camera: a file played in a loop, and the frames that a browser sends."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from edgefsl_runtime.errors import InputError
from edgefsl_runtime.sources.frames import SILENCE, USUAL_PERIOD, Frame, Unreachable
from edgefsl_runtime.sources.reader import read
from edgefsl_runtime.sources.source import Kind, Source

BROWSER = "browser"
_PHOTO_SECONDS = 3
_PHOTO_RATE = 5


class Busy(InputError):
    """Someone else is using what was asked for."""


def as_camera(source: Source) -> Source:
    """`source` if it is live, and otherwise its pictures at their own speed, over and over."""
    source = replace(source, name=source.name.encode(errors="replace").decode())  # a file's name need not be Unicode
    return source if source.is_live else Source(Kind.MEMORY, "", source.name, _Replay(source), live=True)


@dataclass(frozen=True)
class _Replay:
    source: Source

    def __iter__(self) -> Iterator[np.ndarray]:
        due = time.monotonic()
        while True:
            for seconds, image in self._once():
                # After a hold-up it plays on from where it was, as racing to catch up would only drop frames.
                due = max(due + seconds, time.monotonic() - 0.1)
                time.sleep(max(0.0, due - time.monotonic()))
                yield image

    def _once(self) -> Iterator[tuple[float, np.ndarray]]:
        """Each picture, with the seconds since the one before."""
        last = -USUAL_PERIOD
        with closing(read(self.source)) as items:
            for frame in (item for item in items if isinstance(item, Frame)):
                if self.source.is_still:
                    yield from [(1 / _PHOTO_RATE, frame.image)] * (_PHOTO_SECONDS * _PHOTO_RATE)
                else:
                    yield min(max(frame.time - last, 0.001), 2.0), frame.image
                    last = frame.time


class BrowserCamera:
    """Takes frames from one sender at a time, and gives the newest to the frame loop. `SILENCE` frees it."""

    def __init__(self) -> None:
        self.source = Source(Kind.MEMORY, "", BROWSER, self, live=True)
        self._arrival = threading.Condition()
        self._image: np.ndarray | None = None
        self._sender, self._sent = "", -SILENCE
        self._is_released, self._closed = True, False  # so it is reported offline as soon as it starts

    def close(self) -> None:
        with self._arrival:
            self._closed = True
            self._arrival.notify()

    def send(self, image: np.ndarray, sender: str) -> None:
        with self._arrival:
            if sender != self._sender and time.monotonic() - self._sent < SILENCE:
                raise Busy("Another browser is lending its camera. Stop it there first.")
            self._image, self._sender, self._sent = image, sender, time.monotonic()
            self._arrival.notify()

    def release(self, sender: str) -> None:
        """Go offline now, if the camera is this sender's."""
        with self._arrival:
            if sender == self._sender:
                self._image, self._sent, self._is_released = None, -SILENCE, True
                self._arrival.notify()

    def __iter__(self) -> Iterator[np.ndarray]:
        patience = None  # once offline, it waits for a frame for ever
        while True:
            with self._arrival:
                self._arrival.wait_for(lambda: self._image is not None or self._is_released or self._closed, patience)
                image, self._image, self._is_released = self._image, None, False
            if self._closed:
                return
            if image is None:
                raise Unreachable("No browser is lending its camera.")
            patience = SILENCE
            yield image
