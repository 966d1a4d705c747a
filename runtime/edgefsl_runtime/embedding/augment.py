"""The copies of a view that are embedded with it."""

import itertools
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
_TURNS = (45, 135, 225, 270, 315)  # degrees within the frame, as an object turns under a fixed camera
_TURN_JITTER = 10
_MOST_ASPECT = 1.8  # a longer picture is a tight crop, which turns with its object


def expand(picture: np.ndarray, plain: np.ndarray, seed: int) -> list[np.ndarray]:
    """`plain`, which is `picture` at the network's size, then its augmented copies, decoys and turned copies."""
    rng = np.random.default_rng(seed)
    direction = rng.choice([-1, 1])
    copies = [_apply(change, picture, plain, direction, rng) for change in _CHANGES]
    return [plain, *copies, *make_decoys(plain, rng), *_turned(picture, plain, rng)]


def _turned(picture: np.ndarray, plain: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """A copy near each eighth of a turn. At 90° the frame turns too, as the box round a found object does."""
    aspect = float(np.clip(picture.shape[1] / picture.shape[0], 1 / _MOST_ASPECT, _MOST_ASPECT))
    middle = np.full(2, len(plain) / 2 - 0.5)
    borders = itertools.cycle((cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT_101))
    within = [
        _warp(plain, len(plain), turn + rng.uniform(-_TURN_JITTER, _TURN_JITTER), aspect, middle, border)
        for turn, border in zip(_TURNS, borders, strict=False)
    ]
    return [cv2.rotate(plain, cv2.ROTATE_90_CLOCKWISE), cv2.rotate(plain, cv2.ROTATE_180), *within]


def _warp(image: np.ndarray, size: int, degrees: float, aspect: float, centre: np.ndarray, border: int) -> np.ndarray:
    """The (size, size, 3) part of `image` about `centre`, turned as it would be before `aspect` was squashed out."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[cos, -sin / aspect], [sin * aspect, cos]])
    matrix = np.column_stack([turn, centre - turn @ np.full(2, size // 2 - 0.5)])
    return cv2.warpAffine(image, matrix, (size, size), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=border)


def _apply(
    change: _Change, picture: np.ndarray, plain: np.ndarray, direction: int, rng: np.random.Generator
) -> np.ndarray:
    size, copy = len(plain), plain
    if change.zoom != 1 or change.shift:
        # Scaled first and only then turned and moved, so that the copy is as sharp as a real frame.
        scaled = plain if change.zoom == 1 else resize(picture, round(size * change.zoom))
        centre = np.round((0.5 + rng.uniform(-change.shift, change.shift, 2)) * len(scaled)) - 0.5
        border = cv2.BORDER_REPLICATE if change.zoom < 1 else cv2.BORDER_REFLECT_101
        copy = _warp(scaled, size, change.turn * direction, picture.shape[1] / picture.shape[0], centre, border)
    if change.dim:
        curve = 0.6 * np.exp(rng.uniform(-0.08, 0.08, 3)) * 255 * np.linspace(0, 1, 256)[:, None] ** 1.2
        copy = cv2.LUT(copy, curve.astype(np.uint8)[None])
    if change.blur:
        copy = cv2.GaussianBlur(copy, (0, 0), size / 192)
    return cv2.flip(copy, 1) if change.flip else copy
