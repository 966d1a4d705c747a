"""Keeping each found object's number, and a still one's box, from frame to frame."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from edgefsl_runtime.results.boxes import Detection

PATIENCE = 15
"""For how many frames an object may be hidden and still get its number back. It is not reported meanwhile."""
_REACH = 1.5  # from where a track is expected, in sizes of the object, plus the logarithm of its change in size
_JITTER = 1.5  # searched pixels by which noise moves an outline
_DIRECTIONS = np.array([[np.cos(angle), np.sin(angle)] for angle in np.arange(8) * np.pi / 4]).T


@dataclass
class _Track:
    number: int
    shown: Detection
    state: np.ndarray
    """x and y of the centre and the size, in pixels, when last seen."""
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(3))
    age: int = 0
    """Frames since it was last seen."""

    def move(self, found: Detection, state: np.ndarray) -> None:
        self.velocity[:2] = (self.velocity + (state - self.state) / self.age)[:2] / 2
        self.state, self.age = state, 0
        # An unchanged box keeps its cut-out's matte, and does not tremble on the screen.
        if abs(_extents(found) - _extents(self.shown)).max() > _JITTER * found.precision:
            self.shown = found


class Tracker:
    """Numbers the objects of one source's consecutive frames, from 1. A number is never used twice."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._numbers = itertools.count(1)

    def update(self, found: list[Detection]) -> dict[int, Detection]:
        """The objects of the next frame by their numbers, oldest first."""
        for track in self._tracks:
            track.age += 1
        states = np.array([_state(each) for each in found]).reshape(-1, 3)
        new = dict(enumerate(found))
        for track, index in self._pairs(states):
            if track.age and index in new:
                track.move(new.pop(index), states[index])
        self._tracks = [track for track in self._tracks if track.age <= PATIENCE]
        self._tracks += [_Track(next(self._numbers), each, states[index]) for index, each in new.items()]
        return {track.number: track.shown for track in self._tracks if not track.age}

    def repeat(self) -> None:
        """The next frame is the same as the last, so whatever was hidden has been for one more."""
        for track in self._tracks:
            track.age += bool(track.age)
        self._tracks = [track for track in self._tracks if track.age <= PATIENCE]

    def _pairs(self, states: np.ndarray) -> list[tuple[_Track, int]]:
        """Each track with each of the (N, 3) states within its reach, nearest first."""
        expected = np.array([track.state + track.age * track.velocity for track in self._tracks]).reshape(-1, 1, 3)
        apart = np.linalg.norm((states - expected)[..., :2], axis=2) / np.maximum(states[:, 2], expected[..., 2])
        cost = apart + abs(np.log(states[:, 2] / expected[..., 2]))
        near = np.argwhere(cost < _REACH)[np.argsort(cost[cost < _REACH], kind="stable")]
        return [(self._tracks[track], index) for track, index in near.tolist()]


def _state(found: Detection) -> tuple[float, float, float]:
    x1, y1, x2, y2 = found.box
    return (x1 + x2) / 2, (y1 + y2) / 2, ((x2 - x1) * (y2 - y1)) ** 0.5


def _extents(found: Detection) -> np.ndarray:
    """How far the outline reaches in each of eight directions."""
    return (found.polygon @ _DIRECTIONS).max(axis=0)
