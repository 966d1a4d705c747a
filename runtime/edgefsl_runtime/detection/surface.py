"""What the bare surface looks like, and where a picture departs from it."""

from dataclasses import dataclass

import cv2
import numpy as np

SQUARE = np.ones((3, 3), np.uint8)
_LEAST_STEP = np.array([8, 5, 5])  # Y, Cr, Cb levels across three pixels; light changes more slowly than this
_CLEAR_STEP = (14, 9, 9)
_TIMES_GRAIN = 3.0
DEEPEST_SHADOW = 0.4  # of the lit surface's brightness
_DARK = 32  # grey levels, under which a hue is mostly noise
_SHARP = 0.6  # of the change in brightness across seven pixels, an object's edge makes this much within three
_TRAY = 0.5  # of the picture; one smooth stretch that is larger is a surface, wherever it ends


@dataclass(frozen=True)
class ForegroundMap:
    """How each pixel of a small picture differs from the surface. All arrays are (H, W)."""

    strength: np.ndarray
    """float32, in units of the smallest difference that counts. 0 on the surface itself."""
    solid: np.ndarray
    """bool: differs in a way that a shadow or a patch of light does not."""
    edges: np.ndarray
    """uint8, not 0 where the colour changes clearly, and by more than a joint or the grain."""


def foreground_map(small: np.ndarray) -> ForegroundMap | None:
    """Compare a small uint8 BGR picture with the surface that reaches in from its sides, if one does."""
    colours = _untinted(small)
    steps = cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, SQUARE)
    grain = median_colour(steps[::3, ::3])
    # The median takes out joints and seams, which would cut one surface into many.
    seamless = cv2.morphologyEx(cv2.medianBlur(colours, 5), cv2.MORPH_GRADIENT, SQUARE)
    bare = _bare(seamless, steps, tuple(np.maximum(_LEAST_STEP, _TIMES_GRAIN * grain).tolist()))
    if not bare.any():
        return None
    units = np.maximum(_LEAST_STEP, _TIMES_GRAIN / 2 * grain).tolist()

    # A range of colours and not one, so that a horizon between two surfaces belongs to both.
    surface = _continue_under(colours, bare)
    low, high = (cv2.resize(bound(surface, SQUARE), bare.shape[::-1]) for bound in (cv2.erode, cv2.dilate))
    luma, *chroma = (plane.astype(np.float32) for plane in cv2.split(colours))
    lit, *tints = (plane.astype(np.float32) for plane in cv2.split(cv2.min(cv2.max(colours, low), high)))

    # Shade scales a colour's chroma with its brightness, so anything from unscaled to scaled is the surface's hue.
    light = (luma + 1) / (lit + 1)
    half_shade = (np.minimum(light, 1) - 1) / 2
    hue = np.zeros_like(luma)
    for plane, tint, unit in zip(chroma, tints, units[1:], strict=True):
        slack = (tint - 128) * half_shade
        hue = np.maximum(hue, (abs(plane - tint - slack) - abs(slack)) / unit)
    change = abs(luma - lit)
    wide_step = cv2.morphologyEx(luma, cv2.MORPH_GRADIENT, SQUARE, iterations=3)
    # Half a unit is allowed for a faint edge that falls between two pixels.
    sharp = steps[..., 0] > np.maximum(_SHARP * wide_step - units[0] / 2, units[0])
    extreme = ((light < DEEPEST_SHADOW) | (light > 1 / DEEPEST_SHADOW)) & (change > _DARK)
    strength = np.maximum(hue, change / units[0]) * (bare == 0)
    edges = cv2.bitwise_not(cv2.inRange(seamless, (0, 0, 0), _CLEAR_STEP))
    return ForegroundMap(strength, (strength > 1) & ((hue > 1) | sharp | extreme), edges)


def median_colour(pixels: np.ndarray) -> np.ndarray:
    """float32 (3,) of uint8 (..., 3). A stable sort of bytes is a radix sort, several times faster than `np.median`."""
    sample = pixels.reshape(-1, 3)
    return np.sort(sample, axis=0, kind="stable")[len(sample) // 2].astype(np.float32)


def _untinted(small: np.ndarray) -> np.ndarray:
    """YCrCb, sheared so that the commonest colour is grey at any brightness. Its grain then shows in Y alone."""
    colours = cv2.cvtColor(small, cv2.COLOR_BGR2YCrCb)
    usual = median_colour(colours[::3, ::3])
    shear = np.eye(3, dtype=np.float32)
    shear[1:, 0] = (128 - usual[1:]) / max(usual[0], _DARK)
    return cv2.transform(colours, shear)


def _bare(seamless: np.ndarray, steps: np.ndarray, most_step: tuple[float, ...]) -> np.ndarray:
    """uint8, 1 on the smooth stretches that touch two sides of the picture or more, as a table or a wall does."""
    # Eroded, so that the surface does not seep into an object through a gap in a faint outline.
    # The rim is spared, for a sliver of floor or wall beyond the table.
    smooth = cv2.inRange(seamless, (0, 0, 0), most_step)
    smooth[1:-1, 1:-1] = cv2.erode(smooth, SQUARE)[1:-1, 1:-1]
    count, stretches = cv2.connectedComponents(smooth, connectivity=4)
    sides = [np.bincount(side, minlength=count) for side in (stretches[0], stretches[-1], *stretches.T[[0, -1]])]
    wanted = np.count_nonzero(sides, axis=0) >= 2
    sample = stretches[::4, ::4].ravel()
    wanted |= np.bincount(sample, minlength=count) > _TRAY * len(sample)
    wanted[0] = False
    reached: np.ndarray = cv2.dilate(wanted.astype(np.uint8).take(stretches), SQUARE)
    # A smooth pixel's neighbours are within a step of it, so they are surface too.
    return cv2.dilate(reached & cv2.inRange(steps, (0, 0, 0), most_step), SQUARE)


def _continue_under(colours: np.ndarray, bare: np.ndarray) -> np.ndarray:
    """uint8 (H/2, W/2, 3): the colours where `bare` is 1, spread inwards from ever coarser copies elsewhere."""
    known: np.ndarray = cv2.copyTo(cv2.cvtColor(colours, cv2.COLOR_BGR2BGRA), bare).astype(np.float32)
    pyramid = []
    while min(known.shape[:2]) > 1:
        known = cv2.resize(known, (-(-known.shape[1] // 2), -(-known.shape[0] // 2)))
        pyramid.append(known)
    filled = known
    for level in reversed(pyramid):
        # The fourth channel is the weight. What a level knows outweighs the coarser guess.
        filled = cv2.scaleAdd(cv2.resize(filled, level.shape[1::-1]), 0.1, level)
    weight = cv2.cvtColor(cv2.extractChannel(filled, 3), cv2.COLOR_GRAY2BGR)
    return cv2.divide(cv2.cvtColor(filled, cv2.COLOR_BGRA2BGR), weight, scale=255, dtype=cv2.CV_8U)
