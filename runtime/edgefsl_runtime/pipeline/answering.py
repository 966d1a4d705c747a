"""One source's answers from frame to frame: which regions the network has to see, and what is said of each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgefsl_runtime.classifier.confidence import Match
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.detection.regions import Crops
from edgefsl_runtime.pipeline.escalation import Escalator
from edgefsl_runtime.pipeline.predictor import Predictor
from edgefsl_runtime.pipeline.smoothing import ScoreSmoother
from edgefsl_runtime.results.predictions import Prediction


@dataclass(frozen=True)
class Question:
    """A frame on its way through the network."""

    crops: Crops
    time: float
    fresh: list[int]
    """The positions of the regions whose pictures the network has not seen."""

    @property
    def unseen(self) -> Crops:
        return Crops([self.crops.boxes[at] for at in self.fresh], [self.crops.images[at] for at in self.fresh])


class Answerer:
    """Lives on the loop's thread for as long as its head is current. Frames are asked, then answered, in order.

    A region that comes with the very same array as before keeps its scores, and costs no run of the network.
    """

    def __init__(self, predictor: Predictor, head: Head, *, smooth: bool, live: bool = False) -> None:
        self._predictor, self._head = predictor, head
        self._smoother = ScoreSmoother(head) if smooth else None
        follows = predictor.cascade if smooth or live else None
        self._escalator = follows and Escalator(follows, head, live=live)
        self._asked: dict[int, np.ndarray] = {}
        self._matches: dict[int, Match] = {}
        self._answered: Crops | None = None
        self._predictions: list[Prediction] = []

    def ask(self, crops: Crops, time: float) -> Question:
        earlier, self._asked = self._asked, dict(zip(crops.keys, crops.images, strict=True))
        fresh = [at for at, (key, image) in enumerate(self._asked.items()) if earlier.get(key) is not image]
        return Question(crops, time, fresh)

    def answer(self, question: Question, matches: Sequence[Match]) -> list[Prediction]:
        """A prediction for every region, given the `matches` of the fresh ones."""
        crops, keys = question.crops, question.crops.keys
        if crops is not self._answered:
            fresh = dict(zip(question.fresh, matches, strict=True))
            scores = [fresh[at] if at in fresh else self._matches[key] for at, key in enumerate(keys)]
            if self._smoother:
                scores = self._smoother.update([fresh.get(at) for at in range(len(keys))], keys, question.time)
            self._matches = dict(zip(keys, scores, strict=True))
            self._answered = crops
            if not self._escalator:
                (scores,) = self._predictor.escalate([crops], [scores], self._head)
                self._predictions = self._predictor.decide(crops, scores, self._head)
        if self._escalator:  # the large network may answer while the scene stands still
            scores = self._escalator.update(crops, [self._matches[key] for key in keys], question.time)
            self._predictions = self._predictor.decide(crops, scores, self._head)
        return list(self._predictions)
