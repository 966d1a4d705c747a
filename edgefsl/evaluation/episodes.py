"""Seeded draws of photos and of N-way K-shot episodes. A photo is its index in a data set."""

from collections.abc import Sequence

import numpy as np

from edgefsl.evaluation.messages import some
from edgefsl_runtime.errors import InputError


class Sampler:
    """Draws from the photos whose classes are `labels` (N,). The same `seed` gives the same draws."""

    def __init__(self, labels: np.ndarray, seed: int | Sequence[int]) -> None:
        self.rng = np.random.default_rng(seed)
        self.members = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])

    def classes(self, ways: int) -> np.ndarray:
        """(ways,) different classes."""
        return self.rng.choice(len(self.members), ways, replace=False)

    def photos(self, classes: np.ndarray, count: int) -> np.ndarray:
        """(len(classes), count) photos, all different within a row."""
        return np.stack([self.rng.choice(self.members[label], count, replace=False) for label in classes])

    def episodes(self, count: int, *, ways: int, photos: int) -> np.ndarray:
        """(count, ways, photos): the first shots of each row are its support, and the rest its queries."""
        return np.stack([self.photos(self.classes(ways), photos) for _ in range(count)])

    def one_of_each(self, classes: np.ndarray) -> np.ndarray:
        """A photo for each entry of `classes`, in its shape. Photos may repeat."""
        places = self.rng.integers([len(self.members[label]) for label in classes.flat])
        photos = [self.members[label][place] for label, place in zip(classes.flat, places, strict=True)]
        return np.reshape(photos, classes.shape)

    def balanced_pass(self, count: int) -> np.ndarray:
        """(count,) shuffled photos with every class equally often; a class repeats photos only once it runs out."""
        each = -(-count // len(self.members))
        photos = np.concatenate([np.resize(self.rng.permutation(members), each) for members in self.members])
        return self.rng.permutation(photos)[:count]

    def at_most(self, count: int) -> np.ndarray:
        """Up to `count` photos of each class, in the data set's order."""
        return np.sort(np.concatenate([self.rng.permutation(members)[:count] for members in self.members]))


def fit_queries(names: Sequence[str], counts: np.ndarray, *, shots: int, queries: int | None, usual: int = 15) -> int:
    """The queries per class of an episode: as asked, else `usual` or as many as the smallest class can give.

    `counts` (C,) holds the photos that each class has for episodes. Classes with too few are named in an error.
    """
    needed = shots + (queries or 1)
    if short := [f"{name} ({count})" for name, count in zip(names, counts, strict=True) if count < needed]:
        advice = f"lower --shots{' or --queries' if queries else ''}" if counts.min() > 1 else "leave the class out"
        raise InputError(
            f"Too few photos in the class {some(short)}: an episode takes {needed} of each, {shots} as shots and "
            f"{needed - shots} as queries. Add photos, or {advice}."
        )
    return queries or min(usual, int(counts.min()) - shots)


def fit_ways(classes: int, *, ways: int | None) -> int:
    """The classes of an episode: as asked, else five or all there are."""
    if ways is not None and ways > classes:
        raise InputError(f"A {ways}-way episode needs {ways} classes, but there are only {classes}. Lower --ways.")
    return ways or min(5, classes)


def fit_shots(counts: np.ndarray) -> int:
    """Five shots, or as many as the typical class of `counts` (C,) allows.

    One small class should be named as too small, not shrink every episode in silence.
    """
    return int(np.clip(np.median(counts) - 1, 1, 5))
