"""Whether a named object is present in a region, however its label flickers."""

from collections import deque
from dataclasses import dataclass, field

from edgefsl_runtime.pipeline.passage import Passage
from edgefsl_runtime.results.boxes import Box
from edgefsl_runtime.results.predictions import Prediction

_PREVAILS = 0.7  # the share of the settling time
# An object that is turned or half covered loses its name but keeps much of its score. It is waited for longer.
_NEAR_MISS = 0.5  # of its recent score
_RECENT = 0.5  # seconds
_PATIENCE = 5


@dataclass
class Presence:
    """One region, or one found object, through time."""

    box: Box
    passage: Passage
    votes: deque[tuple[float, str | None]] = field(default_factory=deque)
    """The latest answers, each with the seconds that it stands for."""
    named: Prediction | None = None
    """While an object is present, the last answer that gave its name."""
    presentation: int = 0
    recent_score: float = 0.0
    absence: float = 0.0

    def vote(self, label: str | None, seconds: float, settle: float) -> bool:
        """Whether `label` has now prevailed. However slow the camera, one frame is never enough."""
        self.votes.append((min(seconds, settle / 2), label))
        span = sum(each for each, _ in self.votes)
        enough = 0.999 * settle  # the sums are rounded
        while span - self.votes[0][0] >= enough:
            span -= self.votes.popleft()[0]
        share = sum(each for each, voted in self.votes if voted == label) / span
        return label is not None and span >= enough and share >= _PREVAILS

    def is_gone(self, prediction: Prediction | None, seconds: float, linger: float) -> bool:
        """Whether the object that is present has left, after this answer."""
        if self.named is None:
            return False
        if prediction and prediction.label == self.named.label:
            self.named = prediction
            self.absence = max(0.0, self.absence - 3 * seconds)  # a stray frame only delays the leaving
            self.recent_score += min(1.0, seconds / _RECENT) * (prediction.score - self.recent_score)
        else:
            self.absence += min(seconds * self._doubt(prediction), 0.6 * linger)
        return self.absence >= linger

    def _doubt(self, prediction: Prediction | None) -> float:
        """How strongly an answer without the present object's name says that it has gone."""
        if prediction is None or self.named is None:
            return 1.0
        score = next((each.score for each in prediction.candidates if each.label == self.named.label), -1.0)
        is_near = score >= _NEAR_MISS * self.recent_score
        if prediction.label is None:
            return 1 / _PATIENCE if is_near else 1.0
        return 1.0 if is_near else 2.0
