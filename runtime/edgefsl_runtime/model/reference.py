"""Fixed pictures whose embeddings identify a model and show whether a backend computes it rightly."""

import numpy as np

from edgefsl_runtime.common.vectors import dot

REFERENCE_COUNT = 4


def reference_images(size: int) -> np.ndarray:
    """uint8 (4, size, size, 3) pictures of overlapping shaded discs.

    They are part of the model format and must never change. Only whole-number arithmetic is used, so that every
    machine and NumPy version draws the same pixels.
    """
    state = 2018

    def draw(limit: int) -> int:
        nonlocal state
        state = state * 48271 % 2147483647
        return state % limit

    grid = np.arange(size) * 256 // size
    images = np.empty((REFERENCE_COUNT, size, size, 3), np.uint8)
    for number, image in enumerate(images):
        shapes = np.zeros((size, size), np.uint8)
        colours = [[draw(200), draw(200), draw(200)]]
        for shape in range(1, 3 + 6 * number):
            x, y, radius = draw(256), draw(256), 12 + draw(100 - 20 * number)
            shapes[((grid - y) ** 2)[:, None] < radius**2 - (grid - x) ** 2] = shape
            colours.append([draw(200), draw(200), draw(200)])
        shade = (grid[:, None] * (1 + number) + grid * (4 - number)) // 8 % 56
        image[:] = np.array(colours, np.uint8)[shapes] + shade.astype(np.uint8)[..., None]
    return images


def agreement(embeddings: np.ndarray, reference: np.ndarray) -> float:
    """The lowest cosine between unit `embeddings` and the same rows of `reference`; -1 if they are not comparable."""
    if embeddings.shape != reference.shape or not np.isfinite(embeddings).all():
        return -1.0
    # A backend that returns one constant vector can be close to every reference, if they are close to each other.
    if np.ptp(embeddings, axis=0).max() < 0.2 * np.ptp(reference, axis=0).max():
        return -1.0
    return float(1 - dot(embeddings - reference, embeddings - reference).max() / 2)
