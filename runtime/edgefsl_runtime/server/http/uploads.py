"""Uploaded photos, which take the same way through the recogniser as files on disk."""

import asyncio
import json
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastapi import Request, UploadFile

from edgefsl_runtime.common.parallel import core_count
from edgefsl_runtime.errors import InputError, SourceError

MOST_BOXES = 256


class UploadLimiter:
    """How many uploads are worked on at once: a photo at the size limit takes about a gigabyte to decode.

    Those that wait hold no thread, and teaching, which can take minutes, never holds up a question.
    """

    def __init__(self) -> None:
        self.asking, self.teaching = asyncio.Semaphore(max(2, core_count() // 2)), asyncio.Semaphore(2)


def limiter_of(request: Request) -> UploadLimiter:
    return request.app.state.limiter


async def predict_slot(request: Request) -> AsyncIterator[None]:
    async with limiter_of(request).asking:
        yield


async def enroll_slot(request: Request) -> AsyncIterator[None]:
    async with limiter_of(request).teaching:
        yield


@dataclass(frozen=True)
class Uploads:
    names: dict[str, str]
    """For each file's place on disk, what its sender calls it."""

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(self.names)

    def in_senders_words(self, message: str) -> str:
        for path, name in self.names.items():
            message = message.replace(path, name)
        return message


@contextmanager
def saved(files: Sequence[UploadFile]) -> Iterator[Uploads]:
    """The files under names of our own, which make each count as a photo. FFmpeg would follow a playlist's paths."""
    with tempfile.TemporaryDirectory(prefix="edgefsl-") as folder:
        uploads = Uploads({})
        for number, file in enumerate(files):
            path = Path(folder, f"{number:04}.jpg")
            with path.open("wb") as copy:
                shutil.copyfileobj(file.file, copy)
            uploads.names[str(path)] = (file.filename or "the photo")[:200]
        try:
            yield uploads
        except (InputError, SourceError) as error:
            error.args = tuple(map(uploads.in_senders_words, error.args))
            raise


def parse_boxes(text: str | None) -> Any:
    """A form's `x1,y1,x2,y2`, or a JSON list of such boxes."""
    if not text:
        return None
    try:
        boxes = json.loads(text if text.lstrip().startswith("[") else f"[{text}]", parse_int=float)
    except (ValueError, RecursionError):
        raise InputError("Give boxes as x1,y1,x2,y2 or as JSON: [[x1, y1, x2, y2], ...].") from None
    return within_limit(boxes)


def within_limit(boxes: list | None) -> Any:
    if boxes is not None and len(boxes) > MOST_BOXES:
        raise InputError(f"A request can have at most {MOST_BOXES} boxes.")
    return boxes
