"""Tables with the demo's objects on them."""

import functools

import cv2
import numpy as np

from edgefsl.demo import belt
from tests.tables import lay, table, with_noise


@functools.cache
def _bare(surface):
    return table(surface, np.random.default_rng(0))


@functools.cache
def _sprite(name):
    sprite = belt.OBJECTS[name]()
    colour = sprite[..., :3] / np.maximum(sprite[..., 3:], 1e-3)
    return np.dstack([colour, 255 * sprite[..., 3]]).clip(0, 255).astype(np.uint8)


def laid(surface, *things, seed=0):
    """A noisy 640×400 BGR picture and the boxes in it. A thing is a name, x, y, and optionally a side in pixels."""
    image = _bare(surface).copy()
    boxes = [
        lay(image, cv2.resize(_sprite(name), (*side, *side) or (140, 140), interpolation=cv2.INTER_AREA), (x, y))
        for name, x, y, *side in things
    ]
    return with_noise(image, np.random.default_rng(seed)), boxes


def shown(name, surface, count=3):
    """Photos of one object, at several places and sizes."""
    return [laid(surface, (name, 200 + 90 * at, 200, 120 + 25 * at), seed=at)[0] for at in range(count)]


def cluttered(*things, seed=0):
    """As `laid`, but on a floor of coloured tiles, where no surface is plain."""
    rng = np.random.default_rng(seed)
    image = cv2.resize(rng.integers(90, 170, (12, 20, 3), np.uint8), (640, 400), interpolation=cv2.INTER_NEAREST)
    image = cv2.GaussianBlur(image, (0, 0), 1.5)
    return image, [
        lay(image, cv2.resize(_sprite(name), (*side, *side) or (140, 140)), (x, y)) for name, x, y, *side in things
    ]
