"""From pictures to views."""

import io
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edgefsl_runtime.classifier.view import ROWS_PER_VIEW, View, digest_of
from edgefsl_runtime.embedding.augment import expand
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.embedding.restaging import restage
from edgefsl_runtime.imaging.outline import outline_of, with_outline
from edgefsl_runtime.imaging.preprocess import rescale, resize
from edgefsl_runtime.sources.photos import read_photo

PICTURE_SIDE = 512
"""The longest side of a stored picture: enough to zoom into, and to embed again with a larger model."""
_VIEWS_PER_BATCH = 5
_FULL_COLOUR = (7, 0x111111)  # JPEG sampling of 4:4:4, by number: Debian 12's OpenCV has no name for it, and ignores it


@dataclass(frozen=True)
class Shot:
    """A picture on its way to becoming a view."""

    picture: np.ndarray
    """uint8 BGR, at most `PICTURE_SIDE` on its longer side."""
    plain: np.ndarray
    """uint8 (size, size, 3): exactly what the network would be given for the original."""
    stored: bytes | None = None
    """The picture's JPEG, if it has been stored before."""
    vectors: np.ndarray | None = None
    """float32 (rows, D): its first rows, or all of them, if those have been embedded already."""

    @classmethod
    def of(cls, image: np.ndarray, size: int) -> "Shot":
        return cls(rescale(image, min(1.0, PICTURE_SIDE / max(image.shape[:2]))), resize(image, size))

    @classmethod
    def from_jpeg(cls, jpeg: bytes, size: int) -> "Shot":
        picture = read_photo(io.BytesIO(jpeg))
        return cls(picture, resize(picture, size), jpeg)

    def outlined(self, outline: np.ndarray) -> "Shot":
        """The shot of only what lies inside `outline`: (N, 2) corners, as shares of the width and the height."""
        return replace(self, stored=with_outline(self.jpeg(), outline), vectors=None)

    @property
    def rows_embedded(self) -> int:
        return 0 if self.vectors is None else len(self.vectors)

    def jpeg(self) -> bytes:
        return (
            self.stored
            or cv2.imencode(".jpg", self.picture, (cv2.IMWRITE_JPEG_QUALITY, 92, *_FULL_COLOUR))[1].tobytes()
        )


def decode_side(size: int) -> int:
    """The side down to which a JPEG may be decoded, if all of it is to become a view for a network of `size`."""
    return max(PICTURE_SIDE * 2 // 3, size) * 3 // 2


def embed_shots(shots: Iterable[Shot], embedder: Embedder) -> Iterator[View]:
    """A view for each shot. The copies are seeded by the picture, so a picture always gives the same view."""
    shots = iter(shots)
    while batch := list(itertools.islice(shots, _VIEWS_PER_BATCH)):
        jpegs = [shot.jpeg() for shot in batch]
        images = [
            image
            for shot, jpeg in zip(batch, jpegs, strict=True)
            if shot.rows_embedded < ROWS_PER_VIEW
            for image in row_images(shot, jpeg)[shot.rows_embedded :]
        ]
        new = iter(embedder.embed(images) if images else ())
        for shot, jpeg in zip(batch, jpegs, strict=True):
            rows = itertools.chain(() if shot.vectors is None else shot.vectors, new)
            yield View(jpeg, np.stack(list(itertools.islice(rows, ROWS_PER_VIEW))))


def row_images(shot: Shot, jpeg: bytes) -> list[np.ndarray]:
    """The uint8 (size, size, 3) picture behind each of a view's rows."""
    seed = int(digest_of(jpeg), 16)
    if (outline := outline_of(jpeg)) is not None:
        return restage(shot.picture, shot.plain, outline, seed)
    return expand(shot.picture, shot.plain, seed)


def embed_stored(jpegs: Iterable[bytes], embedder: Embedder) -> Iterator[View]:
    """A view for each picture that a gallery has stored."""
    return embed_shots((Shot.from_jpeg(jpeg, embedder.model.manifest.size) for jpeg in jpegs), embedder)
