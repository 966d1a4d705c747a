"""Keeping each found object's number, and a still one's box, from frame to frame.

Trackers that match by overlap lose whatever moves by its own width in a frame, as things on a belt do. This one
matches by distance and colour, expects a newcomer to move as the others did, and rides out splits and merges.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edgefsl_runtime.detection.suppression import areas, intersections, ious
from edgefsl_runtime.results.boxes import Box, Detection, area

PATIENCE = 15
"""For how many frames an object may be hidden and still get its number back. It is not reported meanwhile."""
# From where a track is expected, in sizes of the object, plus the logarithm of its change in size.
_REACH, _REACH_WHEN_NEW, _REACH_WHEN_LOST = 1.75, 2.5, 1.0
_SURPRISE = 0.3  # added for a sudden stop or start
_ANOTHER_COLOUR = 50.0  # levels between mean colours that weigh as much as one size of distance
_MOVING = 0.01  # of the frame, in each frame
_ESTABLISHED = 3  # sightings
_LONGEST_SPLIT = 3  # frames; pieces that stay apart for longer are objects
_INSIDE = 0.6  # of a part's box
_SAME, _TAKEN = 0.6, 0.45  # IoU: of parts with their whole, and of a part with another
_JITTER = 1.5  # searched pixels by which noise moves an outline
_DIRECTIONS = np.array([[np.cos(angle), np.sin(angle)] for angle in np.arange(8) * np.pi / 4]).T


@dataclass(frozen=True)
class _Sighting:
    found: Detection
    box: np.ndarray
    """float (4,), in pixels."""
    view: Box
    """The searched box that it lies in."""
    cut: np.ndarray
    """bool (4,): the sides at which the view ends, and not the object."""
    colour: tuple[float, ...]
    """The mean of the middle of its box."""

    @classmethod
    def of(cls, found: Detection, image: np.ndarray, views: Sequence[Box]) -> "_Sighting":
        box = np.array(found.box, float)
        room = (box - np.array(views)) * (1, 1, -1, -1)
        widest = int(room.min(axis=1).argmax())
        cut = room[widest] <= found.precision
        x1, y1, x2, y2 = found.box
        across, down = (x2 - x1) // 4, (y2 - y1) // 4
        colour = cv2.mean(image[y1 + down : y2 - down, x1 + across : x2 - across])[:3]
        return cls(replace(found, truncated=bool(cut.any())), box, views[widest], cut, colour)


@dataclass(eq=False)
class _Track:
    number: int
    shown: Detection
    last: _Sighting
    velocity: np.ndarray
    """x and y, in pixels a frame."""
    parent: int | None = None
    """The track that it broke off from."""
    hits: int = 1
    age: int = 0
    """Frames since it was last seen."""
    splits: int = 0
    """For how many frames in a row it has been in pieces."""
    merges: int = 0
    """The same for being one with another."""

    @property
    def is_distinct(self) -> bool:
        """Whether it stays an object inside a larger one. An outline was seen apart; a mere box may be a part."""
        return self.hits >= _ESTABLISHED and (self.last.found.outline is not None or self.merges < _LONGEST_SPLIT)

    @property
    def expected(self) -> np.ndarray:
        return self.last.box + np.tile(self.age * self.velocity, 2)

    @property
    def in_view(self) -> np.ndarray:
        """The part of the `expected` box that can be seen."""
        return self.expected.clip(self.last.view[:2] * 2, self.last.view[2:] * 2)

    def move(self, seen: _Sighting, *, merged: bool = False) -> None:
        self.merges = self.merges + 1 if merged else 0
        step = _offset(self.last.box, seen.box, self.last.cut | seen.cut) / self.age
        is_sudden = np.hypot(*step - self.velocity) > _SURPRISE * area(seen.found.box) ** 0.5
        self.velocity = step if self.hits == 1 or is_sudden else (self.velocity + step) / 2
        self.last, self.age, self.hits = seen, 0, self.hits + 1
        # An unchanged box keeps its cut-out's matte, and does not tremble on the screen.
        if abs(_extents(seen.found) - _extents(self.shown)).max() > _JITTER * seen.found.precision:
            self.shown = seen.found


class Tracker:
    """Numbers the objects of one source's consecutive frames, from 1. A number is never used twice."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._numbers = itertools.count(1)
        self._usual = self._flow = np.zeros(2)
        """The median velocity when last there were tracks, and when last they moved."""

    def update(self, found: Sequence[Detection], image: np.ndarray, views: Sequence[Box]) -> dict[int, Detection]:
        """The objects of the next uint8 BGR frame by their numbers, oldest first. `views` are the searched boxes."""
        for track in self._tracks:
            track.age += 1
        new = [_Sighting.of(each, image, views) for each in found]
        parents: dict[int, int] = {}
        taken: set[int] = set()
        if self._tracks and new:
            taken = self._ride_out(new, image, parents)
            for track, index in self._pairs(new):
                if track.age and index not in taken:
                    track.move(new[index])
                    taken.add(index)
        self._tracks = [each for each in self._tracks if each.age <= PATIENCE and areas(each.in_view[None]).item()]
        if known := [each.velocity for each in self._tracks if not each.age and each.hits > 1]:
            self._usual = np.median(known, axis=0)
            self._flow = self._usual if np.hypot(*self._usual) > _MOVING * max(image.shape) else self._flow
        for index, each in enumerate(new):
            if index not in taken:
                self._tracks.append(_Track(next(self._numbers), each.found, each, self._usual, parents.get(index)))
        return {track.number: track.shown for track in self._tracks if not track.age}

    def _ride_out(self, new: list[_Sighting], image: np.ndarray, parents: dict[int, int]) -> set[int]:
        """Move the tracks that have fallen into pieces or run together, and return the sightings that this used."""
        tracks = [each for each in self._tracks if each.age == 1]
        expected, boxes = np.array([each.in_view for each in tracks]).reshape(-1, 4), np.array([e.box for e in new])
        taken: set[int] = set()
        in_pieces = _groups(expected, boxes)
        for at, track in enumerate(tracks):
            pieces = in_pieces.get(at, [])
            is_split = bool(pieces) and all(new[index].found.outline is not None for index in pieces)
            track.splits = track.splits + 1 if is_split else 0
            if track.splits > _LONGEST_SPLIT:
                parents.update(dict.fromkeys(pieces, track.number))
            elif is_split and taken.isdisjoint(pieces):
                track.move(_Sighting.of(_joined([new[index].found for index in pieces]), image, [track.last.view]))
                taken.update(pieces)
        for index, members in _groups(boxes, expected).items():
            numbers = {tracks[at].number for at in members}
            held = [tracks[at] for at in members if tracks[at].age and tracks[at].is_distinct]
            held = [each for each in held if each.parent not in numbers]  # a piece that has come back
            if len(held) > 1 and index not in taken:
                _spread(held, new[index], image)
                taken.add(index)
        return taken

    def _pairs(self, new: list[_Sighting]) -> list[tuple[_Track, int]]:
        """Each track with the position of each sighting within its reach, nearest first."""
        tracks, boxes = self._tracks, np.array([each.box for each in new])
        cut = np.array([each.last.cut for each in tracks])[:, None] | np.array([each.cut for each in new])
        last, ages = np.array([each.last.box for each in tracks]), np.array([[each.age] for each in tracks])
        own = np.array([each.velocity for each in tracks])
        # It goes on as it did, or the belt has stopped, or has started again.
        guesses = ((own, 0.0), (np.zeros(2), _SURPRISE), (self._flow, _SURPRISE))
        costs = [_cost((last + np.tile(ages * each, 2))[:, None], boxes, cut) + more for each, more in guesses]
        colours = np.array([each.last.colour for each in tracks])[:, None] - np.array([each.colour for each in new])
        cost, unlike = np.min(costs, axis=0), np.linalg.norm(colours, axis=2) / _ANOTHER_COLOUR
        reach = [_REACH_WHEN_LOST if e.age > 2 else _REACH_WHEN_NEW if e.hits == 1 else _REACH for e in tracks]
        within = cost + np.minimum(unlike / 2, _REACH_WHEN_LOST * 0.7) < np.array(reach)[:, None]
        cost += unlike + 0.1 * (ages > 1)  # one that is in view comes first
        near = np.argwhere(within)[np.argsort(cost[within], kind="stable")]
        return [(tracks[track], index) for track, index in near.tolist()]


