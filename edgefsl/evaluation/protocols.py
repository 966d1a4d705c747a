"""The three papers' ways to measure accuracy, for anything that can score episodes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from edgefsl.evaluation.episodes import Sampler
from edgefsl.evaluation.messages import progress

_EPISODES_AT_ONCE = 100


class Scorer(Protocol):
    """A model that has been shown a data set, whose photos it knows by index."""

    def __call__(self, support: np.ndarray, query: np.ndarray, *, with_base: bool = False) -> np.ndarray:
        """Learn (E, ways, shots) `support` and score (E, Q) `query`, each of the E episodes by itself.

        Returns (E, Q, ways), or `with_base` (E, Q, B + ways) with the model's B base classes first.
        """


@dataclass(frozen=True)
class Accuracy:
    """A mean and the half-width of its 95% interval, in percent."""

    mean: float
    ci95: float

    @classmethod
    def of(cls, samples: np.ndarray) -> "Accuracy":
        """From independent (n,) accuracies between 0 and 1."""
        return cls(100 * float(samples.mean()), 196 * float(samples.std()) / len(samples) ** 0.5)

    def __str__(self) -> str:
        return f"{self.mean:.2f} ± {self.ci95:.2f}"


@dataclass(frozen=True, eq=False)
class Measurement:
    """One measurement. `truth` and `guess` hold the class of every query and the class that it was given."""

    protocol: str
    ways: int
    shots: int
    episodes: int
    accuracy: Accuracy
    truth: np.ndarray
    guess: np.ndarray
    parts: dict[str, Accuracy] = field(default_factory=dict)


def few_shot(
    scorer: Scorer, labels: np.ndarray, *, ways: int, shots: int, queries: int, episodes: int, seed: int
) -> Measurement:
    """N-way K-shot accuracy, with its interval taken over episodes."""
    drawn = Sampler(labels, seed).episodes(episodes, ways=ways, photos=shots + queries)
    query = drawn[:, :, shots:].reshape(episodes, -1)
    slots = np.concatenate([scores.argmax(-1) for scores in _score(scorer, drawn[:, :, :shots], query, False)])
    truth, guess = labels[query], np.take_along_axis(labels[drawn[:, :, 0]], slots, axis=1)
    return Measurement("episodes", ways, shots, episodes, Accuracy.of((truth == guess).mean(1)), truth, guess)


def novel_base_both(
    scorer: Scorer, labels: np.ndarray, *, base: int, ways: int, shots: int, queries: int, episodes: int, seed: int
) -> Measurement:
    """Gidaris's three figures. Each episode has as many queries of base classes as of novel ones.

    Labels under `base` mark unseen photos of the model's base classes; the others are novel classes.
    """
    novel, known = np.flatnonzero(labels >= base), np.flatnonzero(labels < base)
    drawn = novel[Sampler(labels[novel] - base, seed).episodes(episodes, ways=ways, photos=shots + queries)]
    half = ways * queries
    sampler = Sampler(labels[known], (seed, 1))
    base_query = known[sampler.one_of_each(sampler.rng.choice(np.unique(labels[known]), (episodes, half)))]
    query = np.concatenate([drawn[:, :, shots:].reshape(episodes, -1), base_query], axis=1)
    winners = [
        (base + scores[:, :half, base:].argmax(-1), scores[:, half:, :base].argmax(-1), scores.argmax(-1))
        for scores in _score(scorer, drawn[:, :, :shots], query, True)
    ]
    classes = np.concatenate([np.tile(np.arange(base), (episodes, 1)), labels[drawn[:, :, 0]]], axis=1)
    among_novel, among_base, guess = (
        np.take_along_axis(classes, np.concatenate(columns), axis=1) for columns in zip(*winners, strict=True)
    )
    truth = labels[query]
    right = {"novel": among_novel == truth[:, :half], "base": among_base == truth[:, half:], "both": guess == truth}
    parts = {name: Accuracy.of(hits.mean(1)) for name, hits in right.items()}
    return Measurement("gidaris", ways, shots, episodes, parts["both"], truth, guess, parts)


def all_classes(
    scorer: Scorer, labels: np.ndarray, *, base: int, support: np.ndarray, query: np.ndarray
) -> Measurement:
    """Qi's top-1: (ways, shots) `support` is enrolled once, and all classes compete for the (Q,) `query`.

    Labels under `base` are the model's base classes. The intervals are taken over photos.
    """
    scores = scorer(support[None], query[None], with_base=base > 0)[0]
    truth = labels[query]
    guess = np.concatenate([np.arange(base), labels[support[:, 0]]])[scores.argmax(-1)]
    groups = {"novel": truth >= base, "base": truth < base}
    parts = {name: Accuracy.of((guess == truth)[rows]) for name, rows in groups.items() if rows.any()}
    return Measurement("qi", scores.shape[-1], support.shape[1], 1, Accuracy.of(guess == truth), truth, guess, parts)


def _score(scorer: Scorer, support: np.ndarray, query: np.ndarray, with_base: bool) -> Iterator[np.ndarray]:
    with progress("Episodes", total=len(support)) as bar:
        for start in range(0, len(support), _EPISODES_AT_ONCE):
            rows = slice(start, start + _EPISODES_AT_ONCE)
            yield scorer(support[rows], query[rows], with_base=with_base)
            bar.update(len(support[rows]))
