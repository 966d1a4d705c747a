"""One source as the server sees it: its newest answer, and how often viewers get a picture of that."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from edgefsl_runtime.common.parallel import core_count
from edgefsl_runtime.display.overlay import RateMeter
from edgefsl_runtime.results.events import Event
from edgefsl_runtime.results.predictions import Result
from edgefsl_runtime.server.notifier import Notifier

# Pictures a second for viewers. While recognition cannot keep up with the camera, it has the processor first.
_VIEW_RATE = 30
_VIEW_RATE_UNDER_LOAD = 8
_BUSY = 0.75


@dataclass(frozen=True)
class _Rendering:
    frame: int
    made: float
    content: "asyncio.Future[bytes]"


class _Load:
    """The share of the processor that this process has used of late."""

    def __init__(self) -> None:
        self._at, self._used, self._share = time.monotonic(), time.process_time(), 0.0

    def share(self) -> float:
        if (seconds := time.monotonic() - self._at) >= 0.5:
            self._share = (time.process_time() - self._used) / seconds / core_count()
            self._at, self._used = time.monotonic(), time.process_time()
        return self._share


class Camera:
    """The frame loop writes, and any thread reads. Viewers come from one event loop."""

    def __init__(self, index: int, name: str) -> None:
        self.index, self.name = index, name
        self.latest: Result | None = None
        """None while it is offline."""
        self.last: Result | None = None
        """The same, but it stays through an outage."""
        self.problem: str | None = None
        self.present: tuple[Event, ...] = ()
        """The `appeared` of each object that has not left."""
        self.frames = 0
        self._meter = RateMeter()
        self._recent_drops: deque[int] = deque([0], maxlen=30)
        self._notifier, self._load = Notifier(), _Load()
        self._renderings: dict[Callable[[Result], bytes], _Rendering] = {}

    @property
    def rate(self) -> float:
        return self._meter.rate if self.latest else 0.0

    @property
    def dropped(self) -> int:
        return self.last.dropped if self.last else 0

    @property
    def age(self) -> float:
        return latest.age if (latest := self.latest) else 0.0

    def update(self, result: Result) -> None:
        self._meter.tick()
        self._recent_drops.append(result.dropped)
        self.last = self.latest = result
        self.frames += 1
        self._notifier.notify()

    def follow_fields(self, result: Result) -> bool:
        """Whether the fields of an object that is present have changed, such as its price."""
        fields = {each.label: each.data for each in result.predictions}
        if is_stale := any(fields.get(each.label, each.data) != each.data for each in self.present):
            self.present = tuple(replace(each, data=fields.get(each.label, each.data)) for each in self.present)
        return is_stale

    def on_event(self, event: Event) -> None:
        if event.kind == "appeared":
            self.present += (event,)
        elif event.kind == "left":
            self.present = tuple(each for each in self.present if each.presentation != event.presentation)
        elif event.kind == "offline":
            self.latest, self.problem, self._meter = None, event.message, RateMeter()
        elif event.kind == "online":
            self.problem = None

    def to_dict(self) -> dict[str, Any]:
        latest = self.latest
        return {
            "camera": self.index,
            "source": self.name,
            "online": latest is not None,
            "problem": self.problem,
            "fps": round(self.rate, 1),
            "frames": self.frames,
            "dropped": self.dropped,
            "present": [event.to_dict() for event in self.present],
            "predictions": [prediction.to_dict() for prediction in latest.predictions] if latest else [],
        }

    async def next_result(self, after: int | None, timeout: float) -> Result | None:
        """The newest result, once it is another than frame `after`."""
        fresh = await self._notifier.wait_for(lambda: (now := self.latest) is not None and now.frame != after, timeout)
        return self.latest if fresh else None

    async def view(self, render: Callable[[Result], bytes], after: int | None) -> tuple[int, bytes] | None:
        """The number and rendering of a recent frame other than `after`. None if there is none within a second.

        All viewers share each rendering, so a second viewer costs next to nothing, and no viewer costs nothing.
        """
        under_load = self._recent_drops[-1] - self._recent_drops[0] >= 3 or self._load.share() > _BUSY
        period = 1 / _VIEW_RATE_UNDER_LOAD if under_load else 0.8 / _VIEW_RATE  # with room for a camera's jitter
        if (last := self._renderings.get(render)) and last.frame == after:
            await asyncio.sleep(last.made + period - time.monotonic())
        if (result := await self.next_result(after, 1.0)) is None:
            return None
        last, now = self._renderings.get(render), time.monotonic()
        if last is None or last.frame == after or (last.frame != result.frame and now - last.made >= period):
            content = asyncio.get_running_loop().run_in_executor(None, render, result)
            last = self._renderings[render] = _Rendering(result.frame, now, content)
        return last.frame, await asyncio.shield(last.content)
