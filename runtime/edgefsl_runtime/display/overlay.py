"""Drawing the answers on a frame."""

import colorsys
import textwrap
import time
import zlib
from collections import deque

import cv2
import numpy as np

from edgefsl_runtime.imaging.lettering import render_text
from edgefsl_runtime.results.boxes import Box
from edgefsl_runtime.results.predictions import Result

Colour = tuple[int, ...]

_GREY: Colour = (105, 105, 105)
_YELLOW: Colour = (10, 214, 255)
_DARK: Colour = (35, 35, 35)


class RateMeter:
    """Frames per second, over the last few."""

    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=30)

    def tick(self) -> None:
        self._times.append(time.monotonic())

    @property
    def rate(self) -> float:
        span = self._times[-1] - self._times[0] if self._times else 0
        return (len(self._times) - 1) / span if span else 0.0


def annotate(result: Result, status: str = "", *, line: Box | None = None) -> np.ndarray:
    """A copy of the result's frame with each box, label and confidence, and `status` along the bottom.

    `line` is the counting line, from x1, y1 to x2, y2.
    """
    image = result.image.copy()
    if line:
        _draw_line(image, line)
    height = _line_height(image)
    for prediction in result.predictions:
        x1, y1, x2, y2 = prediction.box
        colour = _GREY if prediction.label is None else _colour_of(prediction.label)
        inset = max(1, height // 16)
        cv2.rectangle(image, (x1 + inset // 2, y1 + inset // 2), (x2 - inset, y2 - inset), colour, inset + 1)
        top = y1 - height if y1 >= height else y1
        tag = _tag(prediction.label or prediction.status, colour, height)
        if prediction.candidates:
            tag = np.hstack([tag, _tag(f"{prediction.confidence:.0%}", _DARK, height)])
        _paste(image, tag, x1, top)
    if status:
        small = height * 3 // 4
        letters = max(1, int(image.shape[1] / (0.38 * small)))  # a letter is about a third as wide as its line is high
        lines = [row for part in status.splitlines() for row in textwrap.wrap(part, letters)]
        for above, row in enumerate(reversed(lines), 1):
            _paste(image, _tag(row, _DARK, small), 0, max(0, len(image) - above * small))
    return image


def _draw_line(image: np.ndarray, line: Box) -> None:
    width = max(2, _line_height(image) // 12)
    for colour, thickness in ((_DARK, 2 * width), (_YELLOW, width)):  # so that it shows on any belt
        cv2.line(image, line[:2], line[2:], colour, thickness, cv2.LINE_AA)


def _line_height(image: np.ndarray) -> int:
    return max(18, min(image.shape[:2]) // 13)


def _colour_of(label: str) -> Colour:
    hue = zlib.crc32(label.encode()) / 2**32
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, 0.85, 0.62))


def _tag(text: str, colour: Colour, height: int) -> np.ndarray:
    """White text on a strip of colour."""
    letters = np.pad(render_text(text, height), ((0, 0), (height // 4, height // 4)))
    return np.linspace(colour, (255, 255, 255), 256).astype(np.uint8)[letters]


def _paste(image: np.ndarray, tag: np.ndarray, left: int, top: int) -> None:
    """A tag that would cross the frame's edge is moved in, and cut only if it is larger than the frame."""
    tag = tag[: image.shape[0], : image.shape[1]]
    left, top = min(left, image.shape[1] - tag.shape[1]), min(top, len(image) - len(tag))
    image[top : top + len(tag), left : left + tag.shape[1]] = tag
