"""Gathering the shots of one object from whatever the user gave."""

import logging
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.embedding.views import Shot, decode_side
from edgefsl_runtime.enrollment.annotations import crops_by_name, read_annotations
from edgefsl_runtime.enrollment.enroller import Enroller
from edgefsl_runtime.enrollment.session import EnrollmentSession
from edgefsl_runtime.enrollment.subject import ADVICE, PhotoSubjects
from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.sources import photos
from edgefsl_runtime.sources.folders import Contents, left_out, list_class_folders
from edgefsl_runtime.sources.frames import Frame
from edgefsl_runtime.sources.reader import frames_only, read
from edgefsl_runtime.sources.source import Kind, Source, SourceLike, parse_source, split_folder

log = logging.getLogger(__name__)

LIVE_SECONDS = 3.0
_MOST_REASONS = 10

EnrollInput = photos.ImageLike | SourceLike | Iterable[photos.ImageLike | SourceLike]
"""An image or a source, or several. Every image and photo is kept; a run of frames gives a few views."""


def folder_objects(folder: Path) -> Mapping[str, Iterable[Path | np.ndarray]]:
    """What teaches each object: the crops of a folder that is labelled for a detector, or else its subfolder."""
    annotations = read_annotations(folder)
    return class_folders(folder) if annotations is None else crops_by_name(annotations)


def class_folders(folder: Path) -> dict[str, list[Path]]:
    """Each subfolder by its name."""
    objects = {subfolder.name: [subfolder] for subfolder in list_class_folders(folder)}
    for (subfolder,) in objects.values():
        if not ((found := Contents.of(subfolder)).photos or found.videos):
            others = f" {left_out(found.others)}" if found.others else ""
            raise SourceError(f"{subfolder} holds no photos or videos. Fill it or remove it.{others}")
    if not objects:
        raise SourceError(f"{folder} has no subfolders. Each object needs one, named after it.")
    return objects


def first_seconds(frames: Iterable[Frame], seconds: float | None) -> Iterator[Frame]:
    """The frames of a source's first `seconds`: by default `LIVE_SECONDS` of a camera, and all of a file."""
    start = None
    for frame in frames:
        limit = seconds or (LIVE_SECONDS if frame.live else float("inf"))
        if start is None and frame.live:
            log.info("Watching %s for %g seconds. Move the object about, and turn it slowly.", frame.source, limit)
        start = start or frame.captured
        if (frame.captured - start if frame.live else frame.time) >= limit:  # MJPEG's stamps are made up
            return
        yield frame


@dataclass
class ShotReader:
    """Yields the shots in what the user gave, and counts what it saw on the way."""

    enroller: Enroller
    regions: Regions
    images: EnrollInput
    seconds: float | None = None
    negative: bool = False
    frames: int = 0
    skipped: list[str] = field(default_factory=list)
    advice: str | None = None

    def __post_init__(self) -> None:
        if self.regions.boxes == ():
            raise InputError("There is nothing to enrol: give at least one box.")
        if self.seconds is not None and not 0 < self.seconds < float("inf"):
            raise InputError(f"The seconds to watch must be more than 0, not {self.seconds}.")

    def shots(self) -> Iterator[Shot]:
        subjects = PhotoSubjects(self.enroller.embedder, self._skip)
        items: Any = [self.images] if photos.is_one_item(self.images) else self.images
        for number, item in enumerate(items, 1):
            if isinstance(item, np.ndarray | Image.Image) and photos.is_one_item(item):
                yield from self._from_photo(f"image {number}", photos.load_image(item)[0], subjects)
            elif (source := parse_source(item)).kind is Kind.FOLDER and not source.photos:
                yield from self._from_folder(source, subjects)
            else:
                yield from self._from_source(source, subjects)
        yield from subjects.remaining()
        if not self.frames:
            raise InputError(f"There is nothing to enrol. {self._reasons() or 'Give at least one image.'}")
        if self.frames == subjects.refused:
            raise InputError(f"There is nothing to enrol. {self._reasons()} {ADVICE}")

    def _reasons(self) -> str:
        more = len(self.skipped) - _MOST_REASONS
        return " ".join([*self.skipped[:_MOST_REASONS], *[f"So it is with {more} more."] * (more > 0)])

    def _from_folder(self, folder: Source, subjects: PhotoSubjects) -> Iterator[Shot]:
        frames = self.frames
        for source in split_folder(folder, self._skip):
            try:
                yield from self._from_source(source, subjects)
            except SourceError as error:  # a broken video is passed over, as a broken photo is
                self._skip(str(error))
        if self.frames == frames:
            raise SourceError(" ".join([f"{folder.name} holds no readable photo or video.", *self.skipped[-1:]]))

    def _from_source(self, source: Source, subjects: PhotoSubjects) -> Iterator[Shot]:
        if source.is_still:
            for frame in self._read(source):
                yield from self._from_photo(frame.source, frame.image, subjects)
        else:
            yield from self._from_frames(source)

    def _from_photo(self, name: str, image: np.ndarray, subjects: PhotoSubjects) -> list[Shot]:
        self.frames += 1
        if self.regions.finder and not self.negative:
            return subjects.add(name, image, self.regions)
        return [Shot.of(pixels, self.enroller.size) for pixels in self.regions.pictures(image)]

    def _from_frames(self, source: Source) -> list[Shot]:
        session = EnrollmentSession(self.enroller, self.regions, negative=self.negative, source=source.name)
        with session, closing(self._read(source)) as frames:
            for frame in first_seconds(frames, self.seconds):
                (session.offer if frame.live else session.add)(frame.image)
                if session.stopped.is_set():
                    break
            shots = session.shots()
        self.frames += session.frames
        self.advice = self.advice or session.advice
        return shots

    def _read(self, source: Source) -> Generator[Frame, None, None]:
        side = decode_side(self.enroller.size) if self.regions.is_whole else None
        with closing(read(source, min_side=side)) as items:
            yield from frames_only(items, self._skip)

    def _skip(self, message: str) -> None:
        log.warning("Skipped: %s", message)
        self.skipped.append(message)
