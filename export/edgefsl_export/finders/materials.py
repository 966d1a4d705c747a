"""What rendered things and grounds are made of: colours, textures and print. Pictures are float32 BGR, 0 to 255."""

import string
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from edgefsl_runtime.imaging.preprocess import rescale
from edgefsl_runtime.imaging.synthetic import clouds
from edgefsl_runtime.sources.folders import list_photos
from edgefsl_runtime.sources.photos import read_photo

_DRAWING_SIDE = 160
_LARGEST_DRAWING = 4e6  # pixels; larger files take long to read


class Materials:
    """Random materials, from a folder of drawings with transparent grounds and a folder of a few photos."""

    def __init__(self, drawings: Path, photos: Path, rng: np.random.Generator) -> None:
        self.rng = rng
        self._photos = [read_photo(path) for path in list_photos(photos)]
        self._drawings = [each for path in sorted(drawings.rglob("*.png")) if (each := _read_drawing(path)) is not None]
        self._clouds = [clouds(512, 512, rng, finest=finest) for finest in (1, 2, 4, 16, 64) * 4]

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def between(self, low: float, high: float) -> float:
        """Uniform in the logarithm."""
        return float(low * (high / low) ** self.rng.random())

    def colour(self, vividness: float = 1.0) -> np.ndarray:
        if self.chance(0.25):
            return np.float32(self.rng.choice([25, 235, 235, 130])) + self.rng.uniform(-15, 15, 3).astype(np.float32)
        hsv = self.rng.uniform((0, 0, 30), (180, 255 * vividness, 255))
        hsv[0] = self.rng.uniform(0, 30) if self.chance(0.35) else hsv[0]  # warm colours are the commonest
        return cv2.cvtColor(hsv.astype(np.uint8)[None, None], cv2.COLOR_HSV2BGR)[0, 0].astype(np.float32)

    def noise(self, width: int, height: int, *, stretch: float = 1.0) -> np.ndarray:
        """(height, width), of about unit deviation. `stretch` draws it out into a grain."""
        return self._window(self._clouds[self.rng.integers(len(self._clouds))], width, height, stretch)

    def drawing(self) -> np.ndarray:
        """BGRA, with alpha from 0 to 1."""
        drawing = self._drawings[self.rng.integers(len(self._drawings))].astype(np.float32)
        drawing[..., 3] /= 255
        return drawing

    def texture(self, width: int, height: int, vividness: float = 1.0) -> np.ndarray:
        colour, kind = self.colour(vividness), self.rng.random()
        if kind < 0.25:
            photo = self._window(self._photos[self.rng.integers(len(self._photos))], width, height).astype(np.float32)
            return photo * (colour + 60) / (photo.mean(axis=(0, 1)) + 60) if self.chance(0.6) else photo
        if kind < 0.5:
            pattern = 0.15 * self.noise(width, height)
        elif kind < 0.7:
            pattern = self.noise(width, height, stretch=self.between(3, 30))
        elif kind < 0.88:
            grains = self.rng.standard_normal((2 + int(height / (size := self.between(1, 8))), 2 + int(width / size)))
            pattern = cv2.resize(grains.astype(np.float32), (width, height)) + 0.5 * self.noise(width, height)
        else:
            y, x = np.indices((height, width), np.float32) * self.between(0.04, 1.2)
            angle, duty = self.rng.uniform(0, np.pi), self.rng.uniform(0, 0.98)
            bars = [np.sin(x * np.cos(turn) + y * np.sin(turn)) > duty for turn in (angle, angle + np.pi / 2)]
            pattern = -2.0 * (bars[0] | (bars[1] & self.chance(0.5))) + 0.3 * self.noise(width, height)
        contrast = (colour + self.colour(vividness)) * self.between(0.02, 0.17)
        return (colour + pattern[..., None] * contrast).astype(np.float32)

    def printed(self, width: int, height: int) -> np.ndarray:
        """Like a packet, a label or a cover: fields of colour under pictures and words."""
        rng, size = self.rng, np.array([width, height])
        sheet = np.full((height, width, 3), self.colour(), np.float32)
        for _ in range(rng.integers(4)):
            mask = np.zeros((height, width), np.uint8)
            centre, reach = (rng.random(2) * size).astype(int), (rng.uniform(0.1, 0.6, 2) * size).astype(int)
            if self.chance(0.4):
                cv2.ellipse(mask, centre.tolist(), reach.tolist(), rng.uniform(0, 180), 0, 360, (1,), -1)
            else:
                reach[rng.integers(2)] *= rng.choice([1, 20, 20])
                cv2.rectangle(mask, (centre - reach).tolist(), (centre + reach).tolist(), (1,), -1)
            np.copyto(
                sheet, self.texture(width, height) if self.chance(0.3) else self.colour(), where=mask[..., None] > 0
            )
        mark, repeated = self.drawing(), self.chance(0.2)
        for _ in range(rng.integers(3, 12) if repeated else rng.integers(4)):
            mark = mark if repeated else self.drawing()
            side = min(size) * (0.25 if repeated else rng.uniform(0.25, 0.9))
            paste(sheet, *placed(mark, rng.uniform(0.15, 0.85, 2) * size, side, rng.normal(0, 20)))
        words = sheet.clip(0, 255).astype(np.uint8)
        for _ in range(rng.integers(6)):
            text = "".join(rng.choice(list(string.ascii_letters + string.digits), rng.integers(1, 12)))
            corner, scale = (rng.uniform((0, 0.1), (0.5, 1)) * size).astype(int).tolist(), self.between(0.25, 1.4)
            cv2.putText(words, text, corner, int(rng.integers(8)), scale, self.colour().tolist(), int(1 + 2 * scale))
        if self.chance(0.2):
            cv2.rectangle(
                words, (0, 0), size.tolist(), self.colour().tolist(), int(min(size) * rng.uniform(0.1, 0.3)) + 1
            )
        return words.astype(np.float32)

    def _window(self, image: np.ndarray, width: int, height: int, stretch: float = 1.0) -> np.ndarray:
        zoom, angle = self.between(0.25, 1.3) * len(image) / max(width, height), self.rng.uniform(0, 2 * np.pi)
        turn = np.array([[np.cos(angle) / stretch, -np.sin(angle) / stretch], [np.sin(angle), np.cos(angle)]]) * zoom
        matrix = np.column_stack([turn, self.rng.uniform(0.3, 0.7, 2) * len(image) - turn @ (width / 2, height / 2)])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REFLECT)


