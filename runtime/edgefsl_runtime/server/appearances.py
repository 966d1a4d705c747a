"""How a nameless thing looks from its several sides, and the file that remembers those that were dismissed."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.model.folder import Model

log = logging.getLogger(__name__)

SAME_THING = 0.85
"""The cosine between two embeddings from which they show one thing."""
MOST_DISMISSED = 200
_SAME_SIDE = 0.93
_MOST_SIDES = 16
# Sides are linked one to the next, which must not lead from a bare table to what is put on it later.
_FARTHEST_SIDE = 0.65  # from the first
_SETTLES_AFTER = 10.0  # seconds without a new side
_SAME_MODEL = 0.99


class Appearance:
    """An object that is turned looks less and less like its first picture, but always much like a recent one."""

    def __init__(self, sides: np.ndarray) -> None:
        self.sides = sides
        """(N, D) unit embeddings."""
        self._grown = time.monotonic()

    @property
    def is_settled(self) -> bool:
        return time.monotonic() - self._grown > _SETTLES_AFTER

    def shows(self, embedding: np.ndarray) -> bool:
        return bool((self.sides @ embedding).max() >= SAME_THING)

    def extend(self, embeddings: np.ndarray) -> bool:
        """Keep those of (N, D) `embeddings` that are new sides of the thing. Returns whether there were any."""
        before = len(self.sides)
        for embedding in () if self.is_settled else embeddings:
            cosines = self.sides @ embedding
            if len(cosines) < _MOST_SIDES and cosines.max() < _SAME_SIDE and cosines[0] >= _FARTHEST_SIDE:
                self.sides, self._grown = np.vstack([self.sides, embedding]), time.monotonic()
        return len(self.sides) > before


class DismissedFile:
    """`GALLERY.dismissed`. It is no part of the gallery, as a dismissal changes no answer and is not shared."""

    def __init__(self, gallery: Path | None, model: Model) -> None:
        self._path = gallery and Path(f"{gallery}.dismissed")
        self._reference = model.reference[0]

    def read(self) -> list[Appearance]:
        """Nothing, if another model has made the embeddings."""
        if self._path is None or not self._path.exists():
            return []
        try:
            arrays = safetensors.numpy.load(self._path.read_bytes())
            if (reference := arrays.pop("model")).shape != self._reference.shape:
                return []
            things = [arrays[key].astype(np.float32).reshape(-1, len(reference)) for key in sorted(arrays)]
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            log.warning("Cannot read %s (%s), so dismissed things are listed again.", self._path, error)
            return []
        return [Appearance(each) for each in things if len(each)] if reference @ self._reference >= _SAME_MODEL else []

    def write(self, things: Sequence[Appearance]) -> None:
        if self._path is None:
            return
        arrays = {f"{number:04}": each.sides.astype(np.float16) for number, each in enumerate(things)}
        try:
            with replacing(self._path) as new:
                new.touch(0o600)
                new.write_bytes(safetensors.numpy.save({**arrays, "model": self._reference}))
        except OSError as error:
            log.warning("Cannot write %s (%s), so dismissals last until the server stops.", self._path, error.strerror)
