"""Gathering the shots of one object from whatever the user gave."""

import logging
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.embedding.views import PICTURE_SIDE, Shot
from edgefsl_runtime.enrollment.picking import ViewPicker
from edgefsl_runtime.enrollment.subject import PhotoSubjects, VideoSubject, picture_of
from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.sources.frames import Frame, Notice
from edgefsl_runtime.sources.photos import (
    ImageLike,
    is_one_item,
    list_class_folders,
    list_files,
    list_photos,
    load_image,
)
from edgefsl_runtime.sources.reader import read
from edgefsl_runtime.sources.source import Source, SourceLike, parse_source

log = logging.getLogger(__name__)

LIVE_SECONDS = 3.0
VIDEO_SUFFIXES = frozenset((".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"))
_ADVICE = "Show it alone, with plain surface all around it, or leave out --find and mark it with --roi."

EnrollInput = ImageLike | SourceLike | Iterable[ImageLike | SourceLike]
"""An image or a source, or several. Every image and photo is kept; a run of frames gives a few views."""


def class_folders(folder: Path) -> dict[str, list[Path]]:
    """For each subfolder's name, the subfolder if it holds photos, and the videos in it."""
    objects = {}
    for subfolder in list_class_folders(folder):
        videos = list_files(subfolder, VIDEO_SUFFIXES)
        objects[subfolder.name] = [*([subfolder] if list_photos(subfolder) else []), *videos]
        if not objects[subfolder.name]:
            raise SourceError(f"{subfolder} holds no photos or videos. Fill it or remove it.")
    if not objects:
        raise SourceError(f"{folder} has no subfolders. Each object needs one, named after it.")
    return objects


@dataclass
class Collector:
    """Yields the shots in some material, and counts what it saw on the way."""

    embedder: Embedder
    regions: Regions
    seconds: float | None = None
    allow_dark: bool = False
    """For negatives, which need show no object."""
    frames: int = 0
    skipped: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.seconds is not None and not 0 < self.seconds < float("inf"):
            raise InputError(f"The seconds to watch must be more than 0, not {self.seconds}.")

    def shots(self, material: EnrollInput) -> Iterator[Shot]:
        subjects = PhotoSubjects(self.embedder, self._skip)
        items: Any = [material] if is_one_item(material) else material
        for number, item in enumerate(items, 1):
            if isinstance(item, np.ndarray | Image.Image) and is_one_item(item):
                yield from self._from_photo(f"image {number}", *load_image(item), subjects)
            elif (source := parse_source(item)).is_still:
                for frame in self._read(source):
                    yield from self._from_photo(frame.source, frame.image, frame.size_wh, subjects)
            else:
                yield from self._from_frames(source)
        yield from subjects.remaining()
        if not self.frames:
            reason = self.skipped[-1] if self.skipped else "Give at least one image."
            raise InputError(f"There is nothing to enrol. {reason}")
        if self.frames == subjects.refused:
            raise InputError(f"There is nothing to enrol. {self.skipped[-1]} {_ADVICE}")

    @property
    def _needs_subject(self) -> bool:
        return self.regions.find and not self.allow_dark

    def _from_photo(
        self, name: str, image: np.ndarray, size_wh: tuple[int, int], subjects: PhotoSubjects
    ) -> list[Shot]:
        self.frames += 1
        if self._needs_subject:
            return subjects.add(name, image, list(self.regions.search(image, size_wh).values()))
        return [Shot.of(pixels, self.embedder.model.manifest.size) for pixels in self._everything(image, size_wh)]

    def _from_frames(self, source: Source) -> list[Shot]:
        with closing(self._watch(source)) as frames:
            if self._needs_subject:
                subject, regions = VideoSubject(self.embedder), self.regions.following()
                for frame in frames:
                    subject.add(frame.image, regions.search(frame.image, frame.size_wh))
                if not (shots := subject.pick()):
                    raise SourceError(f"{source.name} showed no object that stands out as the one to learn. {_ADVICE}")
                return shots
            picker = ViewPicker(self.embedder, allow_dark=self.allow_dark)
            for frame in frames:
                for pixels in self._everything(frame.image, frame.size_wh):
                    picker.add(pixels)
        if not (shots := picker.pick()):
            raise SourceError(
                f"{source.name} gave no usable frame: all were black. Check the light and the lens cover."
            )
        return shots

    def _everything(self, image: np.ndarray, size_wh: tuple[int, int]) -> list[np.ndarray]:
        """The pixels of each region. What `find` takes for objects in a negative is all negative."""
        found = self.regions.search(image, size_wh).values() if self.regions.find else ()
        pictures = [picture_of(image, each) for each in found]
        return pictures or [pixels for _, pixels in self.regions.crop(image, size_wh)]

    def _watch(self, source: Source) -> Generator[Frame, None, None]:
        with closing(self._read(source)) as frames:
            start = None
            for frame in frames:
                start = start or frame.captured
                seconds = self.seconds or (LIVE_SECONDS if frame.live else float("inf"))
                if frame.live and frame.index == 0:
                    log.info("Watching %s for %g seconds. Turn the object slowly.", source.name, seconds)
                if (frame.captured - start if frame.live else frame.time) >= seconds:  # MJPEG's stamps are made up
                    break
                self.frames += 1
                yield frame

    def _read(self, source: Source) -> Generator[Frame, None, None]:
        side = self.regions.decode_side(max(PICTURE_SIDE * 2 // 3, self.embedder.model.manifest.size))
        with closing(read(source, min_side=side)) as items:
            for item in items:
                if isinstance(item, Notice):
                    self._skip(item.message)
                else:
                    yield item

    def _skip(self, message: str) -> None:
        log.warning("Skipped: %s", message)
        self.skipped.append(message)
