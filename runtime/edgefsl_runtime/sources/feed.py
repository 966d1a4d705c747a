"""Capture beside inference: a thread for each source, and one place to collect what they read."""

import atexit
import functools
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from weakref import WeakSet

from edgefsl_runtime.common.parallel import CAPTURE_THREAD
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.sources.frames import SILENCE, Frame, Notice
from edgefsl_runtime.sources.reader import read, stay_connected
from edgefsl_runtime.sources.source import Kind, Source

Prepared = TypeVar("Prepared")

# How far a file is read ahead. The byte limit keeps 4K video from filling a small device's memory.
_AHEAD_FRAMES = 32
_AHEAD_BYTES = 12 * 2**20
_PROMPT, _LONGEST_READ = 0.3, 12.0  # seconds to wait for a thread


@dataclass(frozen=True)
class Capture(Generic[Prepared]):
    """A frame that is ready for the network."""

    lane: int
    """The position of its source in the feed."""
    frame: Frame
    prepared: Prepared
    dropped: int
    """How many frames of this source were passed over so far, because newer ones had arrived."""


@dataclass
class _Lane:
    source: Source
    room: threading.Condition
    prepare: Callable[[Frame], Any]
    waiting: deque[Capture | Notice | Exception] = field(default_factory=deque)
    taken: int = 0
    """How many of its frames have been handed on."""
    ended: bool = False
    offline: bool = False
    last_frame: float | None = None
    """When it last gave one that could be prepared."""