def placed(
    sprite: np.ndarray, centre: np.ndarray, side: float, degrees: float, squash: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """A BGRA sprite turned, and scaled to `side` pixels in the geometric mean; and the x, y of its corner."""
    size = np.array(sprite.shape[1::-1])
    scale = side / size.prod() ** 0.5
    if scale < 0.7:
        sprite = cv2.blur(sprite, (round(1 / scale),) * 2)
    turn = np.diag([squash**0.5, squash**-0.5]) @ cv2.getRotationMatrix2D((0, 0), degrees, scale)[:, :2]
    extent = np.ceil(abs(turn) @ size).astype(int) + 2
    warped = cv2.warpAffine(sprite, np.column_stack([turn, extent / 2 - turn @ size / 2]), extent.tolist())
    return warped, (centre - extent / 2).astype(int)


def paste(image: np.ndarray, sprite: np.ndarray, corner: np.ndarray) -> tuple[tuple[slice, slice], np.ndarray]:
    """Lay a BGRA sprite on an image. Returns the rows and columns that it spans, and its alpha there."""
    (x1, y1), (x2, y2) = (np.clip(each, 0, image.shape[1::-1]) for each in (corner, corner + sprite.shape[1::-1]))
    window = slice(y1, y2), slice(x1, x2)
    if x2 <= x1 or y2 <= y1:
        return window, np.zeros(image[window].shape[:2], np.float32)
    part = sprite[y1 - corner[1] : y2 - corner[1], x1 - corner[0] : x2 - corner[0]]
    alpha = cv2.extractChannel(part, 3)
    image[window] = cv2.blendLinear(cv2.cvtColor(part, cv2.COLOR_BGRA2BGR), image[window], alpha, 1 - alpha)
    return window, alpha


def _read_drawing(path: Path) -> np.ndarray | None:
    """uint8 BGRA, if the drawing is of one solid thing."""
    try:
        with Image.open(path) as file:
            if file.width * file.height > _LARGEST_DRAWING:
                return None
            drawing = cv2.cvtColor(np.asarray(file.convert("RGBA")), cv2.COLOR_RGBA2BGRA)
    except (OSError, Image.DecompressionBombError):
        return None
    count, _, blobs, _ = cv2.connectedComponentsWithStats((drawing[..., 3] > 128).astype(np.uint8))
    if count < 2:
        return None
    x, y, width, height, area = blobs[1 + blobs[1:, 4].argmax()].tolist()
    if area < 0.97 * blobs[1:, 4].sum() or area < 0.2 * width * height or min(width, height) < 40:
        return None
    return rescale(drawing[y : y + height, x : x + width], _DRAWING_SIDE / max(width, height))
