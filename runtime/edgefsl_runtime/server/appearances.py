"""How a nameless thing looks from its several sides, and the file that remembers those that were dismissed."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.model.folder import Model

log = logging.getLogger(__name__)

SAME_THING = 0.85
"""The cosine between two embeddings from which they show one thing."""
MOST_DISMISSED = 200
_SAME_SIDE = 0.93
_MOST_SIDES = 16
# Sides are linked one to the next, which must not lead from a bare belt to what comes along on it.
_FARTHEST_SIDE = 0.7  # from the first
_NEW_COLOURS = 0.006  # of the picture. Turning an object brings in a third of that, and a small fruit five times.
_SETTLES_AFTER = 10.0  # seconds without a new side
_SAME_MODEL = 0.99
_HUES = (32, 32)


class Appearance:
    """An object that is turned looks less and less like its first picture, but always much like a recent one."""

    def __init__(self, sides: np.ndarray, colours: np.ndarray) -> None:
        self.sides = sides
        """(N, D) unit embeddings."""
        self.colours = colours
        """The first picture's histogram over Lab's a and b, which sums to 1."""
        self._grown = time.monotonic()

    @classmethod
    def of(cls, picture: np.ndarray, embedding: np.ndarray) -> "Appearance":
        lab = cv2.cvtColor(resize(picture, 64), cv2.COLOR_BGR2Lab)
        counts = cv2.calcHist([lab], [1, 2], None, _HUES, (0, 256, 0, 256))
        return cls(embedding[None], counts / counts.sum())

    @property
    def is_settled(self) -> bool:
        return time.monotonic() - self._grown > _SETTLES_AFTER

    def shows(self, look: "Appearance") -> bool:
        """Whether one picture, the first of `look`, is of this thing."""
        cosines = self.sides @ look.sides[0]
        return bool(cosines[0] >= SAME_THING or (cosines.max() >= SAME_THING and self.may_be(look)))

    def may_be(self, other: "Appearance") -> bool:
        """Whether nothing speaks against all of `other` being further sides of this thing."""
        if (other.sides @ self.sides[0]).min() < _FARTHEST_SIDE:
            return False
        pairs = ((self.colours, other.colours), (other.colours, self.colours))
        return all(new[cv2.dilate(old, np.ones((3, 3))) < 0.001].sum() < _NEW_COLOURS for old, new in pairs)

    def extend(self, other: "Appearance") -> bool:
        """Take over the sides of `other` that are new. Returns whether there were any."""
        before = len(self.sides)
        for embedding in other.sides if not self.is_settled and self.may_be(other) else ():
            cosines = self.sides @ embedding
            if len(cosines) < _MOST_SIDES and cosines.max() < _SAME_SIDE:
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
            reference = arrays.pop("model")
            if reference.shape != self._reference.shape or reference @ self._reference < _SAME_MODEL:
                return []
            return [
                Appearance(arrays[f"sides {number}"].astype(np.float32), arrays[f"colours {number}"])
                for number in range(len(arrays) // 2)
            ]
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            log.warning("Cannot read %s (%s), so dismissed things are listed again.", self._path, error)
            return []

    def write(self, things: Sequence[Appearance]) -> None:
        if self._path is None:
            return
        arrays = {"model": self._reference}
        for number, each in enumerate(things):
            arrays |= {f"sides {number}": each.sides.astype(np.float16), f"colours {number}": each.colours}
        try:
            with replacing(self._path) as new:
                new.touch(0o600)
                new.write_bytes(safetensors.numpy.save(arrays))
        except OSError as error:
            log.warning("Cannot write %s (%s), so dismissals last until the server stops.", self._path, error.strerror)
