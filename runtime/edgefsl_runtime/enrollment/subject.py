"""Choosing, of the objects found while enrolling, the one that is meant."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from edgefsl_runtime.detection.cutout import cut_out
from edgefsl_runtime.detection.plain import Detection
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.embedding.views import Shot
from edgefsl_runtime.enrollment.picking import ViewPicker

_DOMINANT = 2.0  # times the prominence of the next object
_FARTHER = 1.5  # times another object's distance from the photos accepted so far
_PICTURE_SIDE = 384
_MOST_COMPARED = 8
_MOST_PICKERS = 4


def picture_of(image: np.ndarray, found: Detection) -> np.ndarray:
    """The uint8 BGR picture that is stored of an object in a frame."""
    return cut_out(image, found, _PICTURE_SIDE, squash=False)


def main_object(found: Iterable[Detection]) -> Detection | None:
    """The only object, or the one that is far more prominent than the others."""
    ranked = sorted(found, key=lambda each: -each.prominence)
    if not ranked or (len(ranked) > 1 and ranked[0].prominence < _DOMINANT * ranked[1].prominence):
        return None
    return ranked[0]


class PhotoSubjects:
    """One object out of each of several photos. `skip` is told of each photo that is left out."""

    def __init__(self, embedder: Embedder, skip: Callable[[str], None]) -> None:
        self.refused = 0
        self._embedder = embedder
        self._skip = skip
        self._accepted: list[np.ndarray] = []
        self._crowded: list[tuple[str, Shot, np.ndarray]] = []

    def add(self, name: str, image: np.ndarray, found: list[Detection]) -> list[Shot]:
        """The shot of an object that is alone. One in company waits for `remaining`, which compares it with those."""
        if (main := main_object(found)) is None:
            count = f"{len(found)} objects were found in {name}, and none is clearly the main one."
            self._refuse(count if found else f"No object was found in {name}.")
            return []
        size = self._embedder.model.manifest.size
        shot = Shot.of(picture_of(image, main), size)
        if len(found) == 1:
            return [self._accept(shot)]
        others = sorted(found, key=lambda each: -each.prominence)[1:_MOST_COMPARED]
        embeddings = self._embedder.embed([shot.plain, *(cut_out(image, each, size) for each in others)])
        self._crowded.append((name, shot, embeddings))
        return []

    def remaining(self) -> Iterator[Shot]:
        for name, shot, embeddings in self._crowded:
            if self._accepted:
                distances = 1 - (embeddings @ self._embedder.embed(self._accepted).T).max(axis=1)
                if distances[0] > _FARTHER * distances.min():
                    self._refuse(f"The main object in {name} is not the one in the other photos.")
                    continue
            yield self._accept(shot)

    def _accept(self, shot: Shot) -> Shot:
        if len(self._accepted) < _MOST_COMPARED:
            self._accepted.append(shot.plain)
        return shot

    def _refuse(self, message: str) -> None:
        self.refused += 1
        self._skip(message)


class VideoSubject:
    """The views of one track in a run of frames: the one that is most prominent over all of it."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._pickers: dict[int, ViewPicker] = {}
        self._seen: Counter[int] = Counter()
        self._prominence: defaultdict[int, float] = defaultdict(float)

    def add(self, image: np.ndarray, tracks: dict[int, Detection]) -> None:
        self._seen.update(tracks.keys())
        main = main_object(tracks.values())
        for number, found in tracks.items():
            if found is main:
                self._prominence[number] += found.prominence
                if number not in self._pickers and len(self._pickers) == _MOST_PICKERS:
                    del self._pickers[min(self._pickers, key=self._prominence.__getitem__)]
                self._pickers.setdefault(number, ViewPicker(self._embedder)).add(picture_of(image, found))

    def pick(self) -> list[Shot]:
        # Something that lay there all along is the main object only until the real one is brought in.
        leading = [number for number, picker in self._pickers.items() if 2 * picker.frames > self._seen[number]]
        return self._pickers[max(leading, key=self._prominence.__getitem__)].pick() if leading else []
