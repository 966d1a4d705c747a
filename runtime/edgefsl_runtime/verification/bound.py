"""The least confidence at which the share of wrong names is provably small, from a finite sample.

This is Learn then Test (Angelopoulos et al. 2021). Each threshold of a fixed grid has an exact binomial test, since
the names given at it are independent draws. They are tested in a fixed sequence, from strict to lenient. A threshold
that passes hands its share of the risk to the next, and one that fails spends it (Wiens's fallback procedure).
"""

import math
from dataclasses import dataclass

import numpy as np

RISK = 0.1
"""The chance that a sample is so lucky that its bound does not hold."""
THRESHOLDS = np.arange(99, 59, -1) / 100
"""Down to the lowest at which the confidence alone decides on a name. Below it, a near tie has none either."""
# Where a sequence starts, and from how many photos that start is worth a share of the risk.
# The bound stays valid because they depend on the number of photos alone, and not on the answers.
_STARTS = {0.6: 0, 0.8: 90, 0.9: 180, 0.95: 360, 0.98: 720}
_MOST_GROWTH = 30


@dataclass(frozen=True, eq=False)
class Tally:
    """How many names each of `THRESHOLDS` would give, and how many of those are wrong."""

    size: int
    """Of the sample."""
    named: np.ndarray
    wrong: np.ndarray

    @classmethod
    def of(cls, confidences: np.ndarray, is_wrong: np.ndarray, size: int) -> "Tally":
        """From (N,) answers: each one's confidence, and whether its best candidate is wrong."""
        given = confidences >= THRESHOLDS[:, None]
        return cls(size, given.sum(axis=1), (given & is_wrong).sum(axis=1))

    def certify(self, max_wrong: float) -> int | None:
        """The index of the most lenient threshold that keeps wrong names within `max_wrong` percent, if any does."""
        starts = [start for start, photos in _STARTS.items() if self.size >= photos]
        level, certified = 0.0, None
        for index, threshold in enumerate(THRESHOLDS.tolist()):
            level += RISK / len(starts) * (threshold in starts)
            if level and binomial_tail(int(self.wrong[index]), int(self.named[index]), max_wrong / 100) <= level:
                certified = index
            else:
                level = 0.0
        return certified

    def size_needed(self, max_wrong: float) -> int | None:
        """How large a sample with the same rates would show the bound. None if no reasonable one would."""
        size = float(max(self.size, fewest_names(max_wrong)))
        limit = _MOST_GROWTH * size
        while size <= limit:
            growth = size / self.size
            grown = Tally(math.ceil(size), np.floor(self.named * growth), np.ceil(self.wrong * growth))
            if grown.certify(max_wrong) is not None:
                return grown.size
            size *= 1.05
        return None

    def tightest_bound(self) -> int | None:
        """The lowest whole percentage that this sample can show, up to a half."""
        return next((percent for percent in range(1, 51) if self.certify(percent) is not None), None)


def fewest_names(max_wrong: float) -> int:
    """The fewest names that can show a bound of `max_wrong` percent, if all of them are right."""
    return math.ceil(math.log(RISK) / math.log1p(-max_wrong / 100))


def binomial_tail(count: int, trials: int, chance: float) -> float:
    """The probability of at most `count` events in `trials`."""
    if count >= trials:
        return 1.0
    steps = np.arange(count)
    ratios = np.log((trials - steps) / (steps + 1) * chance / (1 - chance))
    return float(np.exp(trials * math.log1p(-chance) + np.append(0, ratios.cumsum())).sum())
