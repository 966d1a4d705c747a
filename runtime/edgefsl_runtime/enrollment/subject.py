"""Choosing, of the objects found in photos, the one that is meant."""

import logging
from collections.abc import Callable, Iterator

import numpy as np

from edgefsl_runtime.detection.cutout import cut_out, picture_of
from edgefsl_runtime.detection.regions import Regions, main_object
from edgefsl_runtime.detection.suppression import distinct
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.embedding.views import Shot
from edgefsl_runtime.results.boxes import Box, Detection, area, overlap

log = logging.getLogger(__name__)

_SURE, _FAINT = 0.6, 0.25  # objectness
_WHOLE = 1.5  # times the main box's area; another box there that is so large may be the whole thing
_LARGE = 0.1  # of the picture
_FARTHER = 1.5  # times another object's distance from the photos accepted so far
_MOST_COMPARED = 8
ADVICE = "Show it alone, with plain surface all around it, or leave out --find and mark it with --roi."


class PhotoSubjects:
    """One object out of each of several photos. `skip` is told of each photo that is left out."""

    def __init__(self, embedder: Embedder, skip: Callable[[str], None]) -> None:
        self.refused = 0
        self._embedder = embedder
        self._skip = skip
        self._accepted: list[np.ndarray] = []
        self._crowded: list[tuple[str, Shot, np.ndarray]] = []

    def add(self, name: str, image: np.ndarray, regions: Regions) -> list[Shot]:
        """The shot of an object that is alone. One in company waits for `remaining`, which compares it with those.

        In clutter, where no object clearly is the subject, the whole photo is: a scrap of it would teach nothing.
        """
        size, proposals, searched = self._embedder.model.manifest.size, regions.proposals(image), regions.crop(image)
        main = main_object(found := distinct(proposals))
        if not regions.is_plain(image) and not _is_subject(main, proposals, searched):
            log.info("No object stands out in %s, so all of it is learnt.", name)
            return [Shot.of(pixels, size) for _, pixels in searched]
        if main is None:
            count = f"{len(found)} objects were found in {name}, and none is clearly the main one."
            self._refuse(count if found else f"No object was found in {name}.")
            return []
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


def _is_subject(main: Detection | None, proposals: list[Detection], searched: list[tuple[Box, np.ndarray]]) -> bool:
    """Whether the main object of a cluttered photo is beyond doubt. An outline there is only some patch of colour."""
    if main is None or main.outline is not None or main.objectness < _SURE:
        return False
    others = [(each.box, overlap(each.box, main.box) > 0.5) for each in proposals if each.objectness > _FAINT]
    if any(is_on_it and area(box) > _WHOLE * area(main.box) for box, is_on_it in others):
        return False
    return area(main.box) > _LARGE * min(area(box) for box, _ in searched) or all(is_on_it for _, is_on_it in others)
