"""Rendered things: boxes, packets, bottles, fruit and odd shapes. Each is a float32 BGRA sprite, alpha from 0 to 1."""

import cv2
import numpy as np

from edgefsl_export.finders.materials import Materials

_SIDE = 128  # pixels, in the geometric mean


def thing(materials: Materials) -> np.ndarray:
    if materials.chance(0.22):
        sprite = materials.drawing()
        height, width = sprite.shape[:2]
        paint, mask = sprite[..., :3], sprite[..., 3]
        if materials.chance(0.4):
            paint = 0.7 * materials.texture(width, height) + 0.3 * paint
    else:
        outline, is_printed = _outline(materials)
        aspect = materials.between(1, 5 if materials.chance(0.25) else 1.9) ** 0.5
        width, height = round(_SIDE / aspect), round(_SIDE * aspect)
        outline = (outline - outline.min(axis=0)) / np.ptp(outline, axis=0) * (width - 3, height - 3) + 1
        mask = np.zeros((height, width), np.uint8)
        mask = cv2.fillPoly(mask, [outline.astype(np.int32)], (255,), cv2.LINE_AA) / np.float32(255)
        if not materials.chance(is_printed):
            paint = materials.texture(width, height)
        elif materials.chance(0.5):
            paint = materials.printed(width, height)
        else:
            paint = np.rot90(materials.printed(height, width))
    return np.dstack([_shaded(paint, mask, materials), mask]).astype(np.float32)


def hand(materials: Materials) -> np.ndarray:
    """An arm that comes from below, with its fingertips at the sprite's middle."""
    rng, mask = materials.rng, np.zeros((400, 100), np.uint8)
    cv2.line(mask, (50, 265), (50, 400), (255,), int(rng.integers(28, 42)))
    cv2.ellipse(mask, (50, 248), (23, 27), 0, 0, 360, (255,), -1)
    for finger in range(-2, 3):
        tip = 50 + int(finger * rng.uniform(9, 20)), int(rng.uniform(188, 215) + 4 * finger**2)
        cv2.line(mask, (50 + 8 * finger, 240), tip, (255,), 9)
    cover = cv2.blur(mask, (2, 2)) / np.float32(255)
    skin = np.full((400, 100, 3), np.array([140, 165, 215]) * rng.uniform(0.35, 1.1) + rng.normal(0, 8, 3))
    return np.dstack([_shaded(skin, cover, materials), cover]).astype(np.float32)


def _outline(materials: Materials) -> tuple[np.ndarray, float]:
    """(N, 2) corners in any units, and how likely a thing of that shape is to be printed."""
    rng, kind = materials.rng, materials.rng.random()
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    waves = sum(rng.normal() / order * np.sin(order * angles + rng.uniform(0, 7)) for order in range(2, 9))
    if kind < 0.55:  # a card, a box or a packet, seen at a slant
        square = circle / np.linalg.norm(circle, materials.between(5, 60), axis=1, keepdims=True)
        square[:, 0] *= 1 + rng.uniform(-0.05, 0.15) * materials.chance(0.4) * square[:, 1] ** 2
        square *= 1 + materials.between(0.003, 0.08) * np.asarray(waves)[:, None]
        return square / (1 + square @ rng.normal(0, 0.06, (2, 1))), 0.85
    if kind < 0.75:  # a bottle, a jar or a cup
        heights = np.linspace(0, 1, 40)
        radii = np.interp(heights, np.sort(rng.uniform(0, 0.6, 3)), [*rng.uniform(0.25, 1.2, 2), 1])
        side = np.stack([radii * np.minimum(1, 0.6 + 10 * np.minimum(heights, 1 - heights)), heights], axis=1)
        return np.vstack([side, side[::-1] * (-1, 1)]), 0.7
    if kind < 0.93:
        return circle * (1 + materials.between(0.02, 0.3) * np.asarray(waves)[:, None]), 0.12
    return cv2.convexHull(rng.random((12, 2), np.float32))[:, 0], 0.5


def _shaded(paint: np.ndarray, mask: np.ndarray, materials: Materials) -> np.ndarray:
    """Lit from one side, as if it bulged and had creases, with a highlight."""
    rng = materials.rng
    depth = cv2.distanceTransform(np.pad((mask > 0.5).astype(np.uint8), 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    radius = max(1.0, float(depth.max()) * min(1.0, materials.between(0.1, 3)))
    relief = radius * np.sqrt(1 - (1 - np.minimum(depth / radius, 1)) ** 2)
    creases = abs(materials.noise(*mask.shape[::-1], stretch=materials.between(1, 4))) * materials.between(0.05, 5)
    down, across = np.gradient(cv2.GaussianBlur((relief + creases).astype(np.float32), (0, 0), 1.5))
    x, y = rng.normal(0, 0.6, 2)
    facing = ((1 + x * across + y * down) / np.sqrt((1 + across**2 + down**2) * (1 + x**2 + y**2))).clip(0, 1)
    shade = 1 + rng.uniform(0, 0.9) * (facing - 0.85)
    gloss = facing ** materials.between(30, 300) * rng.uniform(0, 150) * materials.chance(0.5)
    return (paint * shade[..., None] + gloss[..., None]).clip(0, 255)
