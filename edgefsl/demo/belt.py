"""Rendering objects that pass a camera on a belt."""

import functools
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from edgefsl_runtime.imaging.synthetic import clouds

WIDTH, HEIGHT = 640, 400
FPS = 30
_SIDE = 320  # of an object's picture
_Y, _X = np.mgrid[-1 : 1 : _SIDE * 1j, -1 : 1 : _SIDE * 1j].astype(np.float32)

Sprite = np.ndarray
"""float32 (side, side, 4): BGR already multiplied by the coverage, and the coverage from 0 to 1."""


def _paint(*layers: tuple[np.ndarray, Sequence[float], np.ndarray | float]) -> Sprite:
    """Stack layers of a mask, a BGR colour and a shading."""
    sprite = np.zeros((_SIDE, _SIDE, 4), np.float32)
    for mask, colour, shade in layers:
        paint = np.dstack([*(np.clip(channel * shade + 0 * _X, 0, 255) for channel in colour), np.ones_like(_X)])
        sprite[mask] = paint[mask]
    return cv2.GaussianBlur(sprite, (0, 0), 0.9)


def _round_shade(radius_squared: np.ndarray) -> np.ndarray:
    return 0.45 + 0.65 * np.sqrt(np.clip(1 - radius_squared, 0, 1)) - 0.15 * (_X + _Y)


def _orange() -> Sprite:
    radius = (_X**2 + _Y**2) / 0.5
    peel = _round_shade(radius) + cv2.GaussianBlur(np.random.default_rng(1).normal(0, 0.13, _X.shape), (0, 0), 1.2)
    leaf = ((_X - 0.22) * 0.45 + (_Y + 0.72) * -0.15) ** 2 + ((_Y + 0.72) + (_X - 0.22) * 0.35) ** 2 < 0.012
    return _paint((radius < 1, (15, 135, 250), peel), (leaf, (45, 150, 60), 0.9 - _X / 2))


def _can() -> Sprite:
    across, bow = _X / 0.42, 0.1 * np.sqrt(np.clip(1 - (_X / 0.42) ** 2, 0, 1))
    body = (abs(across) < 1) & (_Y > -0.66) & (_Y - bow < 0.68)
    shade = _round_shade(across**2) + 0.5 * np.exp(-((across + 0.4) ** 2) / 0.02)
    label = body & ((abs(abs(_Y - bow) - 0.36) < 0.04) | (_X**2 + (_Y - 0.08) ** 2 < 0.05))
    lid, tab = across**2 + ((_Y + 0.66) / 0.11) ** 2, (_X / 0.11) ** 2 + ((_Y + 0.66) / 0.04) ** 2
    metal = [(lid < 1, (215, 215, 215), 1.0), (lid < 0.75, (165, 165, 165), 1 - _X), (tab < 1, (60, 60, 60), 1.0)]
    return _paint((body, (90, 160, 20), shade), (label, (240, 240, 240), shade), *metal)


def _dice() -> Sprite:
    edge = (abs(_X) / 0.62) ** 8 + (abs(_Y) / 0.62) ** 8
    spots = [(-0.33, -0.33), (0.33, -0.33), (0, 0), (-0.33, 0.33), (0.33, 0.33)]
    pips = np.min([(_X - x) ** 2 + (_Y - y) ** 2 for x, y in spots], axis=0) < 0.013
    return _paint((edge < 1, (215, 220, 222), _round_shade(edge)), (pips, (30, 30, 30), 1.0))


def _gear() -> Sprite:
    radius, angle = np.hypot(_X, _Y), np.arctan2(_Y, _X)
    teeth = radius < 0.66 + 0.08 * np.clip(3 * np.sin(12 * angle), -1, 1)
    holes = (radius < 0.12) | ((abs(radius - 0.37) < 0.1) & (np.sin(5 * angle) > -0.3))
    return _paint((teeth & ~holes, (215, 160, 70), 0.9 + 0.25 * np.cos(2 * angle)))


OBJECTS = {"orange": _orange, "can": _can, "dice": _dice, "gear": _gear}


@functools.cache
def _sprite(name: str) -> Sprite:
    return OBJECTS[name]()


@functools.cache
def _belt() -> np.ndarray:
    grain = 1 + 0.04 * clouds(WIDTH, HEIGHT, np.random.default_rng(0), finest=2)
    lamp = 1.1 - 0.3 * np.linspace(-1, 1, HEIGHT)[:, None] ** 2
    return ((grain * lamp)[..., None] * (92, 88, 80)).astype(np.uint8)


def render(name: str | None, x: float, angle: float, scale: float) -> np.ndarray:
    """A uint8 BGR frame with the object's centre `x` of the way across, turned by `angle` degrees."""
    frame = _belt().copy()
    if name is not None:
        place = cv2.getRotationMatrix2D((_SIDE / 2, _SIDE / 2), angle, scale)
        place = place + np.array([[0, 0, x * WIDTH - _SIDE / 2], [0, 0, (HEIGHT - _SIDE) / 2]])
        layer = cv2.warpAffine(_sprite(name), place, (WIDTH, HEIGHT))
        cover = layer[..., 3]
        shadow = cv2.blur(cv2.warpAffine(cover, np.array([[1.0, 0, 10], [0, 1, 14]]), (WIDTH, HEIGHT)), (25, 25))
        frame[:] = frame * ((1 - 0.45 * shadow) * (1 - cover))[..., None] + layer[..., :3]
    return frame


def showing(name: str) -> Iterator[np.ndarray]:
    """One second of an object being turned in front of the camera."""
    for step in np.linspace(-1, 1, FPS):
        yield render(name, 0.5 + 0.12 * step, 35 * step, 1.0)


def passing(names: Sequence[str]) -> Iterator[tuple[str | None, np.ndarray]]:
    """The objects crossing the belt in turn, smaller and at other angles, with the one in full view in each frame."""
    for number, name in enumerate(names):
        for x in np.linspace(-0.25, 1.25, 2 * FPS):
            yield name if 0.2 < x < 0.8 else None, render(name, x, (-1) ** number * (10 + 25 * x), 0.88)
