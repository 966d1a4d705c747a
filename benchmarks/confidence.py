"""Fitting the model behind `confidence`: `python -m benchmarks.confidence DATA [--write]`.

Each task is scored with coefficients, and a default strictness, that were fitted on the other eight. `--write` then
fits on all nine, and replaces the runtime's coefficients.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import click
import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.embedded import EmbeddedTask, folds, load_tasks
from benchmarks.tasks import TASKS
from edgefsl_runtime.classifier.confidence import (
    COEFFICIENTS_FILE,
    QUERY_FEATURES,
    RIVALS,
    Coefficients,
    Decider,
    Match,
)
from edgefsl_runtime.classifier.fitting import fit_head
from edgefsl_runtime.classifier.open_set import CLASS_FEATURES, ClassStatistics
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.classifier.support_set import SupportSet
from edgefsl_runtime.classifier.view import PLAIN, ROWS_PER_VIEW, UPRIGHT
from edgefsl_runtime.common.vectors import unit

RULES = {"metric": Rule(), "plain": Rule(metric=None, augment=False)}
MAIN = "three quarters, 5 views"
UNTAUGHT_NAMED = 13
"""The percentage of untaught look-alikes that get a name at the default strictness, in the `MAIN` galleries."""
TAUGHT, LOOK_ALIKE, UNRELATED = range(3)
_CLIP = "a clip"
_MAIN_WEIGHT = 6
_UNRELATED_SHARE = 0.12  # of what is shown and was not taught


@dataclass(frozen=True)
class Trial:
    """One gallery, and its scores for some queries."""

    task: str
    model: str
    scenario: str
    rows: np.ndarray
    statistics: ClassStatistics
    matches: list[Match]
    kinds: np.ndarray
    """(N,): `TAUGHT`, `LOOK_ALIKE` or `UNRELATED`."""
    right: np.ndarray
    """bool (N,): whether the best candidate is."""
    features: np.ndarray
    leads: np.ndarray

    def decide(self, coefficients: Coefficients) -> tuple[np.ndarray, np.ndarray]:
        """Each query's confidence, and whether it is named."""
        decider = Decider(self.rows, self.statistics, coefficients, least_confidence=coefficients.least_confidence)
        statuses, confidences = zip(*map(decider.decide, self.matches), strict=True)
        return np.array(confidences), np.array(statuses) == "named"

    @property
    def weights(self) -> np.ndarray:
        """A quarter of what is shown is taken to be untaught, and more where few objects have been taught."""
        untaught = max(0.25, 1.5 / (2.3 + len(self.rows)))
        shares = np.array([1 - untaught, untaught * (1 - _UNRELATED_SHARE), untaught * _UNRELATED_SHARE])
        return (shares / np.maximum(np.bincount(self.kinds, minlength=3), 1))[self.kinds]


