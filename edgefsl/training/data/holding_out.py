"""Which pictures are kept out of training.

An occasion is one video, or the photos of one folder. Its pictures share their light and their ground, so a model
that has seen some of them names the others far too easily.
"""

import numpy as np

from edgefsl.evaluation.episodes import Sampler
from edgefsl_runtime.errors import InputError

_MOST_HELD_OUT = 30
_LEAST_LEFT = 6  # five shots and a query


def hold_out_at_random(labels: np.ndarray, seed: int) -> np.ndarray:
    """Indices of about a tenth of each class of (N,) `labels`."""
    sampler = Sampler(labels, seed)
    shares = _shares(labels)
    return np.concatenate([sampler.rng.permutation(own)[:n] for own, n in zip(sampler.members, shares, strict=True)])


def hold_out_occasions(labels: np.ndarray, occasions: np.ndarray) -> np.ndarray:
    """Indices of each class's smallest occasions, until they make up a tenth of it, or else of its last tenth."""
    held = []
    for own, share in zip(Sampler(labels, 0).members, _shares(labels), strict=True):
        taken = own[:0]
        groups = [own[occasions[own] == occasion] for occasion in np.unique(occasions[own])]
        for group in sorted(groups, key=lambda group: (len(group), -group[0]))[:-1]:
            left = len(own) - len(taken) - len(group)
            if len(taken) < share and left >= max(len(own) / 2, min(_LEAST_LEFT, len(own) - share)):
                taken = np.concatenate([taken, group])
        held.append(taken if len(taken) else own[len(own) - share :])
    return np.concatenate(held)


def _shares(labels: np.ndarray) -> np.ndarray:
    """How many pictures each class gives up. One of a few shots among larger classes keeps them all."""
    counts = np.bincount(labels)
    if counts.max() < 3:
        raise InputError("Too few photos to hold any out for validation: give the classes three or more each.")
    return np.clip((counts + 5) // 10, counts >= min(5, counts.max()), _MOST_HELD_OUT)
