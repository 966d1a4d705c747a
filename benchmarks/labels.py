"""The labels that users get, right and wrong, beside the alternatives: `python -m benchmarks.labels DATA`.

This uses the runtime's coefficients, which were fitted on these tasks. `benchmarks.confidence` leaves each task out.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.embedded import EmbeddedTask, answer, cached_array, folds, load_tasks, turned_queries
from benchmarks.tasks import TASKS, Task
from edgefsl import Recognizer
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.common.vectors import unit
from edgefsl_runtime.pipeline.smoothing import ScoreSmoother
from edgefsl_runtime.sources.photos import read_photo
from tests.tables import with_noise

IMPRINTING = Rule(metric=None, augment=False)
UNTAUGHT_NAMED = 14
"""The percentage at which an alternative's one threshold is set, with hindsight."""
_PRESENTATIONS, _FRAMES = 48, 12

Answers = tuple[np.ndarray, np.ndarray, np.ndarray]
"""For each query: whether its class was taught, whether the best candidate is right, and how sure the answer is."""


def pooled(classes: int, truth: np.ndarray, ask: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]) -> Answers:
    """The four galleries that each lack a quarter of the classes. `ask` gives the best rows, and the sureness."""
    parts = []
    for taught in folds(classes):
        best, sureness = ask(taught)
        parts.append((np.isin(truth, taught), taught[best] == truth, sureness))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def shares(answers: Answers, least: float = 0.5) -> np.ndarray:
    """Percent right and misnamed of the taught classes' queries, and named of the others."""
    known, right, named = answers[0], answers[1], answers[2] > least
    return 100 * np.array([(named & right)[known].mean(), (named & ~right)[known].mean(), named[~known].mean()])


def ours(task: EmbeddedTask, rule: Rule) -> Answers:
    return pooled(len(task.views), task.truth, lambda taught: answer(task.fit(taught, 5, rule).head, task.queries)[::2])


def alternative(task: Task, backbone: str, method: str) -> Answers:
    from sklearn.linear_model import LogisticRegression

    from benchmarks.alternatives import features

    support = unit(features(backbone, [photo for photos in task.support.values() for photo in photos]))
    support, queries = support.reshape(len(task.support), 5, -1), unit(features(backbone, task.queries))

    def ask(taught: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if method == "probe":
            probe = LogisticRegression(C=100, max_iter=1000)
            probe.fit(np.vstack(support[taught]), np.repeat(np.arange(len(taught)), 5))
            scores = probe.predict_proba(queries)
        else:
            scores = queries @ unit(support[taught].mean(axis=1)).T
        return scores.argmax(axis=1), scores.max(axis=1)

    return pooled(len(support), task.truth, ask)


def at_best_threshold(tasks: Sequence[Answers]) -> list[np.ndarray]:
    steps = np.linspace(0, 1, 1001)
    least = next(step for step in steps if np.mean([shares(each, step)[2] for each in tasks]) <= UNTAUGHT_NAMED)
    return [shares(each, least) for each in tasks]


def whole_gallery(data: Path, task: EmbeddedTask, rule: Rule) -> np.ndarray:
    """With every class taught: right, misnamed, strangers named; top-1 upright, at any angle and at right angles."""
    head = task.fit(range(len(task.views)), 5, rule).head
    best, _, named = answer(head, task.queries)
    turned = (turned_queries(data, task, right_angles=each) for each in (False, True))
    top1 = [answer(head, queries)[0] == task.truth for queries in (task.queries, *turned)]
    groups = (named & top1[0], named & (best != task.truth), answer(head, task.strangers)[2], *top1)
    return 100 * np.array([group.mean() for group in groups])


def presentations(data: Path, task: EmbeddedTask, *, smooth: bool) -> np.ndarray:
    """`shares` over the frames of some queries, each shown shaken, blurred and noisy, one straight after the other."""
    rng, photos = np.random.default_rng(0), Task.load(data, task.name).queries
    shown = rng.permutation(len(photos))[:_PRESENTATIONS]

    def shaken(image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, 8), rng.uniform(0.9, 1.15))
        matrix[:, 2] += rng.normal(0, 0.04, 2) * (width, height)
        moved = cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
        return with_noise(cv2.blur(moved, (1 + int(rng.exponential(width / 120)), 1)), rng)

    def embed() -> np.ndarray:
        with Recognizer(task.model.folder, device="cpu") as recognizer:
            return recognizer.embed(shaken(image) for at in shown for image in [read_photo(photos[at])] * _FRAMES)

    def watch(head: Head) -> tuple[np.ndarray, np.ndarray]:
        matches, smoother = head.matches(head.rank(frames, top=5)), ScoreSmoother(head)
        if smooth:
            matches = [smoother.update([match], None, number / 30)[0] for number, match in enumerate(matches)]
        named = [head.decide(match).status == "named" for match in matches]
        return np.array([match.classes[0] for match in matches]), np.array(named)

    frames, truth = cached_array(task.queries.tobytes(), "presentations", embed), np.repeat(task.truth[shown], _FRAMES)
    return shares(pooled(len(task.views), truth, lambda taught: watch(task.fit(taught, 5, Rule()).head)))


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


def show(title: str, columns: Sequence[str], tasks: Iterable[np.ndarray]) -> None:
    for column, values in zip(columns, np.transpose(list(tasks)), strict=True):
        print(f"{f'{title}: {column}':58}", *(f"{value:9.1f}" for value in (*values, values.mean())), flush=True)


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--model", default="default")
@click.option("--alternatives/--no-alternatives", default=True)
def main(data: Path, model: str, alternatives: bool) -> None:
    tasks, labels = load_tasks(data, model), ("right", "misnamed", "untaught named")
    print(f"{'':58}", *(f"{name:>9}" for name in (*TASKS, "mean")))
    for strictness in (0.5, 0, 0.25, 0.4, 0.75, 1):
        show(f"strictness {strictness}", labels, (shares(ours(task, Rule(strictness=strictness))) for task in tasks))
    columns = (*labels[:2], "strangers named", "top-1", "top-1 at any angle", "top-1 at right angles")
    for title, rule in (("all taught", Rule()), ("all taught, --no-turns", Rule(turns=False))):
        show(title, columns, (whole_gallery(data, task, rule) for task in tasks))
    for title, smooth in (("frame by frame", False), ("as a stream", True)):
        show(title, labels, (presentations(data, task, smooth=smooth) for task in tasks))
    print("clips:", clips(data / "videos", model=model))
    for backbone in ("MobileNetV3-L", "DINOv2-S") if alternatives else ():
        for method in ("class means", "probe"):
            answers = [alternative(Task.load(data, name), backbone, method) for name in TASKS]
            show(f"{method}, {backbone}", labels, at_best_threshold(answers))


if __name__ == "__main__":
    main()
