"""The cascade on the nine tasks, beside SigLIP 2's probe: `python -m benchmarks.cascade DATA [--write]`.

Each task is scored with coefficients that were fitted on the other eight, for both heads. `--write` then fits the
joined head's on all nine, and replaces the runtime's. The first run embeds some 5,500 pictures with the large network.
"""

import functools
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import click
import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.confidence import LOOK_ALIKE, MAIN, TAUGHT, UNRELATED, UNTAUGHT_NAMED, Trial, fit, make_trials
from benchmarks.embedded import EmbeddedTask, blank_pictures, cached_array, load_tasks
from benchmarks.tasks import Task
from edgefsl import Recognizer
from edgefsl_runtime.classifier.confidence import COEFFICIENTS_FILE, Coefficients, Decider
from edgefsl_runtime.classifier.head import DOUBT
from edgefsl_runtime.classifier.joining import LargeRows, join, joined_model
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.classifier.view import DECOYS, PLAIN
from edgefsl_runtime.common.vectors import unit
from edgefsl_runtime.embedding.views import Shot, row_images
from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.reference import REFERENCE_COUNT
from edgefsl_runtime.sources.folders import list_photos
from edgefsl_runtime.sources.photos import read_photo

_BANDS = [(low, high) for low in (0.05, 0.2) for high in (0.7, 0.8, 0.85, 0.9)]


def joined_task(
    small: EmbeddedTask, model: Model, plain: np.ndarray, decoys: np.ndarray, *shown: np.ndarray
) -> EmbeddedTask:
    """From the large network's rows for the views, each class's decoys, and the queries, strangers and blanks."""
    count, shots = small.views.shape[:2]
    rows = map(LargeRows, plain.reshape(count, shots, -1), decoys.reshape(count, len(DECOYS), -1))
    views = join(small.views, np.stack([each.views(shots) for each in rows]))
    queries, strangers, blanks = map(join, (small.queries, small.strangers, small.blanks), shown)
    return EmbeddedTask(small.name, joined_model(model), views, queries, small.truth, strangers, blanks)


def load_joined(data: Path, tasks: Sequence[EmbeddedTask]) -> Iterator[EmbeddedTask]:
    with Recognizer("accurate", device="cpu") as recognizer:
        cascade, size = recognizer.cascade, recognizer.model.manifest.size
        cached = functools.partial(cached_array, cascade.large.model.reference.tobytes() + bytes(data.resolve()))

        def embed(name: str, images: Iterator[np.ndarray]) -> np.ndarray:
            return cached(name, lambda: np.vstack([cascade.embed_large([resize(each, size)]) for each in images]))

        def stored_rows(photos: list[Path], rows: Sequence[int]) -> Iterator[np.ndarray]:
            for photo in photos:
                jpeg = Shot.of(read_photo(photo), size).jpeg()
                images = row_images(Shot.from_jpeg(jpeg, size), jpeg)
                yield from (images[row] for row in rows)

        for small in tasks:
            task = Task.load(data, small.name)
            yield joined_task(
                small,
                recognizer.model,
                embed(f"{task.name}-views", stored_rows([p for each in task.support.values() for p in each], [PLAIN])),
                embed(f"{task.name}-decoys", stored_rows([each[0] for each in task.support.values()], DECOYS)),
                embed(f"{task.name}-queries", map(read_photo, task.queries)),
                embed("strangers", map(read_photo, list_photos(data / "strangers"))),
                embed("blanks", iter(blank_pictures())),
            )


def answers(trial: Trial, coefficients: Coefficients) -> np.ndarray:
    """(3, N): each query's confidence, whether it is named, and whether its best candidate is right."""
    return np.stack([*trial.decide(coefficients), trial.right])