def _offset(start: np.ndarray, end: np.ndarray, cut: np.ndarray) -> np.ndarray:
    """(..., 2): how far boxes have moved, going by the sides that are the object's own."""
    weights = np.where(cut, 1e-3, 1.0)
    moved = (end - start) * weights
    return (moved[..., :2] + moved[..., 2:]) / (weights[..., :2] + weights[..., 2:])


def _cost(expected: np.ndarray, boxes: np.ndarray, cut: np.ndarray) -> np.ndarray:
    sides = [np.maximum(each[..., 2:] - each[..., :2], 1) for each in (expected, boxes)]
    size = np.sqrt(np.maximum(*sides).prod(axis=-1))
    growth = np.log(sides[0] / sides[1]) * np.where(cut[..., :2] | cut[..., 2:], 0.25, 1)
    return np.linalg.norm(_offset(expected, boxes, cut), axis=-1) / size + abs(growth).mean(axis=-1)


def _groups(wholes: np.ndarray, parts: np.ndarray) -> dict[int, list[int]]:
    """The (N, 4) `wholes` that several of the (M, 4) `parts` make up, better than any one does, and those parts."""
    inside, fits = intersections(wholes, parts) > _INSIDE * areas(parts), ious(wholes, parts)
    groups = {}
    for at in np.flatnonzero(inside.sum(axis=1) > 1).tolist():
        is_anothers = np.delete(fits, at, axis=0).max(axis=0, initial=0) > _TAKEN
        if len(members := np.flatnonzero(inside[at] & ~is_anothers)) > 1:
            together = ious(wholes[[at]], _around(parts[members])[None]).item()
            if together > max(_SAME, fits[at].max() + 0.05):
                groups[at] = members.tolist()
    return groups


