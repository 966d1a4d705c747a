"""Rendered scenes with the box of every thing in them. The light finder learns from nothing else."""

from collections.abc import Iterator

import cv2
import numpy as np

from edgefsl_export.finders.materials import Materials, paste, placed
from edgefsl_export.finders.things import hand, thing

_POOL = 300  # things that are kept for reuse, since making one takes longer than placing it
_LEAST_VISIBLE = 0.3

Placement = tuple[np.ndarray, np.ndarray]
"""A BGRA sprite, and the x, y of its corner."""


def scenes(materials: Materials, side: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Endless uint8 (side, side, 3) BGR pictures, each with float32 (N, 4) x1, y1, x2, y2 in pixels."""
    pool = [thing(materials) for _ in range(_POOL)]
    while True:
        for index in materials.rng.integers(_POOL, size=2):
            pool[index] = thing(materials)
        yield _Scene(materials, pool, side).render()


class _Scene:
    def __init__(self, materials: Materials, pool: list[np.ndarray], side: int) -> None:
        self._materials, self._rng, self._pool, self._side = materials, materials.rng, pool, side
        self._squash = materials.between(0.55, 1.8)  # a frame of any shape is searched as a square

    def render(self) -> tuple[np.ndarray, np.ndarray]:
        materials, rng, side = self._materials, self._rng, self._side
        image, owners, areas = self._ground(), np.zeros((side, side), np.uint8), []
        offset, darkness, softness = rng.normal(0, 0.04, 2), rng.uniform(0, 0.65), materials.between(0.02, 0.2)
        # In a dim or hazy place, things take on the colour of their surroundings.
        fading, tone = rng.uniform(0, 0.55) * materials.chance(0.5), image.mean(axis=(0, 1)) * rng.uniform(0.3, 1.1)
        for sprite, corner in self._things():
            size = min(sprite.shape[:2])
            shadow = np.zeros(
                (sprite.shape[0] + 2 * (rim := int(softness * size) + 1), sprite.shape[1] + 2 * rim, 4), "f"
            )
            shadow[..., 3] = cv2.blur(np.pad(sprite[..., 3], rim), (rim + 1, rim + 1)) * darkness
            paste(image, shadow, corner - rim + (offset * size).astype(int))
            sprite[..., :3] += fading * (tone - sprite[..., :3])
            window, alpha = paste(image, sprite, corner)
            areas.append(sprite[..., 3].sum())
            owners[window][alpha > 0.5] = len(areas)
        if areas and materials.chance(0.15):
            held = np.argwhere(owners == len(areas))[:, ::-1]
            if len(held):
                size = max(0.7 * side, 2 * len(held) ** 0.5)
                window, alpha = paste(image, *placed(hand(materials), rng.choice(held), size, rng.uniform(0, 360)))
                owners[window][alpha > 0.5] = 0
        boxes = []
        for number, area in enumerate(areas, 1):
            x, y, width, height = cv2.boundingRect(visible := (owners == number).view(np.uint8))
            if cv2.countNonZero(visible) > _LEAST_VISIBLE * area and min(width, height) > 3:
                boxes.append((x, y, x + width, y + height))
        return self._photograph(image), np.array(boxes, np.float32).reshape(-1, 4)

    def _ground(self) -> np.ndarray:
        """Surfaces, rails and joints, and sometimes things far out of focus."""
        materials, rng, side = self._materials, self._rng, self._side
        image = materials.texture(side, side, 0.6)
        slant = rng.normal(0, 0.08) if materials.chance(0.7) else rng.uniform(0, np.pi)
        for _ in range(rng.integers(12) if materials.chance(0.65) else 0):
            angle = slant + np.pi / 2 * materials.chance(0.4) + rng.normal(0, 0.06)
            along = np.array([np.cos(angle), np.sin(angle)]) * side * (2 if materials.chance(0.6) else rng.random() / 2)
            middle, width = (
                rng.random(2) * side,
                int(materials.between(1, side / 1.5 if abs(along).max() > side else 8)),
            )
            ends = (middle - along).astype(int).tolist(), (middle + along).astype(int).tolist()
            mask = cv2.line(np.zeros((side, side), np.uint8), *ends, (255,), width, cv2.LINE_AA) / np.float32(255)
            if width > 20 and materials.chance(0.5):
                paint = materials.texture(side, side, 0.6)
            else:
                paint = image * materials.between(0.4, 1.5) + np.float32(rng.uniform(-20, 30))
            image = cv2.blendLinear(paint, image, mask, 1 - mask)
        if materials.chance(0.2):
            behind, size = image.copy(), materials.between(0.06, 0.3) * side
            for _ in range(min(40, int(rng.uniform(0.5, 2) * (side / size) ** 2))):
                paste(
                    behind, *self._place(self._any(), rng.random(2) * side, size * materials.between(0.6, 1.6), slant)
                )
            behind = cv2.GaussianBlur(behind, (0, 0), materials.between(2, 5))
            image = cv2.addWeighted(behind, share := rng.uniform(0.2, 0.7), image, 1 - share, 0)
        return image

    def _things(self) -> Iterator[Placement]:
        """Scattered, or in rows that touch or overlap, of one kind or of several."""
        materials, rng, side = self._materials, self._rng, self._side
        usual = materials.between(0.05, 0.75) * side if materials.chance(0.65) else rng.uniform(0.25, 0.6) * side
        left = round(rng.uniform(0.1, 1) * min(18, 1 + 0.75 * (side / usual) ** 2) + 0.3) * materials.chance(0.97)
        upright, taken = materials.chance(0.55), np.zeros((0, 2))
        while left > 0:
            count = min(left, int(rng.integers(2, 6))) if materials.chance(0.4) else 1
            size, sprite, alike = usual * materials.between(0.7, 1.4), self._any(), materials.chance(0.4)
            degrees = rng.choice([0, 0, 90]) + rng.normal(0, 5) if upright else rng.uniform(0, 360)
            places = rng.uniform(0.5 * min(size / side, 0.8), 1 - 0.5 * min(size / side, 0.8), (4, 2)) * side
            centre = places[np.linalg.norm(places[:, None] - taken, axis=2).min(axis=1, initial=side).argmax()]
            axis, spacing, reach = rng.integers(2), rng.uniform(0.55, 1.15), 0.0
            for number in range(count):
                sprite = sprite if alike else self._any()
                turned, _ = self._place(sprite, centre, size, degrees + rng.normal(0, 6))
                extent = np.array(turned.shape[1::-1])
                if number:
                    centre = centre + rng.normal(0, 0.06 * size, 2)
                    centre[axis] += spacing * (reach + extent[axis] / 2)
                else:
                    centre[axis] = max(centre[axis] - extent[axis] * (count - 1) / 2, 0.3 * extent[axis])
                reach, taken = extent[axis] / 2, np.vstack([taken, centre])
                yield turned, (centre - extent / 2).astype(int)
            left -= count

    def _any(self) -> np.ndarray:
        return self._pool[self._rng.integers(len(self._pool))]

    def _place(self, sprite: np.ndarray, centre: np.ndarray, size: float, degrees: float) -> Placement:
        return placed(sprite, centre, size, degrees, self._squash)

    def _photograph(self, image: np.ndarray) -> np.ndarray:
        """Uneven and tinted light, haze, blur, noise and compression."""
        materials, rng, side = self._materials, self._rng, self._side
        light = rng.normal(0, rng.uniform(0, 0.3), (*rng.integers(2, 7, 2), 1)) + rng.normal(-0.1, 0.2)
        light = np.exp(light + rng.normal(0, 0.07, 3)).astype(np.float32)
        image = image * cv2.resize(light, (side, side), interpolation=cv2.INTER_CUBIC)
        grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        fading, haze = rng.uniform(0, 0.4), rng.uniform(0, 0.3) * materials.chance(0.4)
        image = cv2.addWeighted(image, (1 - fading) * (1 - haze), grey, fading * (1 - haze), 160 * haze)
        image = cv2.GaussianBlur(image, (0, 0), materials.between(0.3, 1.2))
        image += rng.standard_normal((side, side, 1), np.float32) * materials.between(0.5, 6)
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 98))]
        photo = cv2.imdecode(cv2.imencode(".jpg", image.clip(0, 255).astype(np.uint8), quality)[1], cv2.IMREAD_COLOR)
        assert photo is not None
        return photo
