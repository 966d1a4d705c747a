"""The copies of a view that are embedded with it."""

from dataclasses import dataclass

import cv2
import numpy as np

from edgefsl_runtime.embedding.decoys import make_decoys
from edgefsl_runtime.imaging.preprocess import resize


@dataclass(frozen=True)
class _Change:
    zoom: float = 1.0
    turn: float = 0.0  # degrees
    shift: float = 0.0  # at most, as a share of the picture
    flip: bool = False
    dim: bool = False
    blur: bool = False


# One kind of change per copy: stacking them all on each copy scored lower.
_CHANGES = (
    _Change(zoom=1.25, shift=0.1),
    _Change(zoom=1.6, shift=0.1, flip=True),
    _Change(zoom=0.7, shift=0.1, flip=True),
    _Change(zoom=1.1, turn=15),
    _Change(zoom=1.15, turn=-30, flip=True),
    _Change(shift=0.2),
    _Change(dim=True),
    _Change(blur=True, flip=True),
)


def expand(picture: np.ndarray, plain: np.ndarray, seed: int) -> list[np.ndarray]:
    """`plain`, which is `picture` at the network's size, then its augmented copies, then its decoys."""
    rng = np.random.default_rng(seed)
    direction = rng.choice([-1, 1])
    return [plain, *(_apply(change, picture, plain, direction, rng) for change in _CHANGES), *make_decoys(plain, rng)]


def _apply(
    change: _Change, picture: np.ndarray, plain: np.ndarray, direction: int, rng: np.random.Generator
) -> np.ndarray:
    size, copy = len(plain), plain
    if change.zoom != 1 or change.shift:
        # Scaled first and only then turned and moved, so that the copy is as sharp as a real frame.
        scaled = plain if change.zoom == 1 else resize(picture, round(size * change.zoom))
        aspect, angle = picture.shape[1] / picture.shape[0], np.radians(change.turn * direction)
        turn = np.array([[np.cos(angle), -np.sin(angle) / aspect], [np.sin(angle) * aspect, np.cos(angle)]])
        centre = np.round((0.5 + rng.uniform(-change.shift, change.shift, 2)) * len(scaled)) - 0.5
        copy = cv2.warpAffine(
            scaled,
            np.column_stack([turn, centre - turn @ np.full(2, size // 2 - 0.5)]),
            (size, size),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE if change.zoom < 1 else cv2.BORDER_REFLECT_101,
        )
    if change.dim:
        curve = 0.6 * np.exp(rng.uniform(-0.08, 0.08, 3)) * 255 * np.linspace(0, 1, 256)[:, None] ** 1.2
        copy = cv2.LUT(copy, curve.astype(np.uint8)[None])
    if change.blur:
        copy = cv2.GaussianBlur(copy, (0, 0), size / 192)
    return cv2.flip(copy, 1) if change.flip else copy
