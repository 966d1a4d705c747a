"""An object's outline in a picture. It is kept in the picture's JPEG, so it goes wherever the picture does."""

import re

import cv2
import numpy as np

_STEPS = 1000  # to a side
_MOST_CORNERS = 400
_TAG = b"edgefsl outline"
_COMMENT = re.compile(rb"\xff\xfe..%s((?: \d{1,3},\d{1,3}){3,%d})\n" % (_TAG, _MOST_CORNERS), re.DOTALL)


def with_outline(jpeg: bytes, outline: np.ndarray) -> bytes:
    """`jpeg` with a comment that holds `outline`: (N, 2) corners, as shares of the width and the height."""
    corners = np.clip(outline * _STEPS, 0, _STEPS - 1).astype(int)[:: -(-len(outline) // _MOST_CORNERS)]
    text = _TAG + b"".join(b" %d,%d" % (x, y) for x, y in corners.tolist()) + b"\n"
    at = _after_header(jpeg)
    return jpeg[:at] + b"\xff\xfe" + (len(text) + 2).to_bytes(2, "big") + text + jpeg[at:]


def outline_of(jpeg: bytes) -> np.ndarray | None:
    """The float32 outline that `with_outline` put in `jpeg`, if any."""
    if (comment := _COMMENT.match(jpeg, _after_header(jpeg))) is None:
        return None
    return (np.array([corner.split(b",") for corner in comment[1].split()], np.float32) + 0.5) / _STEPS


def cover_of(outline: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """uint8 (H, W) for a picture of that `shape`: 255 inside `outline`, with a soft edge."""
    corners = np.rint(outline * shape[1::-1] - 0.5).astype(np.int32)
    return cv2.blur(cv2.fillPoly(np.zeros(shape[:2], np.uint8), [corners], 255), (3, 3))


def blend(over: np.ndarray, under: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """Two uint8 BGR pictures, mixed by a uint8 (H, W) `cover`."""
    weights = cover / np.float32(255)
    return cv2.blendLinear(over, under, weights, 1 - weights)


def highlighted(picture: np.ndarray, outline: np.ndarray | None) -> np.ndarray:
    """A view as it is shown to people: with all but the object faded, if it has an outline."""
    return picture if outline is None else blend(picture, picture // 5 + 150, cover_of(outline, picture.shape))


def _after_header(jpeg: bytes) -> int:
    """Where the first segment ends. JFIF's has to stay first."""
    return 4 + int.from_bytes(jpeg[4:6], "big")