def cascaded(first: np.ndarray, second: np.ndarray, band: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """The cascade's `answers`, given each head's, and which queries the large network saw."""
    passed = (first[0] > band[0]) & (first[0] < band[1])
    return np.where(passed, second, first), passed


def whole_gallery(task: EmbeddedTask, coefficients: Coefficients, shots: int) -> np.ndarray:
    """`answers`, with every class taught."""
    head = task.fit(range(len(task.views)), shots, Rule()).head
    decider = Decider(head.rows, head.decider.statistics, coefficients, least_confidence=coefficients.least_confidence)
    matches = head.matches(head.rank(task.queries, top=5))
    statuses, confidences = zip(*map(decider.decide, matches), strict=True)
    return np.stack([confidences, np.array(statuses) == "named", [each.classes[0] for each in matches] == task.truth])


def probe(small: EmbeddedTask, joined: EmbeddedTask, shots: int) -> float:
    """Top-1 of logistic regression on the large network's unit features alone."""
    views, queries = (
        unit(each[..., small.queries.shape[1] :]) for each in (joined.views[:, :shots, PLAIN], joined.queries)
    )
    labels = np.repeat(np.arange(len(views)), shots)
    fitted = LogisticRegression(C=100, max_iter=1000).fit(views.reshape(len(labels), -1), labels)
    return 100 * fitted.score(queries, joined.truth)


def large_alone(small: EmbeddedTask, joined: EmbeddedTask, shots: int) -> float:
    """Top-1 of the shipped rule on the large network's features alone."""
    views, queries, scenes = (
        each[..., small.queries.shape[1] :] * np.float32(2**0.5)
        for each in (joined.views, joined.queries, joined.model.background[len(small.model.background) :])
    )
    manifest = replace(joined.model.manifest, dimension=scenes.shape[1])
    model = replace(joined.model, manifest=manifest, reference=scenes[:REFERENCE_COUNT], background=scenes)
    return replace(joined, model=model, views=views, queries=queries).top1(range(len(views)), shots, Rule())


def show(title: str, values: Sequence[float]) -> None:
    print(f"{title:44}", *(f"{value:9.1f}" for value in values), flush=True)


def report(small: Sequence[EmbeddedTask], joined: Sequence[EmbeddedTask]) -> Coefficients:
    """Print the figures, and return the joined head's coefficients for all the tasks."""
    names = [task.name for task in small]
    trials = [list(make_trials(tasks, Rule())) for tasks in (small, joined)]  # the same draws, so they pair up
    held_out = {name: [fit([each for each in own if each.task != name]) for own in trials] for name in names}

    print(f"{'Top-1':44}", *(f"{name:>9}" for name in (*names, "mean")))
    wholes = {}
    for shots in (1, 5):
        wholes = {
            pair[0].name: [whole_gallery(*each, shots) for each in zip(pair, held_out[pair[0].name], strict=True)]
            for pair in zip(small, joined, strict=True)
        }
        rows = {
            "SigLIP 2's probe": [probe(*pair, shots) for pair in zip(small, joined, strict=True)],
            "the large network": [large_alone(*pair, shots) for pair in zip(small, joined, strict=True)],
            "the small network": [100 * first[2].mean() for first, _ in wholes.values()],
            "both on every photo": [100 * second[2].mean() for _, second in wholes.values()],
            "the cascade": [100 * cascaded(*pair, DOUBT)[0][2].mean() for pair in wholes.values()],
            "  photos passed on": [100 * cascaded(*pair, DOUBT)[1].mean() for pair in wholes.values()],
        }
        for title, row in rows.items():
            show(f"{shots} shots: {title}", [*row, np.mean(row)])

    decided: dict[tuple[str, str], list[np.ndarray]] = {}
    for first, second in zip(*trials, strict=True):
        own, other = held_out[first.task]
        both = [answers(first, own), answers(second, replace(other, least_confidence=0.0))]
        decided.setdefault((first.scenario, first.task), []).append(np.vstack([*both, first.kinds]))

    def labels_at(least: float, scenario: str, task: str, band: tuple[float, float]) -> list[float]:
        pooled = np.hstack(decided[scenario, task])
        pooled[4] *= pooled[3] >= least
        ((_, named, right), passed), kinds = cascaded(pooled[:3], pooled[3:6], band), pooled[6]
        groups = [(named * right, TAUGHT), (named * (1 - right), TAUGHT), (named, LOOK_ALIKE), (named, UNRELATED)]
        return [100 * values[kinds == kind].mean() for values, kind in (*groups, (passed, UNRELATED))]

    @functools.cache
    def least_confidence(without: str | None) -> float:
        """For the joined head, so that the whole cascade names as many untaught things as one network does."""
        return next(
            least
            for least in np.arange(0.5, 1, 0.005).round(3).tolist()
            if np.mean([labels_at(least, MAIN, name, DOUBT)[2] for name in names if name != without]) <= UNTAUGHT_NAMED
        )

    def labels(scenario: str, task: str, band: tuple[float, float]) -> list[float]:
        return labels_at(least_confidence(task), scenario, task, band)

    columns = ("right", "misnamed", "untaught", "unrelated", "passed on")
    print(f"{'Labels':44}", *(f"{each:>9}" for each in columns), "(of unrelated); all taught: top-1, passed on")
    for band in [(1.0, 1.0), *_BANDS, (-1.0, 2.0)]:
        whole = [[each.mean() for each in (a[2], b)] for a, b in (cascaded(*pair, band) for pair in wholes.values())]
        mean = np.mean([labels(MAIN, name, band) for name in names], axis=0)
        show(f"doubt from {band[0]} to {band[1]}", [*mean, *100 * np.mean(whole, axis=0)])
    for least in (0.5, 0.6, 0.78):
        show(f"named from {least}", np.mean([labels_at(least, MAIN, name, DOUBT) for name in names], axis=0))
    for name in names:
        show(f"{MAIN}: {name}", labels(MAIN, name, DOUBT))
    for scenario in dict.fromkeys(scenario for scenario, _ in decided):
        for title, band in (("small network", (1.0, 1.0)), ("cascade", DOUBT)):
            show(f"{scenario}: {title}", np.mean([labels(scenario, name, band) for name in names], axis=0))
    return replace(fit(trials[1]), least_confidence=least_confidence(None))


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--write", is_flag=True, help="Replace the runtime's coefficients.")
def main(data: Path, write: bool) -> None:
    small = load_tasks(data, "default")
    print(joined := asdict(report(small, list(load_joined(data, small)))))
    if write:
        fitted = json.loads(COEFFICIENTS_FILE.read_bytes()) | {"joined": joined}
        COEFFICIENTS_FILE.write_text(json.dumps(fitted, indent=2) + "\n")


if __name__ == "__main__":
    main()
