"""Teaching from a running camera, for as long as a button is held."""

import queue
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.results.predictions import Result
from edgefsl_runtime.server.camera import Camera
from edgefsl_runtime.server.taught import EnrollResponse
from edgefsl_runtime.server.virtual_cameras import Busy
from edgefsl_runtime.sources.source import Kind, Source

LONGEST = 120.0
"""Seconds after which a lesson that nobody has finished is dropped, with nothing learnt."""
MOST_AT_ONCE = 4
_FRAME_RATE = 12


class Lesson:
    """A run of frames that enrolment reads while it is being filmed, so that little is left to do at its end."""

    def __init__(self, camera: Camera, seconds: float | None) -> None:
        self.id = secrets.token_hex(8)
        self.camera = camera
        self.source = Source(Kind.MEMORY, "", camera.name, self)
        self.report: Future[EnrollResponse] = Future()
        self._frames: queue.Queue[np.ndarray] = queue.Queue(_FRAME_RATE)
        self._ended = threading.Event()
        self._cancelled = False
        self._seconds = seconds
        self._start = self._next = time.monotonic()

    @property
    def has_time(self) -> bool:
        """Whether it goes on, and few frames are waiting to be read."""
        return not self._ended.is_set() and self._frames.qsize() < _FRAME_RATE // 4

    def update(self, image: np.ndarray) -> None:
        if (now := time.monotonic()) >= self._next and not self._ended.is_set():
            self._next = max(self._next + 1 / _FRAME_RATE, now)
            with suppress(queue.Full):
                self._frames.put_nowait(image)

    def end(self, *, cancel: bool = False) -> None:
        self._cancelled |= cancel
        self._ended.set()

    def __iter__(self) -> Iterator[np.ndarray]:
        while not self._cancelled:
            if self.camera.latest is None:
                raise SourceError(f"{self.camera.name} went offline, so nothing was learnt. Teach again.")
            if time.monotonic() - self._start >= (self._seconds or LONGEST):
                self.end(cancel=self._seconds is None)
            with suppress(queue.Empty):
                while not self._cancelled:
                    yield self._frames.get_nowait()
            if self._ended.is_set() and self._frames.empty() and not self._cancelled:
                return
            self._ended.wait(1 / _FRAME_RATE)
        raise InputError(f"The lesson was cancelled or not finished within {LONGEST:g} seconds. Nothing was learnt.")


class Lessons:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lessons: tuple[Lesson, ...] = ()
        self._workers = ThreadPoolExecutor(MOST_AT_ONCE, thread_name_prefix="edgefsl-lesson")

    def close(self) -> None:
        for lesson in self._lessons:
            lesson.end(cancel=True)
        self._workers.shutdown()

    def start(
        self, camera: Camera, first: np.ndarray, learn: Callable[[Lesson], EnrollResponse], seconds: float | None
    ) -> Lesson:
        """Give the camera's frames to `learn` from now on: for `seconds`, or until the lesson is ended."""
        with self._lock:
            running = [each for each in self._lessons if not each.report.done()]
            if len(running) >= MOST_AT_ONCE:
                raise Busy(f"{MOST_AT_ONCE} lessons are under way already. Try again when one has ended.")
            lesson = Lesson(camera, seconds)
            lesson.update(first)
            lesson.report = self._workers.submit(learn, lesson)
            # A few that are over are kept, so that whoever comes to finish one can learn why it failed.
            over = [each for each in self._lessons if each not in running]
            self._lessons = (*over[-MOST_AT_ONCE:], *running, lesson)
        return lesson

    def get(self, identity: str) -> Lesson | None:
        return next((each for each in self._lessons if each.id == identity), None)

    def update(self, result: Result) -> None:
        for lesson in self._lessons:
            if lesson.camera.index == result.lane and not lesson.report.done():
                lesson.update(result.image)
