"""A view: one picture of an object, with its embeddings."""

import hashlib
from dataclasses import dataclass

import numpy as np

RECIPE = 2
"""Raise it with any change to what a view's rows or a summary's rows hold. Stored views are then embedded again."""

# A view is embedded as these rows, in this order. The first is the same in every recipe.
PLAIN = 0
UPRIGHT = (PLAIN, 1, 4, 6, 7)
MIRRORED = (2, 3, 5, 8)
DECOYS = (9, 10)
TURNED = (11, 12, 13, 14, 15, 16, 17)
ROWS_PER_VIEW = 18
UNCHANGED_ROWS = {1: 11}
"""For an older recipe, how many of its first rows hold what they hold now."""


@dataclass(frozen=True)
class View:
    jpeg: bytes
    vectors: np.ndarray
    """float32 (ROWS_PER_VIEW, D), as laid out above. An older recipe has rows of its own."""
    recipe: int = RECIPE

    @property
    def digest(self) -> str:
        """The view's identity, which is its picture's."""
        return digest_of(self.jpeg)


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
