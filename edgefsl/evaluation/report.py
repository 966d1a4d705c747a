"""Results as a table and as JSON records."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgefsl.evaluation.protocols import Measurement
from edgefsl.evaluation.run import Evaluation


@dataclass(frozen=True)
class Confusion:
    """`percent` of the queries of the class `truth` were taken for `guess`."""

    truth: str
    guess: str
    percent: float


def most_confused(result: Measurement, names: Sequence[str], *, count: int = 10) -> list[Confusion]:
    """The commonest mistakes, worst first."""
    wrong = result.truth != result.guess
    pairs, mistakes = np.unique(np.stack([result.truth[wrong], result.guess[wrong]]), axis=1, return_counts=True)
    percent = 100 * mistakes / np.bincount(result.truth.ravel())[pairs[0]]
    worst = np.argsort(-percent, kind="stable")[:count]
    return [Confusion(names[pairs[0, at]], names[pairs[1, at]], round(float(percent[at]), 2)) for at in worst]


def records(evaluation: Evaluation) -> list[dict[str, Any]]:
    """One JSON object for each result, with accuracies in percent."""
    lines = []
    for result in evaluation.results:
        line: dict[str, Any] = {name: getattr(result, name) for name in ("protocol", "ways", "shots", "episodes")}
        line |= {"accuracy": round(result.accuracy.mean, 2), "ci95": round(result.accuracy.ci95, 2)}
        for name, part in result.parts.items():
            line |= {name: round(part.mean, 2), f"{name}_ci95": round(part.ci95, 2)}
        line["confused"] = [vars(confusion) for confusion in most_confused(result, evaluation.names, count=5)]
        lines.append(line)
    return lines


def table(evaluation: Evaluation) -> list[list[object]]:
    """The headings, then a row for each result."""
    rows: list[list[object]] = []
    for result in evaluation.results:
        figures = {name.capitalize(): part for name, part in result.parts.items()}
        if "Both" not in figures:
            figures["All" if figures else "Accuracy"] = result.accuracy
        rows.append([result.ways, result.shots, result.episodes, *figures.values()])
    return [["Ways", "Shots", "Episodes", *figures], *rows]
