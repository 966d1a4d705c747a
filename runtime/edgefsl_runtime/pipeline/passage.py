"""One object from its first frame to its last: what it is, whether it is an object at all, and where it went."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from edgefsl_runtime.detection.suppression import LIKELY
from edgefsl_runtime.pipeline.counting import Entry, Line, ObjectCounter
from edgefsl_runtime.results.boxes import Box, area
from edgefsl_runtime.results.predictions import Prediction

_LEAST_FRAMES = 3
_PART_SEEN = 0.1  # what a frame counts for when the picture's edge cuts the object
_AGAINST = {"unknown": 1.0, "ambiguous": 0.25}  # what a nameless frame counts against a name
_CLEAR_OF_LINE = 0.15  # sizes of the object; a box that trembles on the line moves less
_PIECE, _CRACK = 0.5, 0.2  # a piece has less than this of the area of a box, and lies within this of its size
_UNLIKE = 0.5  # of the best score


class _Crossing:
    """Which side of a line an object's centre is on. That changes only once it is clear of the line."""

    def __init__(self, line: Line, point: np.ndarray) -> None:
        self.line, self.start, self._last = line, point, point
        self._side = 1 if line.distance(point) >= 0 else -1
        self._is_between_ends = True
        self.net = 0
        """The crossings to the positive side, less those back."""

    def move(self, point: np.ndarray, margin: float) -> None:
        distance = self._side * self.line.distance(point)
        if distance < 0 <= self._side * self.line.distance(self._last):
            self._is_between_ends = self.line.is_met(self._last, point)
        if distance < -margin:
            self._side = -self._side
            self.net += self._side * self._is_between_ends
        self._last = point


