"""One evaluation, from class folders and a model to results."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from edgefsl.evaluation.episodes import fit_queries, fit_shots, fit_ways
from edgefsl.evaluation.folders import ClassPhotos
from edgefsl.evaluation.messages import some
from edgefsl.evaluation.protocols import Measurement, Scorer, all_classes, few_shot, novel_base_both
from edgefsl_runtime.errors import InputError

PROTOCOLS = ("episodes", "gidaris", "qi")


class Learner(Protocol):
    """A model under test: a checkpoint in PyTorch, or a model folder in the runtime."""

    base_names: tuple[str, ...]

    def show(self, paths: Sequence[Path]) -> Scorer:
        """Read the photos, which the scorer then knows by their place in `paths`."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A result for each number of ways and shots. Their classes are places in `names`."""

    names: tuple[str, ...]
    results: tuple[Measurement, ...]
    seen: tuple[str, ...] = ()  # classes that were tested as novel although the model was trained on them


def evaluate(
    learner: Learner,
    folder: Path,
    *,
    protocol: str = "episodes",
    classes: Sequence[str] | None = None,
    query_folder: Path | None = None,
    ways: Sequence[int] = (),
    shots: Sequence[int] = (),
    queries: int | None = None,
    episodes: int = 600,
    seed: int = 0,
) -> Evaluation:
    """Measure `learner` on the class folders in `folder`, at every pair of `ways` and `shots`.

    `query_folder` holds class folders of photos that the model has not seen: of its base classes for the protocol
    `gidaris`, and of all classes for `qi`.
    """
    if protocol not in PROTOCOLS:
        raise InputError(f"--protocol is one of {', '.join(PROTOCOLS)}, not {protocol!r}.")
    if min(*shots, *(count - 1 for count in ways), 1 if queries is None else queries, episodes, seed + 1) < 1:
        raise InputError("An evaluation needs 2 ways, 1 shot, 1 query and 1 episode at least, and a seed of 0 or more.")
    if (query_folder is None) != (protocol == "episodes"):
        raise InputError("--query-photos goes with --protocol gidaris or qi, and they need it.")
    if protocol == "gidaris" and not learner.base_names:
        raise InputError("This model has no base classes for --protocol gidaris. Use one from `edgefsl train`.")
    base = () if query_folder is None else learner.base_names
    novel = ClassPhotos.find(folder, classes, without=base)
    if known := sorted(set(base) & set(novel.names)):
        raise InputError(f"The class {some(known)} is a base class of the model, so it cannot be a novel one.")
    names, counts = base + novel.names, np.bincount(novel.labels)
    paths, labels = novel.paths, len(base) + novel.labels
    if query_folder is not None:
        if protocol == "qi" and query_folder.resolve() == folder.resolve():
            raise InputError("--query-photos must be another folder than DATA, or the shots are their own queries.")
        unseen, unseen_labels = _find_queries(query_folder, names if protocol == "qi" else base)
        paths, labels = paths + unseen, np.concatenate([labels, unseen_labels])

    if protocol == "qi":
        if ways or queries:
            raise InputError(
                "--protocol qi has all classes compete on all query photos; leave out --ways and --queries."
            )
        return Evaluation(names, _qi(learner, novel, paths, labels, base=len(base), shots=shots))

    settings = [
        {"ways": fit_ways(len(counts), ways=way), "shots": shot}
        | {"queries": fit_queries(novel.names, counts, shots=shot, queries=queries)}
        for way in ways or [fit_ways(len(counts), ways=None)]
        for shot in shots or [fit_shots(counts)]
    ]
    if protocol == "episodes" and len(counts) < 2:
        raise InputError(f"An episode needs two classes or more, and {novel.names[0]} is the only one.")
    scorer = learner.show(paths)
    if protocol == "gidaris":
        results = (novel_base_both(scorer, labels, base=len(base), episodes=episodes, seed=seed, **s) for s in settings)
        return Evaluation(names, tuple(results))
    seen = tuple(sorted(set(learner.base_names) & set(names)))
    return Evaluation(names, tuple(few_shot(scorer, labels, episodes=episodes, seed=seed, **s) for s in settings), seen)


def _find_queries(folder: Path, names: tuple[str, ...]) -> tuple[tuple[Path, ...], np.ndarray]:
    found, labels = ClassPhotos.find(folder, names, partly=True), {name: label for label, name in enumerate(names)}
    return found.paths, np.array([labels[name] for name in found.names])[found.labels]


def _qi(
    learner: Learner, novel: ClassPhotos, paths: Sequence[Path], labels: np.ndarray, *, base: int, shots: Sequence[int]
) -> tuple[Measurement, ...]:
    counts = np.bincount(novel.labels)
    shots = shots or [min(5, int(counts.min()))]
    if short := [name for name, count in zip(novel.names, counts, strict=True) if count < max(shots)]:
        raise InputError(f"The class {some(short)} has fewer than {max(shots)} photos to enrol. Lower --shots.")
    # The first photos of each class are its shots, so the others need not be read.
    support = (np.cumsum(counts) - counts)[:, None] + np.arange(max(shots))
    used = np.concatenate([support.ravel(), np.arange(len(novel.paths), len(paths))])
    scorer = learner.show([paths[index] for index in used])
    places, query = np.arange(support.size).reshape(support.shape), np.arange(support.size, len(used))
    return tuple(all_classes(scorer, labels[used], base=base, support=places[:, :k], query=query) for k in shots)
