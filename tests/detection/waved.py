"""Clips of a drawn object that a drawn arm waves before a cluttered room."""

import cv2
import numpy as np

from edgefsl_runtime.imaging.synthetic import clouds, everyday_scenes

WIDTH, HEIGHT = 320, 240
SKIN = (105, 140, 200)


def room(seed=4):
    return (
        cv2.resize(everyday_scenes(1, 96, seed=seed)[0], (WIDTH, HEIGHT)) // 2
        + everyday_scenes(1, WIDTH, seed=seed + 1)[0][:HEIGHT] // 3
    )


def disc_at(x, y, radius=55):
    return cv2.circle(np.zeros((HEIGHT, WIDTH), np.uint8), (round(x), round(y)), radius, 1, -1) > 0


def held(thing, x, y, *, scene=None, arm=True):
    """A frame with `thing` at x, y: "ball", "orange", "crate", or None for an empty hand."""
    frame, x, y = (room() if scene is None else scene).copy(), round(x), round(y)
    grain = np.roll(clouds(WIDTH, HEIGHT, np.random.default_rng(0), finest=8), (y, x), (0, 1))[..., None]
    if thing == "crate":
        cv2.rectangle(frame, (x - 50, y - 45), (x + 50, y + 45), (40, 170, 60), -1)
        cv2.putText(frame, "TEA", (x - 42, y + 5), cv2.FONT_HERSHEY_SIMPLEX, 1.3, (255, 255, 255), 3)
    elif thing:
        stripes = ((np.arange(WIDTH) - x) // 14 % 2)[None, :, None]
        paint = np.where(stripes, (220, 60, 20), (240, 240, 240)) if thing == "ball" else np.array([20, 120, 240])
        frame[disc_at(x, y)] = (paint * (1 + 0.08 * grain)).clip(0, 255)[disc_at(x, y)]
    if arm:
        limb = cv2.line(np.zeros((HEIGHT, WIDTH), np.uint8), (x + 52, y + 15), (x + 400, y + 110), 1, 30) > 0
        frame[limb] = (SKIN * (1 + 0.1 * grain)).clip(0, 255)[limb]
    return frame


def path(span=50, count=14):
    return [(150 + span * np.sin(step * 0.6), 120 + span / 3 * np.cos(step * 0.9)) for step in range(count)]


def waved(thing, span=50, **options):
    return [held(thing, x, y, **options) for x, y in path(span)]
