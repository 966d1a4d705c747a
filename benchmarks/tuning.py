"""Choosing the rule's constants with each task left out in turn: `python -m benchmarks.tuning DATA`.

For each task, the setting that is best on the other eight is chosen, and only that one is scored on it.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.embedded import EmbeddedTask, load_tasks
from edgefsl_runtime.classifier.metric import MetricSettings
from edgefsl_runtime.classifier.rule import Rule

METRIC_GRID = {
    "shrinkage": (0.5, 1.0, 2.0),
    "everyday_weight": (0.4, 1.0),
    "copy_weight": (0.25, 0.6),
    "ridge": (4.0, 1e3),
}


def settings_in(grid: Mapping[str, Sequence[float]]) -> list[dict[str, float]]:
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def metric_figures(task: EmbeddedTask, settings: list[dict[str, float]]) -> np.ndarray:
    """(settings, 2): top-1 at one shot and at five."""
    rules = [Rule(metric=MetricSettings(**each)) for each in settings]
    return np.array([[task.top1(range(len(task.views)), shots, rule) for shots in (1, 5)] for rule in rules])


def leave_one_out(
    tasks: list[EmbeddedTask], grid: Mapping[str, Any], measure: Callable, worth: Sequence[float]
) -> None:
    settings = settings_in(grid)
    figures = np.array([measure(task, settings) for task in tasks])
    held_out = []
    for index, task in enumerate(tasks):
        chosen = int((np.delete(figures, index, axis=0).mean(axis=0) @ worth).argmax())
        held_out.append(figures[index, chosen])
        print(f"  {task.name:10}", np.round(held_out[-1], 1), "with", settings[chosen])
    print("  held-out mean", np.round(np.mean(held_out, axis=0), 1))


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--model", default="default")
def main(data: Path, model: str) -> None:
    tasks = load_tasks(data, model)
    print("Top-1 at 1 and 5 shots")
    leave_one_out(tasks, METRIC_GRID, metric_figures, (1, 2))


if __name__ == "__main__":
    main()
