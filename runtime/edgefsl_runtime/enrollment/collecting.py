"""Gathering the shots of one object from whatever the user gave."""

import logging
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from edgefsl_runtime.backends.contract import Backend
from edgefsl_runtime.enrollment.picking import ViewPicker
from edgefsl_runtime.enrollment.views import PICTURE_SIDE, Shot
from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.live.regions import Regions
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

Material = ImageLike | SourceLike | Iterable[ImageLike | SourceLike]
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

    backend: Backend
    regions: Regions
    seconds: float | None = None
    allow_dark: bool = False
    frames: int = 0
    skipped: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.seconds is not None and not 0 < self.seconds < float("inf"):
            raise InputError(f"The seconds to watch must be more than 0, not {self.seconds}.")

    def shots(self, material: Material) -> Iterator[Shot]:
        items: Any = [material] if is_one_item(material) else material
        for item in items:
            if isinstance(item, np.ndarray | Image.Image) and is_one_item(item):
                yield from self._from_photo(*load_image(item))
            elif (source := parse_source(item)).is_still:
                for frame in self._read(source):
                    yield from self._from_photo(frame.image, frame.size_wh)
            else:
                yield from self._from_frames(source)
        if not self.frames:
            raise InputError("There is nothing to enrol: give at least one image.")

    def _from_photo(self, image: np.ndarray, size_wh: tuple[int, int]) -> Iterator[Shot]:
        self.frames += 1
        for _, pixels in self.regions.crop(image, size_wh):
            yield Shot.of(pixels, self.backend.model.manifest.size)

    def _from_frames(self, source: Source) -> Iterator[Shot]:
        picker = ViewPicker(self.backend, allow_dark=self.allow_dark)
        with closing(self._read(source)) as frames:
            for frame in frames:
                seconds = self.seconds or (LIVE_SECONDS if frame.live else float("inf"))
                if frame.live and frame.index == 0:
                    log.info("Watching %s for %g seconds. Turn the object slowly.", source.name, seconds)
                if frame.time >= seconds:
                    break
                self.frames += 1
                for _, pixels in self.regions.crop(frame.image, frame.size_wh):
                    picker.add(pixels)
        shots = picker.pick()
        if not shots:
            raise SourceError(
                f"{source.name} gave no usable frame: all were black. Check the light and the lens cover."
            )
        yield from shots

    def _read(self, source: Source) -> Generator[Frame, None, None]:
        side = self.regions.decode_side(max(PICTURE_SIDE * 2 // 3, self.backend.model.manifest.size))
        with closing(read(source, min_side=side)) as items:
            for item in items:
                if isinstance(item, Notice):
                    log.warning("Skipped: %s", item.message)
                    self.skipped.append(item.message)
                else:
                    yield item
