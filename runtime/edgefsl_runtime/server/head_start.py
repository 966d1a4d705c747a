"""Embedding a lesson's views while it is filmed, so that the label comes as soon as the button is let go."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from edgefsl_runtime.classifier.view import digest_of
from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.embedding.views import Shot, embed_shots
from edgefsl_runtime.server.lessons import Lesson
from edgefsl_runtime.sources.source import Source

_FRAMES_PER_CANDIDATE = 3
_JUDGED_SIDE = 192


class HeadStart:
    """A backend for one lesson, which embeds no image twice. Enrolment itself goes as it always does."""

    def __init__(self, embedder: Embedder) -> None:
        self.model = embedder.model
        self._embedder = embedder
        self._known: dict[str, np.ndarray] = {}

    def candidates(self, lesson: Lesson, regions: Regions) -> Source:
        """The sharpest of every few frames. Each is embedded as a view at once, unless the device is falling behind."""

        def frames() -> Iterator[np.ndarray]:
            for frame, crops in _sharpest(lesson, regions):
                if lesson.has_time:
                    list(embed_shots((Shot.of(crop, self.model.manifest.size) for crop in crops), self))  # type: ignore[arg-type]
                yield frame

        return replace(lesson.source, images=frames())

    def embed(self, images: Sequence[np.ndarray]) -> np.ndarray:
        keys = [digest_of(image.tobytes()) for image in images]
        if new := {key: image for key, image in zip(keys, images, strict=True) if key not in self._known}:
            self._known.update(zip(new, self._embedder.embed(list(new.values())), strict=True))
        return np.stack([self._known[key] for key in keys])


def _sharpest(lesson: Lesson, regions: Regions) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    best, most = None, -1.0
    for number, frame in enumerate(lesson, 1):
        crops = [pixels for _, pixels in regions.crop(frame, (frame.shape[1], frame.shape[0]))]
        if crops and (detail := _detail(crops[0])) > most:
            best, most = (frame, crops), detail
        if best and number % _FRAMES_PER_CANDIDATE == 0:
            yield best
            best, most = None, -1.0
    if best:
        yield best


def _detail(image: np.ndarray) -> float:
    return cv2.norm(cv2.Laplacian(cv2.resize(image, (_JUDGED_SIDE, _JUDGED_SIDE)), cv2.CV_16S), cv2.NORM_L2)
