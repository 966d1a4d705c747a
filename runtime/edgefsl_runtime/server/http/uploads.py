"""Uploaded photos, which take the same way through the recogniser as files on disk."""

import io
import json
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.server.http.admission import MOST_MEMORY, Lane, Load, Turn
from edgefsl_runtime.sources.photos import read_photo

MOST_BOXES = 256
MOST_SHEET_BYTES = 8 * 2**20
_FRAME_MEMORY = MOST_MEMORY // 4  # whatever takes frames keeps a few
_SHEET_MEMORY = 60  # bytes for each of a sheet's own, once its cells are strings


@dataclass(frozen=True)
class Uploads:
    names: dict[str, str]
    """For each file's place on disk, what its sender calls it."""
    turn: Turn

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(self.names)

    def in_senders_words(self, message: str) -> str:
        for path, name in self.names.items():
            message = message.replace(path, name)
        return message


@asynccontextmanager
async def _admitted(request: Request, lane: Lane, weigh: Callable[[dict[str, str]], Load]) -> AsyncIterator[Uploads]:
    """The files of a request's form, on disk, once its turn has come."""
    files = [each for _, each in (await request.form()).multi_items() if isinstance(each, UploadFile)]
    with tempfile.TemporaryDirectory(prefix="edgefsl-") as folder:
        names = await run_in_threadpool(_save, files, Path(folder))
        async with request.app.state.admission.turn(request, lane, await run_in_threadpool(weigh, names)) as turn:
            uploads = Uploads(names, turn)
            try:
                yield uploads
            except (InputError, SourceError) as error:
                error.args = tuple(map(uploads.in_senders_words, error.args))
                raise


def _save(files: Sequence[UploadFile], folder: Path) -> dict[str, str]:
    """Names of our own make each file count as a photo. FFmpeg would follow a playlist's paths."""
    names = {}
    for number, file in enumerate(files):
        path = folder / f"{number:04}.jpg"
        with file.file, path.open("wb") as copy:
            shutil.copyfileobj(file.file, copy)
        names[str(path)] = (file.filename or "the photo")[:200]
    return names


def _photos(lane: Lane) -> Any:
    async def photos(request: Request) -> AsyncIterator[Uploads]:
        form = await request.form()
        reduced = not (request.app.state.service.regions.finder or any(map(form.get, ("roi", "find", "frames"))))
        most = _FRAME_MEMORY if form.get("frames") else MOST_MEMORY

        def weigh(names: dict[str, str]) -> Load:
            return Load.of_photos([Load.of_photo(*each, reduced=reduced, most=most) for each in names.items()])

        async with _admitted(request, lane, weigh) as uploads:
            yield uploads

    return Depends(photos, scope="function")


async def _sheet(request: Request) -> AsyncIterator[Uploads]:
    def weigh(names: dict[str, str]) -> Load:
        if (size := sum(Path(path).stat().st_size for path in names)) > MOST_SHEET_BYTES:
            raise HTTPException(413, f"The sheet is larger than the limit of {MOST_SHEET_BYTES >> 20} MB. Split it.")
        return Load(_SHEET_MEMORY * size)

    async with _admitted(request, "teaching", weigh) as uploads:
        yield uploads


PhotosToAsk = Annotated[Uploads, _photos("asking")]
PhotosToTeach = Annotated[Uploads, _photos("teaching")]
Sheet = Annotated[Uploads, Depends(_sheet, scope="function")]


async def read_frame(request: Request, min_side: int | None) -> np.ndarray:
    """The uint8 BGR picture that is a request's body."""
    content = io.BytesIO(await request.body())
    load = await run_in_threadpool(Load.of_photo, content, "The frame", reduced=False, most=_FRAME_MEMORY)
    async with request.app.state.admission.turn(request, "asking", load):
        return await run_in_threadpool(read_photo, content, min_side=min_side)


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
