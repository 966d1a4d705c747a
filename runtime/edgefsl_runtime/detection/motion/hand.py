"""Telling the held object from the arm that holds it."""

import cv2
import numpy as np

from edgefsl_runtime.detection.motion.masks import closed, disc, filled, heaviest, opened

_SAME_TINT = 0.04  # in shares of the brightness
_LEAST_LEFT = 0.15  # of what moves
_FINGERS = 14  # pixels across
_ARM_SHAPED = 8  # area over the square of half the thickness: 3 for a ball, 8 for a box of two by one
# How much thicker than the wrist a stretch of skin colour is, at most, if it is a hand, and at least if it is not.
_HAND_BULGE, _OBJECT_BULGE = 1.5, 1.9


def without_arm(frame: np.ndarray, moving: np.ndarray, swept: np.ndarray) -> np.ndarray:
    """The mask of the object in a uint8 BGR frame, given the masks of what moves in it, and of what ever does.

    An arm comes in from the frame's edge, and is known by its skin and by being thinner than what it holds.
    The mask is empty if the hand is.
    """
    entry = swept.copy()
    entry[2:-2, 2:-2] = 0
    if not entry.any() or not moving.any():
        return moving
    along = cv2.distanceTransform(1 - (entry & moving if (entry & moving).any() else entry), cv2.DIST_L2, 3)
    depth = _depth(moving)
    weights = depth**2 * (along + 1)  # a sleeve is thick too, but it lies nearer to the edge
    wrist, arm = _skin(frame, moving, along)
    rest = opened(moving > cv2.dilate(arm, disc(1)), 1)
    # Fingers across the object cut it in two, so the pieces are joined before the main one is chosen.
    held = filled(closed(rest & heaviest(cv2.dilate(rest, disc(_FINGERS / 2)), weights * rest), _FINGERS / 2) & moving)
    held = heaviest(held, weights)
    if arm.any():
        # Measured without the frame's edge, which would thin the wrist.
        bulge = _depth(arm).max() / np.percentile(cv2.distanceTransform(moving, cv2.DIST_L2, 3)[wrist], 90)
        little_left = held.sum() < _LEAST_LEFT * moving.sum() or weights[held > 0].max() < 0.3 * weights.max()
        is_arm = arm.sum() > max(0.4 * moving.sum(), _ARM_SHAPED * _depth(arm).max() ** 2) and bulge < _HAND_BULGE
        # What a hand holds reaches as far in as its fingers do. A sleeve does not.
        if is_arm and (little_left or along[held > 0].max() < along[arm > 0].max() - 4):
            return np.zeros_like(moving)
        if little_left or bulge > _OBJECT_BULGE:  # the object has the skin's colour
            held = moving
    if not held.any():
        return held
    depth = _depth(held)
    body = cv2.dilate(heaviest(depth > 0.65 * depth.max(), weights), disc(0.9 * depth.max())) & held
    # A thin part that points away from the edge is the object's own: a handle, a neck, a blade.
    count, limbs = cv2.connectedComponents(held & ~body)
    nearest = along[body > 0].min()
    arms = [limb for limb in range(1, count) if along[limbs == limb].min() < nearest - 4]
    return (held & ~np.isin(limbs, arms)).astype(np.uint8)


def _depth(mask: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the outside of `mask`."""
    return cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]


def _skin(frame: np.ndarray, moving: np.ndarray, along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A bool mask of the skin nearest to the frame's edge, and the mask of all that joins it and has its tint.

    Oranges and cardboard lie in the general range of skin too, so that range serves only to find the wrist.
    """
    colours = frame + np.float32(4)
    tints = colours / colours.sum(axis=2, keepdims=True)
    blue, green, red = cv2.split(tints)
    warm = (red > green + 0.015) & (green > blue - 0.03) & (green - blue < red - green + 0.03)
    skin = opened(warm & (red < 0.58) & (blue > 0.15) & (green > 0.25) & moving, 1) > 0
    if skin.sum() > 0.03 * moving.sum():
        wrist = skin & (along <= np.percentile(along[skin], 15))
        if np.median(along[wrist]) < np.median(along[moving > 0]):
            alike = np.abs(tints - np.median(tints[wrist], axis=0)).max(axis=2) < _SAME_TINT
            return wrist, heaviest(closed(alike & skin, 1), wrist)
    return np.zeros_like(skin), np.zeros_like(moving)
