"""Which uploads are worked on, which wait, and which are refused. A small file can hold an enormous picture."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import BinaryIO, Literal, TypeVar

from fastapi import HTTPException, Request
from PIL import Image

from edgefsl_runtime.common.memory import release_freed_memory
from edgefsl_runtime.common.parallel import core_count
from edgefsl_runtime.server.http.bodies import too_busy
from edgefsl_runtime.server.notifier import Notifier
from edgefsl_runtime.sources.colour import is_beyond_srgb
from edgefsl_runtime.sources.photos import read_header

MOST_PIXELS = 1000 * 10**6
"""In the photos of one request, and in those of all the requests that wait."""
MOST_WAITING = 256
MOST_MEMORY = 560 * 10**6
"""Bytes that decoding one photo may need."""
SPARE_MEMORY = 80 * 10**6
"""What all may need beyond that, so that the largest upload does not hold up small ones."""
_BULK_PIXELS = 40 * 10**6

Item = TypeVar("Item")
Lane = Literal["asking", "teaching", "bulk"]


@dataclass(frozen=True)
class Load:
    """What an upload will cost, known before any of it is decoded."""

    memory: int = 0
    pixels: int = 0

    @classmethod
    def of_photo(cls, file: str | BinaryIO, name: str, *, reduced: bool, most: int = MOST_MEMORY) -> "Load":
        """`reduced` if a JPEG will be decoded small. A file that the reader refuses costs nothing."""
        if (header := read_header(file)) is None:
            return cls()
        pixels, each = header.width * header.height, _bytes_a_pixel(header, reduced=reduced)
        if each * pixels > most:
            limit = f"the limit of {most // each // 10**6} for such an upload"
            raise HTTPException(413, f"{name} has {pixels / 10**6:.0f} megapixels, more than {limit}. Scale it down.")
        return cls(each * pixels, pixels)

    @classmethod
    def of_photos(cls, loads: Sequence["Load"]) -> "Load":
        """They are decoded in turn."""
        if (pixels := sum(each.pixels for each in loads)) > MOST_PIXELS:
            limit = f"the limit of {MOST_PIXELS // 10**6:,} for one request"
            advice = f"The photos have {pixels // 10**6:,} megapixels in all, more than {limit}. Send fewer at a time."
            raise HTTPException(413, advice)
        return cls(max((each.memory for each in loads), default=0), pixels)


def _bytes_a_pixel(header: Image.Image, *, reduced: bool) -> int:
    """About the peak that was measured for each kind of photo, with every copy on the way to BGR."""
    if reduced and header.format in ("JPEG", "MPO"):
        return 8 if header.mode == "CMYK" else 4
    tags = not header.info.get("icc_profile") and header.info.get("nclx_profile")
    if tags and is_beyond_srgb(tags["color_primaries"], tags["transfer_characteristics"]):
        return 35
    is_plain = header.mode in ("1", "L", "P", "RGB") and not header.has_transparency_data
    return 11 if is_plain and header.format in ("JPEG", "MPO", "PNG", "HEIF", "BMP") else 20


@dataclass(frozen=True, eq=False)
class Turn:
    """One request's claim on the server."""

    load: Load
    sender_left: threading.Event
    server_ended: threading.Event

    def check(self) -> None:
        if self.server_ended.is_set():
            raise HTTPException(503, "The server is stopping, so nothing was changed. Try again when it is back.")
        if self.sender_left.is_set():
            raise HTTPException(400, "The sender has left, so nothing was changed.")

    def while_wanted(self, items: Iterable[Item]) -> Iterator[Item]:
        """`items`, or an error as soon as nobody would hear the answer."""
        for item in items:
            self.check()
            yield item
        self.check()


class Admission:
    """Those that wait hold no thread, and bulk teaching, which can take minutes, leaves room for all else."""

    def __init__(self, ended: threading.Event) -> None:
        self._ended, self._changed = ended, Notifier()
        self._places: dict[Lane, int] = {"asking": max(2, core_count() // 2), "teaching": 2, "bulk": 1}
        self._memory = MOST_MEMORY + SPARE_MEMORY
        self.waiting: set[Turn] = set()

    @asynccontextmanager
    async def turn(self, request: Request, lane: Lane, load: Load) -> AsyncIterator[Turn]:
        """Wait for a place and for memory. The request's body must have been read."""
        lane = "bulk" if lane == "teaching" and load.pixels > _BULK_PIXELS else lane
        turn = Turn(load, threading.Event(), self._ended)
        watching = asyncio.create_task(self._watch(request, turn))
        try:
            await self._wait(turn, lane)
            self._places[lane] -= 1
            self._memory -= load.memory
            try:
                yield turn
            finally:
                self._places[lane] += 1
                self._memory += load.memory
                if load.memory > SPARE_MEMORY:
                    release_freed_memory()
                self._changed.notify()
        finally:
            watching.cancel()

    async def _wait(self, turn: Turn, lane: Lane) -> None:
        def has_room() -> bool:
            turn.check()
            return self._places[lane] > 0 and turn.load.memory <= self._memory

        if has_room():
            return
        pixels = sum(each.load.pixels for each in (turn, *self.waiting))
        if pixels > MOST_PIXELS or len(self.waiting) >= MOST_WAITING:
            raise too_busy()
        self.waiting.add(turn)
        try:
            while not await self._changed.wait_for(has_room, 0.25):  # nothing announces that the server has ended
                pass
        finally:
            self.waiting.remove(turn)

    async def _watch(self, request: Request, turn: Turn) -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        turn.sender_left.set()
        self._changed.notify()
