"""Rendered pictures, for where no photo is at hand: the demo, benchmarks, and an export without --photos."""

import cv2
import numpy as np


def clouds(width: int, height: int, rng: np.random.Generator, *, finest: int = 4) -> np.ndarray:
    """float32 (height, width) noise of about unit deviation, with detail at every scale as in a photo."""
    field: np.ndarray = rng.standard_normal((3, 3), np.float32)
    for level in range(2, max(3, (max(width, height) // finest).bit_length())):
        field = cv2.resize(field, (2**level, 2**level), interpolation=cv2.INTER_CUBIC)
        field = field + rng.standard_normal(field.shape, np.float32) * 0.72 ** (level - 1)
    return cv2.resize(field, (width, height), interpolation=cv2.INTER_CUBIC) * 0.7


def draw_shape(image: np.ndarray, rng: np.random.Generator, centre: tuple[float, float], radius: float) -> None:
    """Paint a shaded thing of random outline, colour and pattern on uint8 BGR `image`. Units are pixels."""
    corners = int(rng.choice([3, 4, 4, 5, 6, 40, 40]))
    angles = np.arange(corners) * 2 * np.pi / corners + np.pi / 4
    reach = radius * (1 + rng.uniform(0, 0.3) * np.sin(angles * rng.integers(1, 6) + rng.uniform(0, 6)))
    outline = reach * (np.cos(angles) + 1j * rng.uniform(0.35, 1) * np.sin(angles)) * np.exp(1j * rng.uniform(0, 6.3))
    points = np.round(np.stack([outline.real, outline.imag], axis=1) + centre).astype(np.int32)
    x, y, width, height = cv2.boundingRect(points)
    left, top = max(x, 0), max(y, 0)
    patch = image[top : max(y + height, 0), left : max(x + width, 0)]
    if not patch.size:
        return
    rows, columns = patch.shape[:2]
    mask = cv2.fillPoly(np.zeros((rows, columns), np.uint8), [points - (left, top)], 255, cv2.LINE_AA) / np.float32(255)
    light = clouds(columns, rows, rng, finest=int(rng.choice([2, 8, 64]))) * rng.uniform(0.05, 0.3)
    if rng.random() < 0.3:
        waves = rng.uniform(-0.8, 0.8, 2)
        light += 0.25 * np.sign(np.sin(np.arange(rows)[:, None] * waves[0] + np.arange(columns) * waves[1]))
    colour = rng.uniform(20, 235) + rng.uniform(-1, 1, 3) * rng.uniform(10, 130)
    paint = np.clip(colour * (1 + light[..., None]), 0, 255).astype(np.uint8)
    patch[:] = cv2.blendLinear(paint, patch, mask, 1 - mask)


def everyday_scenes(count: int, size: int, *, seed: int = 0) -> list[np.ndarray]:
    """uint8 (size, size, 3) heaps of shapes, from one to many, with the edges, textures and colours of photos."""
    rng = np.random.default_rng(seed)
    scenes = []
    for _ in range(count):
        ground = (rng.uniform(40, 220) + rng.uniform(-35, 35, 3)) * (1 + 0.2 * clouds(size, size, rng)[..., None])
        scene = np.clip(ground, 0, 255).astype(np.uint8)
        for number in range(int(np.exp(rng.uniform(0.7, 4)))):
            x, y = rng.normal(0.5, 0.25, 2) * size
            draw_shape(scene, rng, (x, y), size * rng.uniform(0.2, 0.5) / (1 + number) ** 0.45)
        scenes.append(cv2.GaussianBlur(scene, (0, 0), rng.uniform(0.3, 0.9)))
    return scenes
