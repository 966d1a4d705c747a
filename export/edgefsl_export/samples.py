"""The pictures that an export is measured on, and what is kept of them."""

import logging
from pathlib import Path

import cv2
import numpy as np

from edgefsl_runtime.common.parallel import map_ahead
from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.imaging.synthetic import everyday_scenes
from edgefsl_runtime.sources.folders import list_photos
from edgefsl_runtime.sources.photos import read_photo

log = logging.getLogger(__name__)

MOST_PHOTOS = 512
LEAST_PHOTOS = 16
_RENDERED = 48
_BACKGROUND_ROWS = 64


def sample_images(photos: Path | None, size: int) -> list[np.ndarray]:
    """An even spread of the user's photos as the runtime would see them, or else rendered scenes."""
    if photos is None:
        return [resize(scene, size) for scene in everyday_scenes(_RENDERED, 224)]
    paths = list_photos(photos)
    if not paths:
        raise SourceError(f"{photos} is not a folder with photos in it.")
    spread = [paths[index] for index in np.linspace(0, len(paths) - 1, min(len(paths), MOST_PHOTOS), dtype=int)]

    def read(path: Path) -> np.ndarray | None:
        try:
            return resize(read_photo(path, min_side=2 * size), size)
        except SourceError as error:
            log.warning("Skipped a photo. %s", error)
            return None

    if not (images := [image for image in map_ahead(read, spread) if image is not None]):
        raise SourceError(f"None of the photos in {photos} can be read.")
    return images


def distinct_photos(images: list[np.ndarray]) -> list[np.ndarray]:
    """Those that are neither blank, nor noise, nor repeated."""
    distinct = {}
    for image in images:
        thumbnail = cv2.resize(image, (6, 6), interpolation=cv2.INTER_AREA)
        contrast = thumbnail.std(axis=(0, 1)).max()
        if contrast > max(3, 0.25 * image.std(axis=(0, 1)).max()):  # noise averages out, and a picture does not
            distinct[(thumbnail // 4).tobytes()] = image
    return list(distinct.values())


def photos_for_int8(images: list[np.ndarray]) -> list[np.ndarray]:
    """The distinct ones. Raises if they are too few to calibrate on."""
    if len(distinct := distinct_photos(images)) < LEAST_PHOTOS:
        found = f"only {len(distinct)} of the {len(images)} given are not blank, noise or repeats"
        raise InputError(
            f"INT8 is calibrated on real photos, and {found if images else 'none were given'}. "
            f"Give --photos a folder of at least {LEAST_PHOTOS} like those that the camera will see."
        )
    return distinct


def summarise_background(embeddings: np.ndarray) -> np.ndarray:
    """At most 64 rows with the mean of (N, D) `embeddings`, and their covariance along its main axes."""
    signs = np.ones((1, 1), np.float32)
    while 2 * len(signs) <= min(_BACKGROUND_ROWS, *embeddings.shape):
        signs = np.block([[signs, signs], [signs, -signs]])
    mean = embeddings.mean(axis=0)
    _, lengths, axes = np.linalg.svd((embeddings - mean) / len(embeddings) ** 0.5, full_matrices=False)
    # The columns of a Hadamard matrix but the first sum to zero and are uncorrelated, so each can carry one axis.
    return mean + signs[:, 1:] @ (lengths[:, None] * axes)[: len(signs) - 1]
