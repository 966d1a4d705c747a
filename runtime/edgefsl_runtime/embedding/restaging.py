"""The copies of a view whose object has an outline: the object elsewhere, and its room without it.

A whole frame's embedding is mostly the room. Copies on other grounds take the room out of the class mean, and teach the
metric to ignore it. Copies in the room itself keep the scores high where the object will mostly be shown.
"""

import itertools

import cv2
import numpy as np

from edgefsl_runtime.classifier.view import DECOYS, MIRRORED, PLAIN, ROWS_PER_VIEW, TURNED
from edgefsl_runtime.imaging.outline import blend, cover_of
from edgefsl_runtime.imaging.preprocess import rescale, resize
from edgefsl_runtime.imaging.synthetic import everyday_scenes

_DETAIL = 1.7  # the longer side at which copies are made, in network inputs
_PAINTED_SIDE = 96
_WOBBLE = 15  # degrees
_GROUNDS = ("room", "room", "plain", "room", "room", "clutter")


def restage(picture: np.ndarray, plain: np.ndarray, outline: np.ndarray, seed: int) -> list[np.ndarray]:
    """What `expand` gives, row for row, for a uint8 BGR `picture` with an object inside `outline`.

    The decoys are the room without the object, and with a patterned thing of the object's shape in its place.
    """
    rng = np.random.default_rng(seed)
    picture = rescale(picture, min(1.0, _DETAIL * len(plain) / max(picture.shape[:2])))
    size_wh, cover = picture.shape[1::-1], cover_of(outline, picture.shape)
    middle = (outline.min(axis=0) + outline.max(axis=0)) / 2 * size_wh
    room = _painted_out(picture, cover)
    pattern = cv2.resize(everyday_scenes(1, _PAINTED_SIDE, seed=seed)[0], size_wh)
    rows = dict(zip((PLAIN, *DECOYS), (plain, room, blend(pattern, room, cover)), strict=True))
    # The cycle of grounds starts anywhere, so that over a few views each turn is seen on each.
    grounds = itertools.cycle(np.roll(_GROUNDS, rng.integers(len(_GROUNDS))))
    for row in sorted(set(range(ROWS_PER_VIEW)) - set(rows)):
        ground, zoom, stray = _stage(next(grounds), room, rng)
        turn = 360 * (TURNED.index(row) + 1) / (len(TURNED) + 1) if row in TURNED else 0
        linear = cv2.getRotationMatrix2D((0, 0), turn + rng.uniform(-_WOBBLE, _WOBBLE), zoom)[:, :2]
        linear[:, 0] *= -1 if row in MIRRORED else 1
        warp = np.column_stack([linear, (0.5 + rng.uniform(-stray, stray, 2)) * size_wh - linear @ middle])
        moved, moved_cover = (cv2.warpAffine(each, warp, size_wh) for each in (picture, cover))
        rows[row] = blend(moved, ground, moved_cover)
    return [rows[row] if row == PLAIN else resize(rows[row], len(plain)) for row in range(ROWS_PER_VIEW)]


def _painted_out(picture: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """The room and the hand, with the object's place filled in from around it."""
    margin = max(picture.shape[:2]) // 60 * 2 + 1  # for what the outline has missed
    hole = cv2.dilate(cover, np.ones((margin, margin), np.uint8))
    small = rescale(picture, _PAINTED_SIDE / max(picture.shape[:2]))
    painted = cv2.inpaint(
        small, cv2.resize(hole, small.shape[1::-1], interpolation=cv2.INTER_AREA), 2, cv2.INPAINT_TELEA
    )
    return blend(cv2.resize(painted, picture.shape[1::-1]), picture, cv2.blur(hole, (5, 5)))


def _stage(kind: str, room: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float, float]:
    """A ground of that kind, the object's zoom on it, and how far it may stray from the middle, in shares of a side."""
    if kind == "plain":  # and near, as the object is when it is held up to the camera, or cut out by a finder
        colour = rng.uniform(60, 200) + rng.uniform(-20, 20, 3)
        return np.full_like(room, colour.astype(np.uint8)), rng.uniform(1, 1.8), 0.1
    if kind == "clutter":  # a part of the room, turned and in other colours: a device has no other real photos
        size_wh = room.shape[1::-1]
        warp = cv2.getRotationMatrix2D(tuple(rng.random(2) * size_wh), rng.uniform(0, 360), rng.uniform(1, 2.2))
        part = cv2.warpAffine(room, warp, size_wh, borderMode=cv2.BORDER_REFLECT)
        room = cv2.transform(part, rng.permutation(np.eye(3)))
    return room, rng.uniform(0.8, 1.25), 0.25
