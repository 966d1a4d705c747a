"""The copies of a view that are embedded with it."""

from dataclasses import dataclass

import cv2
import numpy as np

from edgefsl_runtime.model.preprocess import resize
from edgefsl_runtime.scenes import draw_shape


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

# A view is embedded as these rows, in this order. Galleries store them, so the layout is part of their format.
PLAIN = 0
WITH_COPIES = slice(0, 1 + len(_CHANGES))
DECOYS = slice(WITH_COPIES.stop, WITH_COPIES.stop + 2)
ROWS_PER_VIEW = DECOYS.stop


def expand(picture: np.ndarray, plain: np.ndarray, seed: int) -> list[np.ndarray]:
    """`plain`, which is `picture` at the network's size, then its augmented copies, then its decoys."""
    rng = np.random.default_rng(seed)
    direction = rng.choice([-1, 1])
    return [plain, *(_apply(change, picture, plain, direction, rng) for change in _CHANGES), *_decoys(plain, rng)]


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


def _decoys(plain: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Guesses at the same scene with no object, and with some other object. A query nearer to them is unknown."""
    size, side = len(plain), len(plain) // 4
    corners = np.stack([plain[:side, :side], plain[:side, -side:], plain[-side:, :side], plain[-side:, -side:]])
    typical = np.median(corners[:, ::2, ::2].reshape(-1, 3), axis=0).astype(np.int16)
    emptiest = corners[np.abs(corners - typical).sum(axis=(1, 2, 3)).argmin()]
    bare = cv2.copyMakeBorder(emptiest, 0, size - side, 0, size - side, cv2.BORDER_REFLECT)
    return [bare, _swap_object(plain, rng)]


def _swap_object(plain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The picture with whatever stands out from its surroundings painted over, and a shape of that size put there."""
    size, small = len(plain), resize(plain, 48)
    surroundings = cv2.medianBlur(small, 31)
    contrast = cv2.absdiff(small, surroundings).max(axis=2)
    standing_out = (contrast > min(25, contrast.max() // 3)).astype(np.uint8)
    cover = cv2.resize(cv2.dilate(standing_out, np.ones((5, 5))).astype(np.float32), (size, size))
    other = cv2.blendLinear(cv2.resize(surroundings, (size, size)), plain, cover, 1 - cover)
    rows, columns = np.nonzero(standing_out) if standing_out.any() else np.indices(standing_out.shape)
    centre = (float(np.median(columns)) * size / 48, float(np.median(rows)) * size / 48)
    draw_shape(other, rng, centre, size * float(np.clip(0.8 * standing_out.mean() ** 0.5, 0.04, 0.35)))
    return other
