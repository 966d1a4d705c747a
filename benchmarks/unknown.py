"""How well objects that were never taught are told from those that were: `python -m benchmarks.unknown DATA`."""

import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from benchmarks.embedded import EmbeddedTask, answer, load_tasks
from edgefsl import Recognizer
from edgefsl_runtime.classifier.rule import Rule

IMPRINTING = Rule(metric=None, augment=False)


@dataclass(frozen=True)
class LookAlikes:
    """Percentages, with every second class enrolled and the others shown as unknowns."""

    hindsight: float
    """Known photos named rightly, at the one threshold that names a tenth of the unknowns."""
    right: float
    false: float


def look_alikes(task: EmbeddedTask, rule: Rule, *, shots: int = 5, first: int = 0) -> LookAlikes:
    classes = np.arange(first, len(task.views), 2)
    best, scores, named = answer(task.fit(classes, shots, rule).head, task.queries)
    known, right = np.isin(task.truth, classes), classes[best] == task.truth
    hindsight = right & (scores > np.quantile(scores[~known], 0.9))
    return LookAlikes(
        *(100 * float(share.mean()) for share in (hindsight[known], (right & named)[known], named[~known]))
    )


def whole_gallery(task: EmbeddedTask, rule: Rule, *, shots: int = 5) -> tuple[float, float, float]:
    """With every class enrolled, the percentages of queries named rightly, named wrongly, and of strangers named."""
    head = task.fit(range(len(task.views)), shots, rule).head
    best, _, named = answer(head, task.queries)
    shares = (named & (best == task.truth), named & (best != task.truth), answer(head, task.strangers)[2])
    return tuple(100 * float(share.mean()) for share in shares)


def lone_objects(task: EmbeddedTask, rule: Rule, *, shots: int = 5, step: int = 1) -> np.ndarray:
    """A row for each object enrolled alone: the percentages named of its photos, of strangers, and of other objects."""
    rows = []
    for index in range(0, len(task.views), step):
        head = task.fit([index], shots, rule).head
        groups = (task.queries[task.truth == index], task.strangers, task.queries[task.truth != index][::5])
        rows.append([100 * answer(head, group)[2].mean() for group in groups])
    return np.array(rows)


def clips(videos: Path, **options: object) -> dict[str, float]:
    """Teach `box` and `cup` from two seconds each. Percentages of later frames right, and of bottles unknown."""
    with tempfile.TemporaryDirectory() as folder, Recognizer(gallery=Path(folder, "g.db"), **options) as recognizer:
        for name in ("box", "cup"):
            recognizer.enroll(name, videos / f"{name}.mp4", seconds=2)
        shares = {}
        for name, label in (("box", "box"), ("cup", "cup"), ("bottle-detection", None)):
            results = recognizer.stream(videos / f"{name}.mp4")
            labels = Counter(each.predictions[0].label for each in results if label is None or each.time >= 2)
            shares[name] = round(100 * labels[label] / labels.total(), 1)
    return shares


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--model", default="default")
def main(data: Path, model: str) -> None:
    tasks = load_tasks(data, model)

    def show(title: str, values: list[float]) -> None:
        print(f"{title:58}", *(f"{value:9.1f}" for value in (*values, np.mean(values))))

    print(f"{'':58}", *(f"{name:>9}" for name in (*(task.name for task in tasks), "mean")))
    for first, half in enumerate(("even", "odd")):
        show(
            f"{half} classes: plain imprinting, hindsight",
            [look_alikes(t, IMPRINTING, first=first).hindsight for t in tasks],
        )
        ours = [look_alikes(task, Rule(), first=first) for task in tasks]
        for field in ("hindsight", "right", "false"):
            show(f"{half} classes: edgefsl, {field}", [getattr(each, field) for each in ours])
    for strictness in (0, 0.25, 0.75, 1):
        ours = [look_alikes(task, Rule.choose(task.model, strictness=strictness)) for task in tasks]
        for field in ("right", "false"):
            show(f"even classes: strictness {strictness}, {field}", [getattr(each, field) for each in ours])
    whole = np.array([whole_gallery(task, Rule()) for task in tasks])
    for column, title in enumerate(("named rightly", "named wrongly", "strangers named")):
        show(f"all classes: {title}", whole[:, column])
    for shots in (5, 1):
        lone = [lone_objects(task, Rule(), shots=shots) for task in tasks]
        for column, title in enumerate(("its photos", "strangers", "other objects")):
            over_objects = np.vstack(lone)[:, column].mean()
            show(
                f"one object, {shots} shots: {title} (over objects {over_objects:.1f})",
                [each[:, column].mean() for each in lone],
            )
    print("clips:", clips(data / "videos", model=model))
    print("clips, plain cosine at 0.5:", clips(data / "videos", model=model, metric=False, threshold=0.5))


if __name__ == "__main__":
    main()