def galleries(task: EmbeddedTask, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each scenario's name, the classes taught, and their (classes, views, ROWS_PER_VIEW, D) embeddings."""
    sizes = {"three quarters": folds(len(task.views))}
    for count, draws in ((4, 3), (2, 4), (1, 16)):
        sizes[f"{count} objects"] = [rng.choice(len(task.views), count, replace=False) for _ in range(draws)]
    for size, choices in sizes.items():
        for classes in choices:
            for shots in (5, 2, 1) if size == "three quarters" else (5, 1):
                yield f"{size}, {shots} views", classes, task.views[classes, :shots]
            yield f"{size}, {_CLIP}", classes, _near_copies(task.views[classes, 0])


def _near_copies(views: np.ndarray) -> np.ndarray:
    """Frames of a clip in which little moves: each of (C, ROWS_PER_VIEW, D) views, moved towards its mild copies."""
    steps = views[:, UPRIGHT[:4]] - views[:, PLAIN, None]
    shares = np.where(np.arange(ROWS_PER_VIEW) == PLAIN, 1, 0.6).astype(np.float32)
    return unit(views[:, None] + steps[:, :, None] * shares[:, None])


def make_trials(tasks: Sequence[EmbeddedTask], rule: Rule) -> Iterator[Trial]:
    rng = np.random.default_rng(0)
    for task in tasks:
        # `strangers` has real members of the two tasks that are made of categories.
        unrelated = np.vstack([task.blanks, task.strangers[: 0 if task.name in ("office", "things") else 64]])
        for scenario, classes, views in galleries(task, rng):
            head = fit_head(SupportSet.of(dict(zip(map(str, classes), views, strict=True))), task.model, rule).head
            known, decider = np.isin(task.truth, classes), head.decider
            others = rng.permutation(np.flatnonzero(~known))[: None if len(classes) > 4 or scenario == MAIN else 100]
            shown = np.concatenate([np.flatnonzero(known), others])
            matches = head.matches(head.rank(np.vstack([task.queries[shown], unrelated]), top=1 + RIVALS))
            best = np.array([match.classes[0] for match in matches])
            features, leads = zip(*map(decider.measure, matches), strict=True)
            yield Trial(
                task.name,
                task.model.manifest.name,
                scenario,
                head.rows,
                decider.statistics,
                matches,
                np.repeat([TAUGHT, LOOK_ALIKE, UNRELATED], [known.sum(), len(others), len(unrelated)]),
                classes[best] == np.pad(task.truth[shown], (0, len(unrelated)), constant_values=-1),
                np.hstack([decider.statistics.features[best], features]),
                np.array([[*each, *[np.inf] * (RIVALS - len(each))] for each in leads]),
            )


def fit(trials: Sequence[Trial]) -> Coefficients:
    """Every task and scenario counts alike, but for the `MAIN` one. The strictness is set for the first model."""
    scenarios, draws = np.unique([trial.scenario for trial in trials], return_counts=True)
    worth = dict(zip(scenarios, np.where(scenarios == MAIN, _MAIN_WEIGHT, 1) / draws, strict=True))
    weights = np.concatenate([trial.weights * worth[trial.scenario] for trial in trials])
    features, leads, kinds, right = (
        np.concatenate([getattr(trial, name) for trial in trials]) for name in ("features", "leads", "kinds", "right")
    )
    taught = kinds == TAUGHT
    logistic = LogisticRegression(C=1, fit_intercept=False, solver="newton-cholesky")
    logistic.fit(features, taught, sample_weight=weights * 2e4 / weights.sum())

    def loss(sharpness: float) -> float:
        share = 1 / (1 + np.exp(-sharpness * leads[taught]).sum(axis=1))
        return -weights[taught] @ np.log(np.where(right[taught], share, 1 - share) + 1e-4)

    names = (*CLASS_FEATURES, *QUERY_FEATURES)
    fitted = dict(zip(names, logistic.coef_[0].round(3).tolist(), strict=True))
    coefficients = Coefficients(fitted, float(min(range(6, 41, 2), key=loss)), 0.0)
    main = [trial for trial in trials if (trial.scenario, trial.model) == (MAIN, trials[0].model)]
    named = [np.multiply(*trial.decide(coefficients))[trial.kinds == LOOK_ALIKE] for trial in main]
    tasks = np.concatenate([[trial.task] * len(each) for trial, each in zip(main, named, strict=True)])
    _, index, counts = np.unique(tasks, return_inverse=True, return_counts=True)
    least = np.quantile(
        np.concatenate(named), 1 - UNTAUGHT_NAMED / 100, weights=1 / counts[index], method="inverted_cdf"
    )
    return replace(coefficients, least_confidence=round(float(least), 3))


def figures(trials: Sequence[Trial], coefficients: Coefficients) -> list[float]:
    """Percent right, misnamed, of look-alikes named and of unrelated pictures named; and the calibration error."""
    confidence, named = map(np.concatenate, zip(*(trial.decide(coefficients) for trial in trials), strict=True))
    kinds, right = (np.concatenate([getattr(trial, name) for trial in trials]) for name in ("kinds", "right"))
    groups = ((named & right, TAUGHT), (named & ~right, TAUGHT), (named, LOOK_ALIKE), (named, UNRELATED))
    photos = kinds != UNRELATED
    gaps = np.bincount(np.minimum(10 * confidence[photos], 9).astype(int), (confidence - right)[photos])
    return [*(100 * values[kinds == kind].mean() for values, kind in groups), abs(gaps).sum() / photos.sum()]


def report(trials: Sequence[Trial]) -> None:
    held_out = {task: fit([trial for trial in trials if trial.task != task]) for task in TASKS}
    print(f"{'':48}    right misnamed  untaught unrelated  calibration error")

    def show(title: str, row: Sequence[float]) -> None:
        print(f"{title:48}", *(f"{value:8.1f}" for value in row[:4]), f"{row[4]:8.3f}" if len(row) > 4 else "")

    for model, scenario in dict.fromkeys((trial.model, trial.scenario) for trial in trials):
        chosen = [trial for trial in trials if (trial.model, trial.scenario) == (model, scenario)]
        rows = {task: figures([each for each in chosen if each.task == task], held_out[task]) for task in TASKS}
        mean = np.mean(list(rows.values()), axis=0)
        show(f"{model}: {scenario}", mean if scenario.startswith("three quarters") else mean[:4])
        for task in TASKS if (model, scenario) == (trials[0].model, MAIN) else ():
            show(f"    {task}", rows[task])


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--model", "models", multiple=True, default=("default", "fast"))
@click.option("--rule", "rules", multiple=True, default=tuple(RULES), type=click.Choice(list(RULES)))
@click.option("--write", is_flag=True, help="Replace the runtime's coefficients.")
def main(data: Path, models: tuple[str, ...], rules: tuple[str, ...], write: bool) -> None:
    embedded, fitted = [load_tasks(data, model) for model in models], json.loads(COEFFICIENTS_FILE.read_bytes())
    for name in rules:
        print(f"Rule: {name}")
        trials = [trial for tasks in embedded for trial in make_trials(tasks, RULES[name])]
        report(trials)
        fitted[name] = asdict(fit(trials))
        print(fitted[name])
    if write:
        COEFFICIENTS_FILE.write_text(json.dumps(fitted, indent=2) + "\n")


if __name__ == "__main__":
    main()
