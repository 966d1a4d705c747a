"""Totals of the objects that have appeared, or that have crossed a line."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from edgefsl_runtime.errors import InputError


class Line(NamedTuple):
    """From one end to the other, in pixels of the upright frame."""

    x1: int
    y1: int
    x2: int
    y2: int

    @classmethod
    def of(cls, ends: Sequence[float]) -> "Line":
        try:
            values = np.asarray(ends, float).ravel()
        except (TypeError, ValueError, OverflowError):
            values = np.zeros(0)
        if len(values) != 4 or not (abs(values) < 1e9).all():
            raise InputError("A line is four numbers: x1, y1, x2, y2 in pixels.")
        if values.max() <= 1 and (values > 0).any():
            raise InputError("A line is in pixels, and these look like fractions. Multiply them by the frame's size.")
        line = cls(*map(round, values.tolist()))
        if line[:2] == line[2:]:
            raise InputError("The two ends of the line are the same point.")
        return line

    def distance(self, point: np.ndarray) -> float:
        """Of x, y from the endless line, in pixels. It is positive to the right of one that runs from top to bottom."""
        across, down = self.x2 - self.x1, self.y2 - self.y1
        return float((point[0] - self.x1) * down - (point[1] - self.y1) * across) / float(np.hypot(across, down))

    def is_met(self, start: np.ndarray, end: np.ndarray) -> bool:
        """Whether a step from one side to the other passes between the ends."""
        before, after = self.distance(start), self.distance(end)
        meeting = start + (end - start) * before / (before - after or 1.0)
        along = np.subtract(self[2:], self[:2], dtype=float)
        return bool(0 <= (meeting - self[:2]) @ along <= along @ along)

    def require_within(self, width: int, height: int) -> None:
        """A line that misses the frame would count nothing, and nobody would be told why."""
        corners = [self.distance(np.array([x, y])) for x in (0, width) for y in (0, height)]
        is_aside = max(self[::2]) < 0 or min(self[::2]) > width or max(self[1::2]) < 0 or min(self[1::2]) > height
        if is_aside or min(corners) > 0 or max(corners) < 0:
            raise InputError(f"The line {','.join(map(str, self))} lies outside the {width}×{height} frame.")


@dataclass(frozen=True)
class Entry:
    """One object in the totals. It can be taken out again until they are reset."""

    lane: int
    label: str | None
    period: int


class ObjectCounter:
    """Running totals for each source. Any thread may read them, reset them or move the line.

    Args:
        line: x1, y1, x2, y2 in pixels. With one, only the objects that cross it are counted.
    """

    def __init__(self, line: Sequence[float] | None = None) -> None:
        self._lock = threading.Lock()
        self._line = None if line is None else Line.of(line)
        self._lines: dict[int, Line | None] = {}
        self._totals: defaultdict[int, Counter[str | None]] = defaultdict(Counter)
        self._periods: Counter[int] = Counter()
        self.watchers: list[Callable[[int], None]] = []
        """Called with a source's position when its totals or line have changed. They must not wait for anything."""

    @property
    def counts(self) -> dict[str, int]:
        """For each name, over all sources. The commonest is first."""
        return self.to_dict()["counts"]

    @property
    def unknown(self) -> int:
        """The objects that got no name: untaught ones, and taught ones that were too close to call."""
        return self.to_dict()["unknown"]

    def to_dict(self, lane: int | None = None) -> dict[str, Any]:
        """For the source at this position, or for all."""
        with self._lock:
            totals = sum((own for at, own in self._totals.items() if lane in (None, at)), Counter[str | None]())
        named = sorted((-total, label) for label, total in totals.items() if label is not None)
        return {"counts": {label: -total for total, label in named}, "unknown": totals[None]}

    def state(self, lane: int) -> dict[str, Any]:
        """One source's totals and line."""
        return {"camera": lane, **self.to_dict(lane), "line": (line := self.line(lane)) and list(line)}

    def describe(self, lane: int | None = None) -> str:
        totals = self.to_dict(lane)
        parts = [f"{total} {label}" for label, total in totals["counts"].items()]
        return ", ".join(parts + [f"{totals['unknown']} unknown"] * bool(totals["unknown"])) or "nothing"

    def line(self, lane: int = 0) -> Line | None:
        return self._lines.get(lane, self._line)

    def set_line(self, line: Sequence[float] | None, lane: int = 0) -> None:
        """For one source. The totals so far stay."""
        self._lines[lane] = None if line is None else Line.of(line)
        self._tell([lane])

    def reset(self, lane: int | None = None) -> dict[str, Any]:
        """Start from zero, and return the totals up to now, so that no object falls between reading and resetting."""
        ended = ObjectCounter()
        with self._lock:
            for at in [each for each in self._totals if lane in (None, each)]:
                ended._totals[at] = self._totals.pop(at)
                self._periods[at] += 1
        self._tell(list(ended._totals))
        return ended.to_dict()

    def enter(self, lane: int, label: str | None, *, instead_of: Entry | None = None) -> Entry:
        """Count an object, or move it to another name. One that was counted before a reset stays there."""
        if instead_of and instead_of.label == label:
            return instead_of
        with self._lock:
            period = instead_of.period if instead_of else self._periods[lane]
            self._change(instead_of, -1)
            self._change(entry := Entry(lane, label, period), 1)
        self._tell([lane])
        return entry

    def withdraw(self, entry: Entry) -> None:
        with self._lock:
            self._change(entry, -1)
        self._tell([entry.lane])

    def _tell(self, lanes: Iterable[int]) -> None:
        for lane in lanes:
            for watcher in self.watchers:
                watcher(lane)

    def _change(self, entry: Entry | None, by: int) -> None:
        if entry and entry.period == self._periods[entry.lane]:
            self._totals[entry.lane][entry.label] += by
