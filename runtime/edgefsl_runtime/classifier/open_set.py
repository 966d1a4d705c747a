"""Deriving, from the gallery itself, the score under which an object is unknown."""

from dataclasses import dataclass

import numpy as np

from edgefsl_runtime.classifier.leave_one_out import Evidence
from edgefsl_runtime.common.vectors import dot, unit

_RIVAL_PROBES = 256
_ENOUGH_VIEWS = 5
_LIKE_THE_OBJECT = 0.9
_DECOY_TRUST = (0.6, 1.0)  # the bare backdrop is cut from a corner, which may hold some of the object


@dataclass(frozen=True)
class UnknownSettings:
    strictness: float = 0.5
    """The user's control, from 0 to 1. The constants below hold at 0.5."""
    reach: float = 0.45
    """Where the threshold lies between what other things score (0) and what the object's own views score (1)."""
    crowding: float = 0.55
    """How fast the reach grows with what other things score: where those come close, the next one may come closer."""
    rival_share: float = 0.6
    """How much the scores of other taught objects count, as evidence of what an untaught one would score."""
    lone_view: float = 0.36
    """What an object with a single view is expected to score, from other things (0) to a perfect match (1)."""
    near_copies: float = 0.62
    """The most that is expected of five or more views. Frames of one clip say little of a minute later."""


def usable_decoys(evidence: Evidence) -> np.ndarray:
    """The decoys that would rule out no taught view. An object that fills the frame is its own backdrop."""
    decoys = evidence.decoys.reshape(-1, evidence.decoys.shape[-1])
    own = dot(evidence.weak_views, evidence.classes.rows[: len(evidence.weak_views)])
    return decoys[(decoys @ evidence.weak_views.T < _LIKE_THE_OBJECT * own).all(axis=1)]


def derive_thresholds(evidence: Evidence, settings: UnknownSettings) -> np.ndarray:
    """(C,): the least score at which each class is named."""
    rows, leading = evidence.classes.rows, len(evidence.weak_views)
    perfect = np.maximum(dot(unit(evidence.classes.means), rows), 1e-6)
    everyday = evidence.background @ rows.T
    usual, highest = everyday.mean(axis=0), everyday.mean(axis=0) + 3 * everyday.std(axis=0)
    decoys = dot(evidence.decoys, rows[:leading, None])
    decoys = (np.where(decoys < _LIKE_THE_OBJECT * perfect[:leading, None], decoys, 0) * _DECOY_TRUST).max(axis=1)
    # Scores are measured from what everyday scenes get, which is far above zero without the metric's centring.
    zero = np.maximum(usual, 0)
    low = np.maximum(np.maximum(usual, _extend(decoys, len(rows), 0)), _rivals(evidence, zero, settings.rival_share))

    probes, shots = evidence.probes, np.full(len(rows), np.median(evidence.probes.shots) if len(evidence.probes) else 1)
    shots[probes.owners] = probes.shots
    most = np.interp(shots, (1, _ENOUGH_VIEWS), (settings.lone_view, settings.near_copies))
    expected = np.minimum(_held_out_share(evidence, perfect) * perfect, low + most * (perfect - low))
    reach = np.minimum(settings.reach + settings.crowding * np.maximum(low - zero, 0) / (1 - zero + 1e-6), 0.7)
    thresholds = np.maximum(low + reach * np.maximum(expected - low, 0), highest)

    # Whatever the model, the views that were taught have to be named.
    taught = perfect * _extend(dot(evidence.weak_views, rows[:leading]) / perfect[:leading], len(rows), 1)
    thresholds = np.minimum(thresholds, taught - 0.1 * np.maximum(taught - zero, 0.01))
    loosest, strictest = np.minimum(zero + 0.25 * (thresholds - zero), thresholds), (thresholds + taught) / 2
    towards = loosest if settings.strictness < 0.5 else strictest
    return (thresholds + abs(2 * settings.strictness - 1) * (towards - thresholds)).astype(np.float32)


def _held_out_share(evidence: Evidence, perfect: np.ndarray) -> np.ndarray:
    """What each class's held-out views score, as a share of a perfect match, pulled towards the gallery's usual."""
    known = ~np.isnan(evidence.own_scores)
    owners = evidence.probes.owners[known]
    shares = evidence.own_scores[known] / perfect[owners]
    usual = np.median(shares) if len(shares) else 1.0
    return (np.bincount(owners, shares, len(perfect)) + 2 * usual) / (np.bincount(owners, minlength=len(perfect)) + 2)


def _rivals(evidence: Evidence, zero: np.ndarray, share: float) -> np.ndarray:
    """A high score that views get from the other classes, which is how an untaught look-alike would fare."""
    classes, probes = evidence.classes, evidence.probes
    if len(zero) < 2 or not len(probes):
        return np.full(len(zero), -1.0)
    scores = probes.take(slice(None, None, -(-len(probes) // _RIVAL_PROBES))).rival_scores(classes)
    high = np.full(len(zero), np.quantile(scores.max(axis=1), 0.7))
    if len(zero) <= _RIVAL_PROBES:  # one pair of twins should not make every other object hard to name
        nearest = classes.similarities(list(range(len(zero)))) - 2 * np.eye(len(zero), dtype=np.float32)
        high = np.minimum(high, nearest.max(axis=1) + 0.2)
    # A few classes are centred on each other and so look further apart than the next object will be from them.
    return zero + share * (high - zero + 0.6 * (1 - zero) / len(zero) ** 0.5)


def _extend(leading: np.ndarray, count: int, otherwise: float) -> np.ndarray:
    """A figure for every class: the classes beyond the leading ones get the usual one."""
    return np.pad(leading, (0, count - len(leading)), constant_values=np.median(leading) if len(leading) else otherwise)
