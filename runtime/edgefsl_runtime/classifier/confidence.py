"""From a query's best scores to a confidence and a status.

The confidence is the product of two chances: that the thing shown has been taught at all, from a logistic model, and
that of the taught objects it is the best candidate, from a softmax. `benchmarks.confidence` fits both.
"""

import functools
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from edgefsl_runtime.classifier.open_set import CLASS_FEATURES, ClassStatistics
from edgefsl_runtime.results.predictions import Status

COEFFICIENTS_FILE = Path(__file__).with_name("confidence.json")
QUERY_FEATURES = ("score", "margin", "negative", "twins")
RIVALS = 4
"""How many classes after the best are weighed. Every ranking has room for them."""
CLEAR_LEAD = 0.6  # of the chance among the taught objects; less is a near tie, whatever the strictness
OWN_ROOM = 0.7  # the share of its score that an outlined object may also get from its decoys
SCALED_RANGE = (-1.0, 1.5)
_STRICTNESS_RANGE = 4.0  # in log-odds of the confidence, from a strictness of 0 to one of 1


@dataclass(frozen=True)
class Coefficients:
    weights: dict[str, float]
    """For each of `CLASS_FEATURES` and `QUERY_FEATURES`, its weight in the log-odds that the thing was taught."""
    sharpness: float
    """Of the softmax over the scaled scores."""
    least_confidence: float
    """From which a name is given at the default strictness."""

    def least_confidence_at(self, strictness: float) -> float:
        usual = math.log(self.least_confidence / (1 - self.least_confidence))
        return _logistic(usual + _STRICTNESS_RANGE * (strictness - 0.5))


@functools.cache
def shipped_coefficients(*, metric: bool, joined: bool = False) -> Coefficients:
    """Those for cosines in the adapted metric, of one network or of a cascade's two, or for the papers' plain ones."""
    name = "plain" if not metric else "joined" if joined else "metric"
    return Coefficients(**json.loads(COEFFICIENTS_FILE.read_bytes())[name])


class Match(NamedTuple):
    """One query's scores, in plain lists: for a single frame, each NumPy call would cost more than all the work."""

    classes: list[int]
    """The best few, best first."""
    scores: list[float]
    negative: float
    """The score of the nearest negative that applies to the best class, or -1."""
    log_total: float = 0.0
    """As in `Ranking`."""
    stage: Literal["small", "waiting", "joined"] = "small"
    """In a cascade: the small network's scores, the same while the large one is awaited, or those of both."""


class Decision(NamedTuple):
    status: Status
    confidence: float


class Decider:
    """Names a query whose confidence reaches `least_confidence`, or with a `threshold` whose score reaches that."""

    def __init__(
        self,
        rows: np.ndarray,
        statistics: ClassStatistics,
        coefficients: Coefficients,
        *,
        least_confidence: float,
        threshold: float | None = None,
    ) -> None:
        self.statistics, self.coefficients = statistics, coefficients
        self.least_confidence, self.threshold = least_confidence, threshold
        self._rows, self._floor, self._span = rows, statistics.floor.tolist(), statistics.span.tolist()
        self.bias = (statistics.features @ [coefficients.weights[name] for name in CLASS_FEATURES]).tolist()
        self._weights = [coefficients.weights[name] for name in QUERY_FEATURES]

    def decide(self, match: Match, evidence: float = 0.0) -> Decision:
        """`evidence` is added to the log-odds that a taught thing is shown: a finder's, for a box that it found."""
        if match.negative > match.scores[0]:
            return Decision("unknown", 0.0)
        features, leads = self.measure(match)
        odds = self.bias[match.classes[0]] + sum(map(float.__mul__, self._weights, features))
        taught = _logistic(odds + evidence)
        share = 1 / (1 + sum(math.exp(-self.coefficients.sharpness * lead) for lead in leads))
        confidence = taught * share
        if self.threshold is not None:
            return Decision("named" if match.scores[0] >= self.threshold else "unknown", confidence)
        if share >= CLEAR_LEAD and confidence >= self.least_confidence:
            return Decision("named", confidence)
        is_among_taught = taught - confidence > 1 - taught or (share < CLEAR_LEAD and taught >= 0.5)
        return Decision("ambiguous" if is_among_taught else "unknown", confidence)

    def measure(self, match: Match) -> tuple[list[float], list[float]]:
        """A query's `QUERY_FEATURES`, and its lead over each rival, on the best class's scale."""
        best = match.classes[0]
        score, *rivals = (self.scaled(each, best) for each in match.scores[: 1 + RIVALS])
        # A thing between two look-alikes is probably one of them. Between two unlike objects, it is neither.
        twins = self.scaled(float(self._rows[best] @ self._rows[match.classes[1]]), best) if rivals else 0.0
        # With few classes to compare it with, only the negatives tell how close another thing would come.
        negative = self.scaled(match.negative, best)
        if self.statistics.outlined[best]:  # the object is near its own room too, so only a close call counts
            negative = (negative - OWN_ROOM * score) / (1 - OWN_ROOM)
        negative = max(negative, 0.0) / math.sqrt(len(self._rows))
        features = [score, score - max([0.0, *rivals]), negative, max(twins, 0.0)]
        return features, [score - each for each in rivals]

    def scaled(self, score: float, index: int) -> float:
        """A score on the scale of one class: 0 for what everyday scenes get, and 1 for its own mean."""
        return min(max((score - self._floor[index]) / self._span[index], SCALED_RANGE[0]), SCALED_RANGE[1])


def _logistic(odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(odds / 2)
