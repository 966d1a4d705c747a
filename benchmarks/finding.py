"""Counting, naming and speed with `--find`: python -m benchmarks.finding DATA [FINDER]"""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.tasks import Task
from edgefsl import Prediction, Recognizer
from edgefsl_runtime.common.stopwatch import race
from edgefsl_runtime.results.boxes import Box
from edgefsl_runtime.sources.photos import read_photo
from tests.tables import SURFACES, cut_out, iou, lay, table, with_noise

Scene = tuple[np.ndarray, list[tuple[str, Box]]]
"""A BGR picture, and the name and box of each object in it."""
_FINDER = [*sys.argv[2:], "auto"][0]
_OTHER_SURFACES = tuple(name for name in SURFACES if name != "wood")


def bottles(video: Path) -> None:
    labels = json.loads(Path(__file__).with_name("bottle_counts.json").read_text())
    counts = {frame: count for first, last, count in labels["stretches"] for frame in range(first, last + 1)}
    x1, y1, x2, y2 = labels["box"]
    with Recognizer(device="cpu", finder=_FINDER) as recognizer:
        recognizer.enroll("bottle", next(recognizer.stream(video)).image[y1:y2, x1:x2])
        seen = {result.frame: result.predictions for result in recognizer.stream(video, find=True)}
    found = np.mean([len(seen[frame]) == count for frame, count in counts.items()])
    named = np.mean([sum(each.label == "bottle" for each in seen[frame]) == count for frame, count in counts.items()])
    tracks = [{each.track for frame in range(a, b + 1) for each in seen[frame]} for a, b, _ in labels["stretches"]]
    print(f"Bottles, {len(counts)} frames: right count found {found:.1%}, named {named:.1%} (target 90%)")
    print(f"  {sum(map(len, tracks))} tracks for the {sum(row[2] for row in labels['stretches'])} of those stretches")


def robot(task: Task, names: Sequence[str]) -> None:
    for shots, target in ((1, 90), (5, 98)):
        with _taught({name: photos[:shots] for name, photos in task.support.items()}) as recognizer:
            answers = [recognizer.predict_regions(photo, find=True) for photo in task.queries]
        lone = [(name, each[0] if len(each) == 1 else None) for name, each in zip(names, answers, strict=True)]
        whole = task.top1(shots, device="cpu")
        print(f"Robot, {shots}-shot: {_shares(lone)} (target: top-1 {target}%; whole frame {whole:.1f}%)")


def pasted(task: Task, names: Sequence[str]) -> None:
    rng = np.random.default_rng(0)
    photos = [read_photo(photo) for photo in task.queries]
    things = [(name, cut_out(photo)) for name, photo in zip(names, photos, strict=True)]
    # The objects lie elsewhere in each photo, so the median is the robot's bare table.
    own_table = np.median(photos[::5], axis=0).astype(np.uint8)

    def others() -> Iterator[np.ndarray]:
        return (table(_OTHER_SURFACES[number % len(_OTHER_SURFACES)], rng, (320, 200)) for number in range(len(things)))

    with _taught(task.support) as recognizer:
        _report("Four on the robot's table", recognizer, _scenes(things, 4, [own_table] * len(things), rng))
        _report("Four on other surfaces", recognizer, _scenes(things, 4, others(), rng))
        _speed(recognizer, things, rng)
    on_wood = {
        name: [_scene([(name, cut_out(read_photo(path)))], table("wood", rng, (320, 200)), rng)[0] for path in paths]
        for name, paths in task.support.items()
    }
    with _taught(on_wood) as recognizer:
        _report("Taught on wood, shown on other surfaces", recognizer, _scenes(things, 1, others(), rng))
        bare = [recognizer.predict_regions(with_noise(surface, rng), find=True) for surface in others()]
    print(f"Bare surfaces: {sum(map(len, bare))} predictions in {len(bare)} pictures (target 0)")


def _taught(objects: Mapping) -> Recognizer:
    recognizer = Recognizer(device="cpu", finder=_FINDER)
    recognizer.enroll_many(objects, find=True)
    return recognizer


def _scenes(
    things: Sequence[tuple[str, np.ndarray]], count: int, surfaces: Iterable[np.ndarray], rng: np.random.Generator
) -> Iterator[Scene]:
    """Each thing once, `count` to a surface."""
    for chosen, surface in zip(rng.permutation(len(things)).reshape(-1, count), surfaces, strict=False):
        yield _scene([things[index] for index in chosen], surface, rng)


def _scene(things: Sequence[tuple[str, np.ndarray]], surface: np.ndarray, rng: np.random.Generator) -> Scene:
    image = surface.copy()
    places = rng.permutation([(0.3, 0.27), (0.7, 0.27), (0.3, 0.73), (0.7, 0.73)]) + rng.uniform(-0.06, 0.06, (4, 2))
    truth = [(name, lay(image, cutout, places[at] * image.shape[1::-1])) for at, (name, cutout) in enumerate(things)]
    return with_noise(image, rng), truth


def _report(title: str, recognizer: Recognizer, scenes: Iterable[Scene]) -> None:
    answers: list[tuple[str, Prediction | None]] = []
    extra = 0
    for image, truth in scenes:
        predictions = recognizer.predict_regions(image, find=True)
        for name, box in truth:
            answers.append((name, next((each for each in predictions if iou(each.box, box) >= 0.5), None)))
        extra += max(0, len(predictions) - len(truth))
    print(f"{title}: {_shares(answers)}; {extra} extra boxes (target: 90% found and named)")


def _shares(answers: Sequence[tuple[str, Prediction | None]]) -> str:
    found = [(name, each) for name, each in answers if each is not None]
    counts = {
        "found": len(found),
        "top-1": sum(each.candidates[0].label == name for name, each in found),
        "named": sum(each.label == name for name, each in found),
        "misnamed": sum(each.label not in (name, None) for name, each in found),
    }
    return ", ".join(f"{what} {count / len(answers):.1%}" for what, count in counts.items())


def _speed(recognizer: Recognizer, things: Sequence[tuple[str, np.ndarray]], rng: np.random.Generator) -> None:
    three = [(name, cv2.resize(cutout, None, fx=4, fy=4)) for name, cutout in things[:: len(things) // 3][:3]]
    frame, _ = _scene(three, table("wood", rng, (1280, 720)), rng)
    plain, finding = race(
        {find: partial(recognizer.predict_regions, frame, find=find) for find in (False, True)}
    ).values()
    predictions = recognizer.predict_regions(frame, find=True)
    print(
        f"{len(predictions)} objects at 1280×720: {finding:.2f} ms, or {finding / plain:.2f} plain frames "
        f"of {plain:.2f} ms (target: at most 4)"
    )


def main(data: Path) -> None:
    task = Task.load(data, "robot")
    names = [list(task.support)[index] for index in task.truth]
    bottles(data / "videos" / "bottle-detection.mp4")
    robot(task, names)
    pasted(task, names)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