class Feed(Generic[Prepared]):
    """Reads sources in the background. A live source offers only its newest frame; the others offer every frame.

    `preparer(source)` gives the function that prepares its frames. That runs on the source's thread, so that
    resizing overlaps with inference.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        preparer: Callable[[Source], Callable[[Frame], Prepared]],
        *,
        min_side: int | None = None,
    ) -> None:
        self._stop = threading.Event()
        lock = threading.RLock()
        self._arrival = threading.Condition(lock)
        self._lanes = [_Lane(source, threading.Condition(lock), preparer(source)) for source in sources]
        self._next_lane = 0
        self._threads = []
        for number, source in enumerate(sources):
            if source.is_live:
                items = stay_connected(source, self._stop, patient=len(sources) > 1)
            else:
                items = read(source, min_side=min_side)
            # A daemon, because a stalled network read cannot be interrupted and must not hold up the exit for ever.
            self._threads.append(
                threading.Thread(target=self._capture, args=(number, items), name=CAPTURE_THREAD, daemon=True)
            )
            self._threads[-1].start()
        _feeds_to_end().add(self)

    def __enter__(self) -> "Feed[Prepared]":
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()

    def end(self, *, at_exit: bool = False) -> None:
        self._stop.set()
        with self._arrival:
            for lane in self._lanes:
                lane.room.notify()
        start = time.monotonic()
        for lane, thread in zip(self._lanes, self._threads, strict=True):
            # FFmpeg calls into Python while it waits for the network, and crashes if the interpreter has gone by then.
            seconds = _LONGEST_READ if at_exit and lane.source.kind is Kind.STREAM else _PROMPT
            thread.join(max(0.0, start + seconds - time.monotonic()))

    def take(self, limit: int, *, timeout: float) -> list[Capture[Prepared] | Notice] | None:
        """Up to `limit` waiting items, taken from the sources in turn. Empty after `timeout`; None when all have ended.

        A source's error is raised here, after the items that came before it.
        """
        with self._arrival:
            self._notice_silence()
            self._arrival.wait_for(lambda: self._has_ended() or any(lane.waiting for lane in self._lanes), timeout)
            if self._has_ended():
                return None
            taken: list[Capture[Prepared] | Notice] = []
            idle_lanes = 0
            while len(taken) < limit and idle_lanes < len(self._lanes):
                lane = self._lanes[self._next_lane]
                self._next_lane = (self._next_lane + 1) % len(self._lanes)
                if not lane.waiting or (taken and isinstance(lane.waiting[0], Exception)):
                    idle_lanes += 1
                    continue
                idle_lanes = 0
                item = lane.waiting.popleft()
                if isinstance(item, Exception):
                    raise item
                taken.append(item)
                lane.taken += isinstance(item, Capture)
                lane.room.notify()
            return taken

    def _notice_silence(self) -> None:
        """OpenCV waits 10 seconds for a camera's frame and 30 or more for a pipeline's, while the label stands."""
        for lane in self._lanes:
            is_local = lane.source.kind in (Kind.CAMERA, Kind.PIPELINE)
            if is_local and lane.last_frame is not None and time.monotonic() - lane.last_frame > SILENCE:
                self._offer_notice(lane, Notice(lane.source.name, "offline", f"Camera {lane.source.name} is silent."))

    def _has_ended(self) -> bool:
        return all(lane.ended and not lane.waiting for lane in self._lanes)

    def _capture(self, number: int, items: Generator[Frame | Notice, None, None]) -> None:
        lane = self._lanes[number]
        try:
            with closing(items):
                for item in items:
                    if isinstance(item, Frame):
                        self._prepare_and_offer(number, item)
                    else:
                        self._offer_notice(lane, item)
                    if self._stop.is_set():
                        break
        except Exception as error:  # raised again in the thread that takes
            with self._arrival:
                lane.waiting.append(error)
        finally:
            with self._arrival:
                lane.ended = True
                if lane.source.is_live and not all(each.ended for each in self._lanes):  # or its last answer stands
                    lane.waiting.append(Notice(lane.source.name, "offline", f"{lane.source.name} has ended."))
                self._arrival.notify()

    def _prepare_and_offer(self, number: int, frame: Frame) -> None:
        lane = self._lanes[number]
        try:
            prepared = lane.prepare(frame)
        except InputError as error:  # a box outside one photo, or outside a camera that has come back smaller
            if lane.source.kind is Kind.FOLDER:
                self._offer_notice(lane, Notice(frame.source, "skipped", f"{frame.source}: {error}"))
            elif not frame.live or lane.last_frame is None:
                raise
            else:
                self._offer_notice(lane, Notice(frame.source, "offline", f"{frame.source}: {error}"))
            return
        self._offer_frame(number, frame, prepared)

    def _offer_frame(self, number: int, frame: Frame, prepared: Prepared) -> None:
        lane = self._lanes[number]
        with self._arrival:
            lane.last_frame = time.monotonic()
            if lane.offline:
                lane.offline = False
                lane.waiting.append(Notice(lane.source.name, "online", f"{lane.source.name} is online."))
            if frame.live:
                self._drop_stale_frame(lane)
            else:
                depth = min(_AHEAD_FRAMES, max(1, _AHEAD_BYTES // frame.image.nbytes))
                lane.room.wait_for(lambda: len(lane.waiting) < depth or self._stop.is_set())
            lane.waiting.append(Capture(number, frame, prepared, frame.index - lane.taken if frame.live else 0))
            self._arrival.notify()

    def _offer_notice(self, lane: _Lane, notice: Notice) -> None:
        with self._arrival:
            if notice.kind == "offline":
                if lane.offline:
                    return
                lane.offline = True
                self._drop_stale_frame(lane)
                if len(lane.waiting) > 2:  # nobody is taking; the oldest outage and recovery cancel out
                    lane.waiting.popleft()
                    lane.waiting.popleft()
            lane.waiting.append(notice)
            self._arrival.notify()

    @staticmethod
    def _drop_stale_frame(lane: _Lane) -> None:
        if lane.waiting and isinstance(lane.waiting[-1], Capture):
            lane.waiting.pop()


@functools.cache
def _feeds_to_end() -> "WeakSet[Feed]":
    """The feeds to end when the interpreter does. One stays here for as long as any of its threads runs."""

    def end_all() -> None:
        for feed in list(feeds):
            feed.end(at_exit=True)

    feeds: WeakSet[Feed] = WeakSet()
    atexit.register(end_all)
    return feeds
