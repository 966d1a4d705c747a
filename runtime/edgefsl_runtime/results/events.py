"""What happens in front of a camera, and to it."""

from dataclasses import dataclass, field
from time import time as seconds_since_1970
from typing import Any, Literal

from edgefsl_runtime.results.boxes import Box
from edgefsl_runtime.results.predictions import Status

EventKind = Literal["appeared", "left", "unknown", "crossed", "offline", "online"]


@dataclass(frozen=True)
class Event:
    """An object came or went, or a camera did. `confidence`, and `label` to `track`, are for objects only."""

    kind: EventKind
    source: str
    frame: int
    time: float
    """Seconds since the source's first frame."""
    label: str | None = None
    score: float | None = None
    box: Box | None = None
    """Where the object was last named."""
    presentation: int | None = None
    """A number that an `appeared` shares with its `left`."""
    region: int | None = None
    """The position of its box among those given as `roi`; 0 for the whole frame."""
    track: int | None = None
    """In place of `region`, for an object that was found."""
    message: str | None = None
    """Why a camera is offline."""
    lane: int = 0
    """The position of its source among those given."""
    timestamp: float = field(default_factory=seconds_since_1970, compare=False)
    """Seconds since 1970."""
    confidence: float | None = None
    status: Status | None = None
    """For `unknown` and `crossed`, which need not have a `label`."""
    direction: int | None = None
    """For `crossed`, 1 or -1. 1 is to the right, over a line that runs from top to bottom."""
    data: dict[str, str] | None = field(default=None, hash=False)
    """The object's own fields, as of the answer that the event reports."""

    def to_dict(self) -> dict[str, Any]:
        fields = {
            "event": self.kind,
            "source": self.source,
            "camera": self.lane,
            "frame": self.frame,
            "time": round(self.time, 6),
            "timestamp": round(self.timestamp, 3),
            "label": self.label,
            "score": None if self.score is None else round(self.score, 6),
            "confidence": None if self.confidence is None else round(self.confidence, 6),
            "box": self.box and list(self.box),
            **{
                key: getattr(self, key) for key in ("presentation", "region", "track", "message", "status", "direction")
            },
            "data": self.data,
        }
        return {key: value for key, value in fields.items() if value is not None}

    def __str__(self) -> str:
        what = self.label or (self.status if self.status != self.kind else "")
        return self.message or f"{self.source} {self.time:7.2f} s  {self.kind} {what}".rstrip()
