"""Small operations on rows of vectors."""

import numpy as np


def unit(rows: np.ndarray) -> np.ndarray:
    """`rows` scaled to length one along the last axis. A zero row stays zero."""
    return rows / np.maximum(np.sqrt(dot(rows, rows)), np.float32(1e-12))[..., None]


def dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The inner product of each row of `left` with the same row of `right`."""
    return np.einsum("...d,...d->...", left, right)
