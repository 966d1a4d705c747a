"""The pictures that an export is measured on, and what is kept of them."""

from pathlib import Path

import numpy as np

from edgefsl_runtime.errors import SourceError
from edgefsl_runtime.model.preprocess import resize
from edgefsl_runtime.parallel import map_ahead
from edgefsl_runtime.scenes import everyday_scenes
from edgefsl_runtime.sources.photos import list_photos, read_photo

MOST_PHOTOS = 512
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
    return list(map_ahead(lambda path: resize(read_photo(path, min_side=2 * size), size), spread))


def summarise_background(embeddings: np.ndarray) -> np.ndarray:
    """At most 64 rows with the mean of (N, D) `embeddings`: the means of groups of similar pictures."""
    groups = [embeddings]
    while 2 * len(groups) <= min(_BACKGROUND_ROWS, len(embeddings)):
        groups = [half for group in groups for half in _halve(group)]
    rows = np.stack([group.mean(axis=0) for group in groups])
    return rows + (embeddings.mean(axis=0) - rows.mean(axis=0))


def _halve(group: np.ndarray) -> list[np.ndarray]:
    centred = group - group.mean(axis=0)
    main_axis = np.linalg.eigh(centred @ centred.T)[1][:, -1]
    return np.array_split(group[np.argsort(main_axis)], 2)
