"""Deriving, from the gallery itself, the scores under which an object is unknown."""

from dataclasses import dataclass

import numpy as np

from edgefsl_runtime.enrollment.evidence import Probes
from edgefsl_runtime.enrollment.head import lead

_RIVAL_PROBES = 256
_LIKE_THE_OBJECT = 0.9


@dataclass(frozen=True)
class UnknownSettings:
    strictness: float = 0.5
    reach: float = 0.4
    """Where the threshold lies between what other things score (0) and what the object's own views score (1)."""
    lone_view: float = 0.8
    """On that same scale, with a perfect score as 1, what an object with no second view is expected to reach."""
    deviations: float = 3.0
    """How far above the mean score of everyday scenes the threshold lies at least."""
    look_alikes_named: float = 0.15
    """The share of views that may still get a name when their own object is taken out of the gallery."""
    most_lead: float = 0.6
    """The required lead is at most this share of what held-out views reach, so that twins do not silence the rest."""


def usable_decoys(decoys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The (M, R) unit decoys that differ from every class. An object that fills the frame is its own backdrop."""
    return decoys[(decoys @ rows.T).max(axis=1) < _LIKE_THE_OBJECT]


def derive_thresholds(
    rows: np.ndarray,
    background: np.ndarray,
    decoy_scores: np.ndarray,
    probes: Probes,
    own_scores: np.ndarray,
    settings: UnknownSettings,
) -> np.ndarray:
    """(C,) thresholds. `background` (M, R) is at unit length; `decoy_scores` (C, 2) are each class's with its own."""
    count = len(rows)
    everyday = background @ rows.T
    floor = everyday.mean(axis=0) + settings.deviations * everyday.std(axis=0)
    decoys = np.where(decoy_scores < _LIKE_THE_OBJECT, decoy_scores, -1).max(axis=1)
    low = np.maximum(np.maximum(everyday.mean(axis=0), decoys), 0)

    # Frames of one clip are near copies and say nothing of how the object will look a minute later,
    # so no object is expected to score higher than one with a single view.
    ceiling = low + settings.lone_view * (1 - low)
    known = ~np.isnan(own_scores)
    totals = np.bincount(probes.owners[known], own_scores[known], count)
    views = np.bincount(probes.owners[known], minlength=count)
    usual = np.median(own_scores[known]) if known.any() else 1.0
    expected = np.minimum((totals + 2 * usual) / (views + 2), ceiling)

    thresholds = np.maximum(low + settings.reach * (expected - low), np.minimum(floor, ceiling))
    return thresholds.astype(np.float32)


def derive_least_lead(
    means: np.ndarray, rows: np.ndarray, probes: Probes, own_scores: np.ndarray, settings: UnknownSettings
) -> float:
    """The lead that few views reach among the other classes, which is how an untaught look-alike would fare."""
    if len(rows) < 3 or not len(probes):
        return -np.inf
    spread = slice(None, None, -(-len(probes) // _RIVAL_PROBES))
    rivals = probes.take(spread).rival_scores(means, rows)
    best_two = -np.partition(-rivals, 1, axis=1)[:, :2]
    wanted = np.quantile(lead(best_two), 1 - settings.look_alikes_named)
    own = np.nan_to_num(own_scores[spread], nan=settings.lone_view)
    return float(min(wanted, settings.most_lead * np.median(lead(np.stack([own, best_two[:, 0]], axis=1)))))
