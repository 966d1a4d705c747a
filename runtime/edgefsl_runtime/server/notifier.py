"""Waking coroutines from the frame loop, which must never wait for them."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress


class Notifier:
    """Nothing is queued for those who wait. They look at the current state when they wake, however late that is."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[asyncio.Event, asyncio.AbstractEventLoop] = {}

    def notify(self) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, {}
        for woken, loop in waiting.items():
            with suppress(RuntimeError):  # its loop has been closed
                loop.call_soon_threadsafe(woken.set)

    async def wait_for(self, condition: Callable[[], bool], timeout: float) -> bool:
        """Whether `condition` came true within `timeout` seconds."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        while True:
            woken = asyncio.Event()
            with self._lock:
                self._waiting[woken] = loop
            timer = loop.call_at(deadline, woken.set)
            try:
                if (met := condition()) or loop.time() >= deadline:
                    return met
                await woken.wait()
            finally:
                timer.cancel()
                with self._lock:
                    self._waiting.pop(woken, None)
