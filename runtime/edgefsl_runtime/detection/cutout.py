"""A found object as the network sees it: if it has an outline, alone on grey, whatever it lay on."""

from collections.abc import MutableMapping

import cv2
import numpy as np

from edgefsl_runtime.detection.surface import DEEPEST_SHADOW, SQUARE, median_colour
from edgefsl_runtime.imaging.preprocess import resize, resize_to
from edgefsl_runtime.results.boxes import Box, Detection

_GREY = 128
_MARGIN = 0.12  # on each side of an outline, as a share of its box
_BOX_MARGIN = 0.04
_MOST_WIDENING = 1.25  # towards a square. A long object stays squashed, as it is in a crop that someone teaches.
_PICTURE_SIDE = 384
_MATTE_SIDE = 48
_RIM = 5  # matte pixels inside the outline that may turn out to be surface or shadow
_UNLIKE = 50.0  # levels from the surface's colour at which a pixel is the object's in any case

Mattes = MutableMapping[Detection, np.ndarray]


def cut_out(
    image: np.ndarray, found: Detection, size: int, *, squash: bool = True, mattes: Mattes | None = None
) -> np.ndarray:
    """uint8 (size, size, 3) BGR from the whole frame. Without `squash`, `size` is the longer side.

    `mattes` remembers where the surface was cut away, so that noise does not change a still object's picture.
    """
    x1, y1, x2, y2 = loosened(found.box, image) if found.outline is None else _window(found.box)
    window_wh = x2 - x1, y2 - y1
    pixels = image[max(y1, 0) : y2, max(x1, 0) : x2]
    if pixels.shape[1::-1] != window_wh:
        top, bottom, left, right = np.maximum([-y1, y2 - image.shape[0], -x1, x2 - image.shape[1]], 0).tolist()
        pixels = cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_REPLICATE)
    width, height = (size if squash else max(1, size * side // max(window_wh)) for side in window_wh)
    pixels = resize_to(pixels, width, height)
    if found.outline is None:
        return pixels
    mattes = {} if mattes is None else mattes
    if found not in mattes:
        mattes[found] = _matte(resize(pixels, _MATTE_SIDE), (found.outline - (x1, y1)) / window_wh)
    cover = cv2.cvtColor(cv2.resize(mattes[found], (width, height)), cv2.COLOR_GRAY2BGR)
    return cv2.addWeighted(cv2.multiply(pixels, cover, scale=1 / 255), 1, cover, -_GREY / 255, _GREY)


def picture_of(image: np.ndarray, found: Detection) -> np.ndarray:
    """The uint8 BGR picture that is stored of an object in a frame."""
    return cut_out(image, found, _PICTURE_SIDE, squash=False)


def loosened(box: Box, image: np.ndarray) -> Box:
    """With a little room, as someone would crop it, and so that a box that is slightly off loses nothing."""
    x1, y1, x2, y2 = box
    across, down = round(_BOX_MARGIN * (x2 - x1)), round(_BOX_MARGIN * (y2 - y1))
    return max(x1 - across, 0), max(y1 - down, 0), min(x2 + across, image.shape[1]), min(y2 + down, image.shape[0])


def _window(box: Box) -> Box:
    x1, y1, x2, y2 = box
    longer = max(x2 - x1, y2 - y1)
    across, down = (
        round((min(longer, side * _MOST_WIDENING) * (1 + 2 * _MARGIN) - side) / 2) + 1 for side in (x2 - x1, y2 - y1)
    )
    return x1 - across, y1 - down, x2 + across, y2 + down


def _matte(small: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """uint8, 255 on the object. The search's `outline`, in shares of the side, is coarse; colour refines its rim."""
    corners = np.rint((outline * _MATTE_SIDE - 0.5) * 16).astype(np.int32)
    inside = cv2.fillConvexPoly(np.zeros(small.shape[:2], np.uint8), corners, 255, shift=4)
    surface = median_colour(small[inside == 0][::5]) + 1
    colours = small.astype(np.float32)
    light = np.clip(colours @ (surface / (surface @ surface)), DEEPEST_SHADOW, 1)
    blue, green, red = cv2.split(abs(colours - light[..., None] * surface))
    unlike = np.maximum(np.maximum(blue, green), red)
    enough = min(_UNLIKE, 0.6 * cv2.mean(unlike, inside)[0])
    if enough < _UNLIKE / 5:  # the object has the surface's hue, so colour cannot tell it from a shadow
        return cv2.blur(inside, (3, 3))
    cover = (np.clip(2 * unlike / enough - 1, 0, 1) * cv2.dilate(inside, SQUARE)).astype(np.uint8)
    # The outermost pixels are tinged by the surface, so they go, except where the object is no thicker than they are.
    core = cv2.erode(cover, SQUARE)
    trimmed = cv2.add(core, cv2.subtract(cover, cv2.dilate(core, SQUARE, iterations=2)))
    return cv2.GaussianBlur(cv2.max(trimmed, cv2.erode(inside, SQUARE, iterations=_RIM)), (3, 3), 0)