def _spread(tracks: list[_Track], whole: _Sighting, image: np.ndarray) -> None:
    """Move tracks that the finder sees as one, so that together they reach its sides."""
    boxes = np.array([each.expected for each in tracks])
    around, sides = _around(boxes), boxes[:, 2:] - boxes[:, :2]
    cut = whole.cut | np.any([each.last.cut for each in tracks], axis=0)
    place = (boxes[:, :2] - around[:2] + 0.5) / (around[2:] - around[:2] - sides + 1)
    fitted = whole.box[:2] + place * (whole.box[2:] - whole.box[:2] - sides)
    corners = np.where(cut[:2] | cut[2:], boxes[:, :2] + _offset(around, whole.box, cut), fitted)
    for track, corner in zip(tracks, corners, strict=True):
        x, y = np.rint(corner - track.last.box[:2]).astype(int).tolist()
        if moved := track.last.found.moved(x, y).within(whole.view):
            track.move(_Sighting.of(moved, image, [whole.view]), merged=True)


def _joined(pieces: list[Detection]) -> Detection:
    x1, y1, x2, y2 = _around(np.array([each.box for each in pieces])).tolist()
    outline = cv2.convexHull(np.vstack([each.polygon for each in pieces]))[:, 0]
    return replace(pieces[0], box=(x1, y1, x2, y2), outline=outline, prominence=sum(e.prominence for e in pieces))


def _around(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def _extents(found: Detection) -> np.ndarray:
    """How far the outline reaches in each of eight directions."""
    return (found.polygon @ _DIRECTIONS).max(axis=0)
