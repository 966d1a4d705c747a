"""The running recogniser that the page, the API and MQTT all look at."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from edgefsl_runtime.detection.regions import BoxesLike, Regions
from edgefsl_runtime.gallery.calibration import Calibration
from edgefsl_runtime.pipeline.counting import ObjectCounter
from edgefsl_runtime.pipeline.events import LINGER, SETTLE, EventDebouncer
from edgefsl_runtime.recognizer import Recognizer
from edgefsl_runtime.results.events import Event
from edgefsl_runtime.results.predictions import Result
from edgefsl_runtime.server.camera import Camera
from edgefsl_runtime.server.jpegs import annotated_jpeg
from edgefsl_runtime.server.lines import DrawnLines
from edgefsl_runtime.server.notifier import Notifier
from edgefsl_runtime.server.sessions import CameraSessions
from edgefsl_runtime.server.unknowns import RecentUnknowns
from edgefsl_runtime.server.virtual_cameras import BrowserCamera, as_camera
from edgefsl_runtime.sources.source import Source

log = logging.getLogger(__name__)

KEPT_EVENTS = 1000
_STUCK_AFTER = 30.0


class Service:
    """Runs the frame loop on a thread of its own. The loop only leaves results where others can fetch them.

    With no sources, the one camera is a browser's.
    """

    def __init__(
        self,
        recognizer: Recognizer,
        sources: Sequence[Source],
        *,
        regions: Regions | None = None,
        reuse: bool = True,
        settle: float = SETTLE,
        linger: float = LINGER,
        counter: ObjectCounter | None = None,
        lines_file: Path | None = None,
    ) -> None:
        self.recognizer, self.counter = recognizer, counter
        self.regions = regions or Regions()
        self.browser = None if sources else BrowserCamera()
        sources = [self.browser.source] if self.browser else [as_camera(source) for source in sources]
        self.cameras = [Camera(index, source.name) for index, source in enumerate(sources)]
        self.lines = DrawnLines(counter or ObjectCounter(), [each.name for each in sources], lines_file)
        if counter and self.regions.finder:
            self.lines.restore()
        self.sessions, self.unknowns = CameraSessions(), RecentUnknowns(recognizer)
        self.listeners: list[Callable[[Event], None]] = []
        """Called on the loop's thread, so they must not wait for anything."""
        self.watchers: list[Callable[[Camera], None]] = [self.sessions.update]
        """Likewise, when a camera's frames start or stop, or its objects change."""
        self.links: dict[str, Callable[[], dict[str, Any]]] = {}
        """What else is attached, such as a broker, and how to ask for its state."""
        self.event_counts: Counter[tuple[int, str]] = Counter()
        # Numbering from the clock keeps the numbers rising across restarts, so a client can always resume.
        self.first_event = self.last_event = time.time_ns() // 10**6
        self.ended = threading.Event()
        self.failure: Exception | None = None
        self._stopping = False
        self._new_event = Notifier()
        self._events: deque[tuple[int, Event]] = deque(maxlen=KEPT_EVENTS)
        self._debouncer = EventDebouncer(sources, settle=settle, linger=linger, counter=counter)
        self._items = recognizer.watch(*sources, roi=self.regions, reuse=reuse)
        self._heartbeat = time.monotonic()
        self._thread = threading.Thread(target=self._run, name="edgefsl-service", daemon=True)

    def __enter__(self) -> "Service":
        # A backend sets itself up for batches when it meets the first, which would stall the video while teaching.
        size = self.recognizer.model.manifest.size
        self.recognizer.embedder.embed([np.zeros((size, size, 3), np.uint8)] * self.recognizer.embedder.batch_size)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping = True
        if self.browser:
            self.browser.close()
        self._thread.join()
        self.sessions.close()
        self.unknowns.close()

    @property
    def is_healthy(self) -> bool:
        return self._thread.is_alive() and time.monotonic() - self._heartbeat < _STUCK_AFTER

    @property
    def calibration(self) -> Calibration | None:
        """The one that the frames are answered with. Asking never waits for a fit."""
        return self.recognizer.read_calibration(wait=False)

    def regions_for(self, boxes: BoxesLike | None, find: bool | None) -> Regions:
        """A request's regions. Unless it says, objects are located as for the cameras, but not in its own boxes."""
        if find is None:
            return Regions.of(boxes, self.regions.finder if boxes is None else None)
        return self.recognizer.regions(boxes, find=find)

    def annotated_jpeg(self, result: Result) -> bytes:
        """A frame with its labels and its camera's counting line drawn in."""
        return annotated_jpeg(result, self.counter.line(result.lane) if self.counter else None)

    def events_after(self, number: int) -> list[tuple[int, Event]]:
        """The kept events that came after the one of that number, each with its own."""
        return [each for each in self._events.copy() if each[0] > number]

    async def next_events(self, number: int, timeout: float) -> list[tuple[int, Event]]:
        """`events_after`, once there are any. Empty if there are none in time."""
        await self._new_event.wait_for(lambda: self.last_event > number or self.ended.is_set(), timeout)
        return self.events_after(number)

    def _run(self) -> None:
        try:
            with closing(self._items):
                for item in self._items:
                    self._heartbeat = time.monotonic()
                    if isinstance(item, Result):
                        self._on_frame(item)
                    elif item is not None:
                        log.warning("%s", item.message)
                    self._announce(self._debouncer.update(item))
                    if self._stopping:
                        break
        except Exception as error:  # raised again by whoever waits for the server
            self.failure = error
        finally:
            self._announce(self._debouncer.finish())
            for camera in self.cameras:
                camera.latest = None
                self._tell_watchers(camera)
            self.ended.set()
            self._new_event.notify()

    def _on_frame(self, result: Result) -> None:
        camera = self.cameras[result.lane]
        is_first = camera.latest is None
        camera.update(result)
        self.sessions.update(camera)
        self.unknowns.update(result)
        if camera.follow_fields(result) or is_first:
            self._tell_watchers(camera)

    def _tell_watchers(self, camera: Camera) -> None:
        for watcher in self.watchers:
            watcher(camera)

    def _announce(self, events: list[Event]) -> None:
        for event in events:
            self.cameras[event.lane].on_event(event)
            self.event_counts[event.lane, event.kind] += 1
            self._events.append((self.last_event + 1, event))
            self.last_event += 1
            for listener in self.listeners:
                listener(event)
            self._tell_watchers(self.cameras[event.lane])
            self._new_event.notify()
