"""A trial: a few classes are enrolled as on the device, and their other pictures are the queries."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from edgefsl.evaluation.deployed import Embeddings, RuntimeScorer
from edgefsl.evaluation.episodes import Sampler
from edgefsl.training.data.loading import TrainingData
from edgefsl.training.networks.view_features import ENROLLED_ROWS, ViewFeatures, as_views
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.model.folder import Model

_MOST_CLASSES = 16
MOST_QUERIES = 30  # of each class


@dataclass(frozen=True, eq=False)
class Trial:
    """Pictures are given by their index for `TrainingData.picture`."""

    kept: np.ndarray
    """The sorted labels of the base classes that take no part."""
    support: np.ndarray
    """(ways, shots)."""
    query: np.ndarray
    """(Q,)."""
    slots: np.ndarray
    """(Q,): each query's row in `support`."""
    same_occasion: np.ndarray
    """bool (Q,): whether a query shares its occasion with a shot."""

    @classmethod
    def draw(cls, data: TrainingData, *, shots: int) -> "Trial":
        """Of the validation classes, or else of a third of the base classes. Shots are never held-out pictures."""
        images, base = data.novel or data.base, np.arange(len(data.base.names))
        usable = np.arange(len(images.labels)) if data.novel else data.trained
        sampler = Sampler(images.labels[usable], 0)
        shots = min(shots, max(map(len, sampler.members)))  # a method with no episodes may have been given any
        ways = min(_MOST_CLASSES, len(images.names) if data.novel else -(-len(base) // 3))
        order = sampler.rng.permutation(len(images.names))
        classes = [label for label in order if len(sampler.members[label]) >= shots][:ways]
        support, query, same = [], [], []
        for label in classes:
            early = _early(usable[sampler.members[label]], images.occasions, shots)
            support.append(early[np.linspace(0, len(early) - 1, shots).round().astype(int)])
            others = np.setdiff1d(np.flatnonzero(images.labels == label), early)
            query.append(sampler.rng.permutation(others)[:MOST_QUERIES])
            same.append(np.isin(images.occasions[query[-1]], images.occasions[support[-1]]))
        first, slots = len(data.base.labels) if data.novel else 0, np.repeat(range(len(query)), list(map(len, query)))
        kept = base if data.novel else np.setdiff1d(base, classes)
        return cls(kept, first + np.stack(support), first + np.concatenate(query), slots, np.concatenate(same))

    def asking(self, pictures: np.ndarray) -> "Trial":
        """The trial with only those queries that are among `pictures`."""
        rows = np.isin(self.query, pictures)
        return replace(self, query=self.query[rows], slots=self.slots[rows], same_occasion=self.same_occasion[rows])

    def supports(self) -> list[np.ndarray]:
        """Each shot by itself, (ways, 1), and last all of them."""
        return [*np.hsplit(self.support, self.support.shape[1]), self.support]


def runtime_scorer(model: Model, features: ViewFeatures, *, weights: str = "auto") -> RuntimeScorer:
    """Scores by the runtime's rule before any export, with the backbone of `features` in place of the graph."""

    def embedder(count: int, arrange: Callable[[np.ndarray], np.ndarray]) -> Embeddings:
        return Embeddings(lambda pictures: arrange(features.embed(features.of(pictures, count=count))))

    plain, views = embedder(1, lambda rows: rows[:, 0]), embedder(len(ENROLLED_ROWS), as_views)
    return RuntimeScorer(model, Rule.choose(model, weights=weights), plain=plain, views=views)


def _early(pictures: np.ndarray, occasions: np.ndarray, shots: int) -> np.ndarray:
    """Of one class's `pictures`, those that may be shots: its first occasion's, or with just one, the first half."""
    pictures = pictures[np.argsort(occasions[pictures], kind="stable")]
    first = int((occasions[pictures] == occasions[pictures[0]]).sum())
    return pictures[: max(shots, first if first < len(pictures) else first // 2)]
