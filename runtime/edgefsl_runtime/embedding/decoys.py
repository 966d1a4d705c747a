"""Guesses at a view's scene with no object, and with some other object. A query that is nearer to them is unknown."""

import cv2
import numpy as np

from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.imaging.synthetic import draw_shape

_COARSE = 48  # the side at which an object is told from its surroundings
_SMALL = 0.1  # of the picture
_LEAST_CHROMA = 40  # so that a grey object is repainted too


def make_decoys(plain: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The bare backdrop and the other object, for a uint8 (size, size, 3) BGR picture."""
    size, small = len(plain), resize(plain, _COARSE)
    surroundings = cv2.medianBlur(small, 31)
    contrast = cv2.absdiff(small, surroundings).max(axis=2)
    standing_out = (contrast > min(25, contrast.max() // 3)).astype(np.uint8)
    # To the network, any two small real things on one surface are far more alike than a drawn shape is to either.
    other = _repaint if 0 < standing_out.mean() < _SMALL else _swap_for_a_shape
    return [_bare(plain), other(plain, cv2.resize(surroundings, (size, size)), standing_out, rng)]


def _bare(plain: np.ndarray) -> np.ndarray:
    """The emptiest corner, mirrored over the whole picture."""
    size, side = len(plain), len(plain) // 4
    corners = np.stack([plain[:side, :side], plain[:side, -side:], plain[-side:, :side], plain[-side:, -side:]])
    typical = np.median(corners[:, ::2, ::2].reshape(-1, 3), axis=0).astype(np.int16)
    emptiest = corners[np.abs(corners - typical).sum(axis=(1, 2, 3)).argmin()]
    return cv2.copyMakeBorder(emptiest, 0, size - side, 0, size - side, cv2.BORDER_REFLECT)


def _swap_for_a_shape(
    plain: np.ndarray, surroundings: np.ndarray, standing_out: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Whatever stands out is painted over, and a shape of that size is put there."""
    size, cover = len(plain), _spread(standing_out, 5, len(plain))
    other = cv2.blendLinear(surroundings, plain, cover, 1 - cover)
    rows, columns = np.nonzero(standing_out) if standing_out.any() else np.indices(standing_out.shape)
    centre = (float(np.median(columns)) * size / _COARSE, float(np.median(rows)) * size / _COARSE)
    draw_shape(other, rng, centre, size * float(np.clip(0.8 * standing_out.mean() ** 0.5, 0.04, 0.35)))
    return other


def _repaint(
    plain: np.ndarray, surroundings: np.ndarray, standing_out: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The object keeps its outline, loses its detail, and takes the opposite brightness and about the opposite hue."""
    differs = np.clip(cv2.absdiff(plain, surroundings).max(axis=2) / np.float32(40) - 0.3, 0, 1)
    cover = _spread(standing_out, 3, len(plain)) * differs
    colours = cv2.cvtColor(plain, cv2.COLOR_BGR2YCrCb).astype(np.float32)
    own = complex(*np.tensordot(cover, colours[..., 1:] - 128) / (cover.sum() + 1e-6))
    tint = 2 * max(abs(own), _LEAST_CHROMA) * np.exp(1j * (np.angle(own) + rng.uniform(2, 4.3)))
    colours[..., 1:] = 128 + np.clip(colours[..., :1] / 128, 0.3, 1) * (tint.real, tint.imag)
    colours[..., 0] = 255 - colours[..., 0]
    painted = cv2.cvtColor(colours.clip(0, 255).astype(np.uint8), cv2.COLOR_YCrCb2BGR)
    return cv2.blendLinear(cv2.GaussianBlur(painted, (0, 0), len(plain) / 64), plain, cover, 1 - cover)


def _spread(mask: np.ndarray, width: int, size: int) -> np.ndarray:
    """float32 (size, size), from 0 to 1: a coarse `mask`, dilated by a square of that `width`."""
    return cv2.resize(cv2.dilate(mask, np.ones((width, width))).astype(np.float32), (size, size))