class Passage:
    """It is in the totals at most once, under the name that all its frames so far support best."""

    def __init__(self, counter: ObjectCounter, lane: int, *, is_first_frame: bool = False) -> None:
        self._counter, self._lane, self._was_there = counter, lane, is_first_frame
        self._weights: defaultdict[str | None, float] = defaultdict(float)
        self._answers: dict[str | None, Prediction] = {}
        self._prevailed: dict[str, bool] = {}
        """For each name that has, whether that was with all of the object in view."""
        self._first = self._last = self._step = np.zeros(2)
        self._size, self._frames, self._frames_as_piece = 0.0, 0, 0
        self._began_cut = self._is_cut = self._is_likely = False
        self._crossing: _Crossing | None = None
        self._told = 0
        self._entry: Entry | None = None
        self._stays_counted = False
        self.whole = 0.0
        """Seconds for which all of it was in view."""
        self.missed = 0
        """Frames since it was last seen."""
        self.unseen = 0.0
        """The same in seconds."""
        self.has_travelled = False
        """By more than its own size, which a reflection or a corner of the belt does not."""
        self.has_appeared = self.is_announced = False

    @property
    def label(self) -> str | None:
        """A name that has prevailed for a moment, or that outweighs the frames with none."""
        held = {name for name, is_whole in self._prevailed.items() if is_whole or not self.whole}
        nameless = self._weights.get(None, 0.0)
        names = [name for name, weight in self._weights.items() if name and (name in held or weight > nameless)]
        return max(names, key=self._weights.__getitem__, default=None)

    @property
    def is_object(self) -> bool:
        """A finder also reports doubtful boxes that resemble something taught. With no name, those are nothing.

        Nor is a piece that the finder has cut off a larger object, such as a leg or a handle.
        """
        return self.label is not None or (self._is_likely and 2 * self._frames_as_piece < self._frames)

    @property
    def answer(self) -> Prediction:
        """The last one with its `label`."""
        return self._answers.get(self.label) or next(reversed(self._answers.values()))

    @property
    def is_leaving(self) -> bool:
        return self.has_travelled and (self.missed > 0 or (self._is_cut and self.whole > 0))

    @property
    def has_exited(self) -> bool:
        return self.has_travelled and self._is_cut

    def observe(self, prediction: Prediction | None, seconds: float, *, prevails: bool, among: Iterable[Box]) -> None:
        """The next frame, with all its boxes. `prevails` is whether the prediction's name has held of late."""
        if prediction is None:
            self.missed, self.unseen = self.missed + 1, self.unseen + seconds
            return
        label, is_cut = prediction.label, bool(prediction.detection and prediction.detection.truncated)
        self._weights[label] += seconds * _AGAINST.get(prediction.status, 1.0) * (_PART_SEEN if is_cut else 1.0)
        if not is_cut or not self.whole or label not in self._answers:
            self._answers[label] = prediction
        if label and prevails:
            self._prevailed[label] = self._prevailed.get(label, False) or not is_cut
        self._is_likely |= prediction.detection is None or prediction.detection.objectness >= LIKELY
        if prediction.track is not None and label is None:
            self._frames_as_piece += any(_is_piece(prediction.box, each) for each in among)
        self.whole += 0.0 if is_cut else seconds
        centre = np.reshape(prediction.box, (2, 2)).mean(axis=0)
        if not self._frames:
            self._first, self._last, self._began_cut = centre, centre, is_cut
        self._step, self._last, self._is_cut = (centre - self._last) / (self.missed + 1), centre, is_cut
        self._size, self._frames = area(prediction.box) ** 0.5, self._frames + 1
        self.missed, self.unseen = 0, 0.0
        self._follow_line()
        if not self.has_travelled and self._frames >= _LEAST_FRAMES and np.hypot(*centre - self._first) > self._size:
            self.has_travelled = True
            self._trace_back()

    def is_replaced_by(self, prediction: Prediction) -> bool:
        """Whether a name that appears on its track is another object's, and not a second opinion of this one."""
        earlier = [name for name, is_whole in self._prevailed.items() if is_whole and name != prediction.label]
        scores = [each.score for each in prediction.candidates if each.label in earlier]
        return bool(earlier) and not self._is_cut and max(scores, default=-1.0) < _UNLIKE * prediction.score

    def disown(self, label: str | None) -> None:
        self._weights.pop(label, None)
        self.count()

    def run_out(self) -> None:
        """It has gone from view. A line at the very edge, or within a fast object's next step, is crossed too."""
        if self._crossing and self.has_travelled and (speed := np.hypot(*self._step)):
            self._crossing.move(self._last + self._step * (1 + self._is_cut * self._size / speed), 0.0)

    def take_crossing(self, *, after: float) -> int:
        """1 or -1 once for each crossing, or else 0. With no name, it waits until it has been whole `after` seconds."""
        news = self._crossing.net - self._told if self._crossing else 0
        if not (news and self.is_object and (self.label or self.whole >= after)):
            return 0
        self._told += news
        return 1 if news > 0 else -1

    def count(self) -> None:
        """Bring its entry in the totals up to date."""
        has_passed = self._told != 0 if self._counter.line(self._lane) else self.is_announced
        if self._stays_counted or (has_passed and self.is_object):
            self._entry = self._counter.enter(self._lane, self.label, instead_of=self._entry)
        elif self._entry:
            self._counter.withdraw(self._entry)
            self._entry = None

    def _follow_line(self) -> None:
        line = self._counter.line(self._lane)
        if line != (self._crossing and self._crossing.line):
            self._crossing, self._told = line and _Crossing(line, self._last), 0
            self._stays_counted = self._entry is not None
        if self._crossing:
            self._crossing.move(self._last, _CLEAR_OF_LINE * self._size)

    def _trace_back(self) -> None:
        """It may have crossed before it was first found: as it came in at the edge, or between two frames."""
        crossing, path = self._crossing, self._last - self._first
        if crossing and crossing.start is self._first and not (self._was_there or crossing.net):
            before = self._first - path / (self._frames - 1) - self._began_cut * self._size * path / np.hypot(*path)
            self._crossing = _Crossing(crossing.line, before)
            self._crossing.move(self._first, 0.0)
            self._crossing.move(self._last, _CLEAR_OF_LINE * self._size)


def _is_piece(box: Box, other: Box) -> bool:
    gap = max(box[0] - other[2], other[0] - box[2], box[1] - other[3], other[1] - box[3])
    return area(box) < _PIECE * area(other) and gap < _CRACK * area(other) ** 0.5
