"""Setting answers against the truth: for a whole photo, and for the boxes of a scene."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from edgefsl_runtime.detection.suppression import ious
from edgefsl_runtime.results.boxes import Box
from edgefsl_runtime.results.predictions import Prediction

_SAME_OBJECT = 0.5  # the IoU from which a found box is a labelled one


@dataclass(frozen=True)
class Outcome:
    """One thing that was shown or found, and the answer to it."""

    source: str
    truth: str | None
    """None for a found box that holds no labelled object."""
    is_taught: bool
    prediction: Prediction | None
    """None for an object that was not found."""
    is_a_view: bool = False
    """Whether the gallery was taught from this very photo."""
    box: Box | None = None

    @property
    def label(self) -> str | None:
        return self.prediction.label if self.prediction else None

    @property
    def confidence(self) -> float:
        return self.prediction.confidence if self.prediction else 0.0

    def is_among_best(self, count: int) -> bool:
        candidates = self.prediction.candidates if self.prediction else ()
        return any(each.label == self.truth for each in candidates[:count])


@dataclass(frozen=True)
class Scene:
    source: str
    objects: list[tuple[str, Box]]
    predictions: list[Prediction]


def match_scene(scene: Scene, labels: Collection[str], is_a_view: bool) -> list[Outcome]:
    """An outcome for each labelled object, with the surest box on it, and one for each box that is left over."""
    waiting, outcomes = list(scene.objects), []
    for prediction in sorted(scene.predictions, key=lambda each: -each.confidence):
        # Where objects lie on each other, a box is given to the one that it names.
        name, _ = _claim(waiting, prediction.box, _best(prediction)) or _claim(waiting, prediction.box) or (None, None)
        outcomes.append(Outcome(scene.source, name, name in labels, prediction, is_a_view, prediction.box))
    return outcomes + [Outcome(scene.source, name, name in labels, None, is_a_view, box) for name, box in waiting]


def average_precision(scenes: Sequence[Scene], labels: Collection[str]) -> float | None:
    """COCO's AP50 in percent, as a mean over the taught objects that the scenes hold.

    Every box counts under its best candidate, named or not, and is ranked by its confidence.
    """
    totals = Counter(name for scene in scenes for name, _ in scene.objects if name in labels)
    ranked: defaultdict[str, list[tuple[float, bool]]] = defaultdict(list)
    for scene in scenes:
        waiting = list(scene.objects)
        for each in sorted(scene.predictions, key=lambda each: -each.confidence):
            ranked[_best(each)].append((each.confidence, bool(_claim(waiting, each.box, _best(each)))))
    precisions = []
    for name, total in totals.items():
        hits = np.cumsum([is_hit for _, is_hit in sorted(ranked[name], key=lambda pair: -pair[0])])
        envelope = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
        precisions.append(np.append(envelope, 0)[np.searchsorted(hits / total, np.linspace(0, 1, 101))].mean())
    return 100 * float(np.mean(precisions)) if precisions else None


def _best(prediction: Prediction) -> str:
    return prediction.candidates[0].label


def _claim(waiting: list[tuple[str, Box]], box: Box, name: str | None = None) -> tuple[str, Box] | None:
    """Take from `waiting` the object, of that `name` if one is given, that `box` fits best."""
    if not (open_objects := [each for each in waiting if name in (None, each[0])]):
        return None
    [fits] = ious(np.array([box], float), np.array([each[1] for each in open_objects], float))
    return waiting.pop(waiting.index(open_objects[fits.argmax()])) if fits.max() >= _SAME_OBJECT else None
