"""Uploaded photos, which take the same way through the recogniser as files on disk."""

import io
import json
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from fastapi import UploadFile

from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.sources.photos import read_photo

MOST_BOXES = 256
_DECODING = threading.BoundedSemaphore(2)  # a photo at the size limit takes about a gigabyte to decode


@dataclass(frozen=True)
class Uploads:
    folder: str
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
    with _DECODING, tempfile.TemporaryDirectory(prefix="edgefsl-") as folder:
        uploads = Uploads(folder, {})
        for number, file in enumerate(files):
            path = Path(folder, f"{number:04}.jpg")
            with path.open("wb") as copy:
                shutil.copyfileobj(file.file, copy)
            uploads.names[str(path)] = (file.filename or "the photo")[:200]
        try:
            yield uploads
        except (InputError, SourceError) as error:
            raise type(error)(uploads.in_senders_words(str(error))) from None


def decode_frame(content: bytes) -> np.ndarray:
    """One frame of a browser's camera, as uint8 BGR."""
    with _DECODING:
        return read_photo(io.BytesIO(content), min_side=1080)


def parse_boxes(text: str | None) -> Any:
    """A form's `x1,y1,x2,y2`, or a JSON list of such boxes."""
    if not text:
        return None
    try:
        boxes = json.loads(text if text.lstrip().startswith("[") else f"[{text}]")
    except (ValueError, RecursionError):
        raise InputError("Give boxes as x1,y1,x2,y2 or as JSON: [[x1, y1, x2, y2], ...].") from None
    return within_limit(boxes)


def within_limit(boxes: list | None) -> Any:
    if boxes is not None and len(boxes) > MOST_BOXES:
        raise InputError(f"A request can have at most {MOST_BOXES} boxes.")
    return boxes
