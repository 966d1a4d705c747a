"""The default finder: the plain-surface search where the surface is plain, and the light finder for all else."""

import logging
import threading
from dataclasses import replace

import numpy as np

from edgefsl_runtime.detection.finder import Finder
from edgefsl_runtime.detection.learnt.light import LightFinder
from edgefsl_runtime.detection.plain import survey
from edgefsl_runtime.detection.suppression import distinct
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.errors import ModelError
from edgefsl_runtime.results.boxes import NEUTRAL, Box, Detection, area, around, overlap

log = logging.getLogger(__name__)

_INSIDE = 0.75  # of a box
_LEAST_SPARE = 0.2  # objectness
_EDGE = 0.01  # of the picture
_FILLED = 0.7  # of a patch's box, by the one round the objects that are said to make it up


class AutoFinder(Finder):
    def __init__(self, embedder: Embedder) -> None:
        super().__init__(embedder)
        self._light: Finder | None = None
        self._is_tried, self._lock = False, threading.Lock()

    def glance(self, image: np.ndarray) -> list[Detection] | None:
        patches, is_plain = survey(image)
        return patches if is_plain or not self._open_light() else None

    def find(self, image: np.ndarray) -> list[Detection]:
        patches, is_plain = survey(image)
        if (is_plain and not patches) or (light := self._open_light()) is None:
            return patches
        guesses = light.find(image)
        if not is_plain:
            return guesses
        likely = distinct(guesses)
        found = dict.fromkeys(each for patch in patches for each in _objects_in(patch, likely, image))
        # The other boxes are reported only if they resemble a taught object more than the patches there do.
        spare = [replace(each, objectness=min(each.objectness, NEUTRAL)) for each in guesses if each not in found]
        return sorted([*found, *(each for each in spare if each.objectness > _LEAST_SPARE)], key=lambda each: each.box)

    def close(self) -> None:
        if self._light:
            self._light.close()

    def _open_light(self) -> Finder | None:
        """On first need. A device that cannot fetch its trunk still finds objects on a plain surface."""
        with self._lock:
            if not self._is_tried:
                try:
                    self._light = LightFinder(self.embedder)
                except ModelError as error:
                    log.warning("Objects are found only on a plain surface, and if they do not touch. %s", error)
                self._is_tried = True
            return self._light


def _objects_in(patch: Detection, likely: list[Detection], image: np.ndarray) -> list[Detection]:
    """What differs from the surface in one place: one object, several that touch, or one and the arm that holds it."""
    parts = [each for each in likely if area(each.box) < area(patch.box) and overlap(each.box, patch.box) > _INSIDE]
    if not parts or any(area(each.box) > _FILLED * area(patch.box) for each in parts):
        return [patch]
    fills = area(whole := around(each.box for each in parts)) > _FILLED * area(patch.box)
    is_held = not fills and _is_at_edge(patch.box, image) and not _is_at_edge(whole, image)
    return parts if is_held or (fills and len(parts) > 1) else [patch]


def _is_at_edge(box: Box, image: np.ndarray) -> bool:
    height, width = image.shape[:2]
    return min(box[0], box[1], width - box[2], height - box[3]) < _EDGE * max(width, height)
