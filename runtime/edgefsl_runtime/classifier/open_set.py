"""What a gallery says about each of its classes, against which a query's scores are judged."""

from dataclasses import dataclass

import numpy as np

from edgefsl_runtime.classifier.leave_one_out import Evidence
from edgefsl_runtime.common.vectors import dot, unit

CLASS_FEATURES = ("constant", "few_classes", "own_score", "own_score_among_few", "near_copies", "look_alikes", "decoy")
_LIKE_THE_OBJECT = 0.9  # of what a view scores; a decoy that comes so close shows the object itself
_COMPARED_CLASSES = 256
_MOST_PAIRS = 2**21  # of a decoy and a view: all of them up to 1,024 objects
_OWN_SCORES = (0.3, 0.8)  # what a lone view is taken to score when held out, and the most that any is


@dataclass(frozen=True, eq=False)
class ClassStatistics:
    """All are float32, with a row for each class."""

    floor: np.ndarray
    """(C,): what everyday scenes score, which is far above zero without the metric's centring."""
    span: np.ndarray
    """(C,): from there to a perfect match. A score measured on this scale means the same with any model."""
    features: np.ndarray
    """(C, len(CLASS_FEATURES))."""
    outlined: np.ndarray
    """(C,): 1 where the class's decoys show its real scene, and 0 where they are guesses."""


def usable_decoys(evidence: Evidence) -> np.ndarray:
    """The decoys that would rule out no taught view. An object that fills the frame is its own backdrop."""
    views, decoys = evidence.weak_views, evidence.decoys
    limits = _LIKE_THE_OBJECT * dot(views, evidence.classes.rows[: len(views)])
    decoys = decoys[np.einsum("ckr,cr->ck", decoys, views) < limits[:, None]]
    compared = slice(_MOST_PAIRS // max(len(decoys), 1))
    return decoys[(decoys @ views[compared].T < limits[compared]).all(axis=1)]


def describe_classes(evidence: Evidence, shots: np.ndarray, outlined: np.ndarray) -> ClassStatistics:
    """`shots` (C,) is the number of each class's views, and infinite for a base class."""
    rows, count = evidence.classes.rows, len(shots)
    floor = np.maximum(rows @ evidence.background.mean(axis=0), 0)
    span = np.maximum(dot(unit(evidence.classes.means), rows) - floor, 1e-4)

    def scaled(scores: np.ndarray, classes: np.ndarray | slice) -> np.ndarray:
        return ((scores - floor[classes]) / span[classes]).clip(-1, 1)

    # What views score when they are held out, with the gallery's mean counted as one more view of each class.
    known = ~np.isnan(evidence.own_scores)
    owners = evidence.probes.owners[known]
    held_out = scaled(evidence.own_scores[known], owners)
    usual = held_out.mean() if len(held_out) else 0.5
    own = (np.bincount(owners, held_out, count) + usual) / (np.bincount(owners, minlength=count) + 1) * (shots > 1)

    compared = np.arange(min(count, _COMPARED_CLASSES))
    similarities = evidence.classes.similarities(compared.tolist())
    similarities[compared, compared] = -1
    look_alikes = scaled(similarities.max(axis=1), compared).mean() if count > 1 else 0.0

    objects = slice(len(evidence.decoys))  # base classes have none
    decoys = scaled(dot(evidence.decoys[:, 1], rows[objects]), objects)
    decoy = np.pad(decoys, (0, count - len(decoys)), constant_values=np.median(decoys) if len(decoys) else 0)

    few, expected = count**-0.5, np.where(shots == 1, _OWN_SCORES[0], np.minimum(own, _OWN_SCORES[1]))
    features = np.broadcast_arrays(1.0, few, expected, few * expected, own**4, look_alikes, decoy * (1 - outlined))
    return ClassStatistics(floor, span, np.column_stack(features).astype(np.float32), outlined)
