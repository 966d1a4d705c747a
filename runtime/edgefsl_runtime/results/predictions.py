"""What recognition answers."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from edgefsl_runtime.results.boxes import Box, Detection

Status = Literal["named", "ambiguous", "unknown"]
"""`ambiguous` is a taught object, but which one is too close to call."""


@dataclass(frozen=True)
class Candidate:
    label: str
    score: float
    """A cosine."""
    probability: float | None = None
    """The softmax of τ·cosine over all classes, for a model with a learnt τ."""
    data: dict[str, str] = field(default_factory=dict, hash=False)
    """The object's own fields, such as a SKU."""

    def to_dict(self) -> dict[str, Any]:
        fields = {"label": self.label, "score": round(self.score, 6), "data": self.data}
        return fields if self.probability is None else {**fields, "probability": round(self.probability, 6)}


@dataclass(frozen=True)
class Prediction:
    label: str | None
    """None unless the `status` is `named`."""
    score: float
    """The best candidate's cosine; 0 when nothing is enrolled."""
    box: Box
    candidates: tuple[Candidate, ...]
    """The best classes, best first, even when the object is unknown."""
    track: int | None = None
    """For an object that was found in a stream, a number that it keeps while it stays in view."""
    detection: Detection | None = field(default=None, repr=False, compare=False)
    """For an object that was found, what the finder saw. It is no part of the JSON."""
    confidence: float = field(kw_only=True)
    """From 0 to 1: how likely the best candidate is right, given that the thing shown may be untaught."""
    status: Status = field(kw_only=True)
    data: dict[str, str] = field(default_factory=dict, kw_only=True, hash=False)
    """The fields of the object that is named, and empty if none is."""

    def to_dict(self) -> dict[str, Any]:
        candidates = [candidate.to_dict() for candidate in self.candidates]
        answer = {"label": self.label, "status": self.status, "confidence": round(self.confidence, 6)}
        place = {"score": round(self.score, 6), "box": list(self.box)}
        fields = {**answer, **place, "candidates": candidates, "data": self.data}
        return fields if self.track is None else {**fields, "track": self.track}


@dataclass(frozen=True)
class Result:
    """The answers for one frame of a stream."""

    source: str
    frame: int
    """Counted from 0. Dropped frames leave gaps."""
    time: float
    """Seconds since the source's first frame."""
    predictions: list[Prediction]
    image: np.ndarray = field(repr=False, compare=False)
    """uint8 (H, W, 3) BGR."""
    lane: int = 0
    """The position of its source among those given."""
    dropped: int = 0
    """How many frames of a live source were passed over so far, because newer ones had arrived."""
    age: float = field(default=0.0, compare=False)
    """Seconds from reading the frame to this answer."""

    def to_dict(self) -> dict[str, Any]:
        predictions = [prediction.to_dict() for prediction in self.predictions]
        timing = {"frame": self.frame, "time": round(self.time, 6), "dropped": self.dropped}
        return {"source": self.source, **timing, "predictions": predictions}
