"""Finding taught objects in real scenes: python -m benchmarks.scenes DATA [PART...]

The parts are the finders' names, `accurate+` (with the accurate preset too), `alternative` and `time`.
"""

import contextlib
import io
import json
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.material import on_each
from benchmarks.tasks import Task
from edgefsl import Recognizer
from edgefsl_runtime.common.stopwatch import race
from edgefsl_runtime.imaging.preprocess import resize_to
from edgefsl_runtime.results.boxes import Box
from edgefsl_runtime.sources.folders import list_photos
from edgefsl_runtime.sources.photos import read_photo

TASKS = ("cards", "fridge", "snacks")
PARTS = ("plain", "auto", "light", "accurate", "accurate+", "alternative", "time")

Found = tuple[str, Box, float, bool]
"""The best name, the box, its rank as a number, and whether the name is given."""
System = Callable[[np.ndarray], list[Found]]


def product(recognizer: Recognizer) -> System:
    def find(image: np.ndarray) -> list[Found]:
        predictions = recognizer.predict_regions(image, find=True)
        return [(each.candidates[0].label, each.box, each.confidence, bool(each.label)) for each in predictions]

    return find


def score(system: System, folder: Path) -> tuple[float, float, float]:
    """AP50 and F1 in percent, by COCO's own matching, and the boxes reported for each photo."""
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(folder / "annotations.json")
    truth.dataset.setdefault("info", {})
    numbers = {each["name"]: each["id"] for each in truth.dataset["categories"]}
    rows = [
        {"image_id": photo["id"], "category_id": numbers[name], "bbox": [x, y, right - x, low - y], "score": rank}
        | {"named": named}
        for photo in truth.dataset["images"]
        for name, (x, y, right, low), rank, named in system(read_photo(folder / photo["file_name"]))
    ]
    named = [row for row in rows if row["named"]]
    precision = _evaluate(truth, rows).eval["precision"][0, :, :, 0, -1]
    right = (
        sum(np.count_nonzero(each["dtMatches"]) for each in _evaluate(truth, named).evalImgs if each) if named else 0
    )
    return (
        100 * precision[precision >= 0].mean(),
        200 * right / (len(named) + len(truth.anns)),
        len(rows) / len(truth.imgs),
    )


def _evaluate(truth: COCO, rows: list[dict]) -> COCOeval:
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(truth, truth.loadRes(json.loads(json.dumps(rows))), "bbox")
        evaluation.params.iouThrs, evaluation.params.areaRng = np.array([0.5]), [[0, 1e10]]
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation


def report(title: str, systems: Mapping[str, System], data: Path, *, strangers: bool = True) -> None:
    scores = np.array([score(systems[task], data / task / "scenes") for task in TASKS])
    for what, column in zip(("AP50", "F1", "boxes a photo"), scores.T, strict=True):
        print(f"{title}, {what}: {column.mean():.1f} ({', '.join(map('{} {:.1f}'.format, TASKS, column))})", flush=True)
    for task in ("cards", "snacks") if strangers else ():
        answers = [systems[task](read_photo(photo)) for photo in list_photos(data / "strangers")]
        named = np.mean([any(each[3] for each in answer) for answer in answers])
        boxes = np.mean(list(map(len, answers)))
        print(f"{title}, strangers searched for {task}: a name in {named:.1%} (target 2%), {boxes:.1f} boxes a photo")


def timing(gallery: Path, frames: list[np.ndarray], alternative: System) -> None:
    with contextlib.ExitStack() as stack:
        auto, accurate = (stack.enter_context(Recognizer(None, gallery, "cpu", finder=f)) for f in ("auto", "accurate"))
        systems = {"frame": auto.predict, "auto": product(auto), "accurate": product(accurate), "other": alternative}
        for title, clock in (("Wall", time.perf_counter), ("Processor", time.process_time)):
            ms = race(
                {name: on_each(each, frames) for name, each in systems.items()}, rounds=4, seconds=0.5, clock=clock
            )
            print(
                f"{title} time at 1280×720: auto {ms['auto']:.0f} ms, or {ms['auto'] / ms['frame']:.1f} plain frames "
                f"(target 25); accurate {ms['accurate']:.0f} ms, or {ms['accurate'] / ms['other']:.2f} of the "
                f"alternative's {ms['other']:.0f} (target 0.33)"
            )


def main(data: Path, parts: Sequence[str]) -> None:
    supports = {task: Task.load(data, task).support for task in TASKS}
    with tempfile.TemporaryDirectory() as scratch:

        def gallery(task: str, model: str = "default") -> Path:
            if not (path := Path(scratch, f"{task}-{model}.db")).exists():
                with Recognizer(model, path, "cpu") as recognizer:
                    recognizer.enroll_many(supports[task])
            return path

        def alternative(task: str) -> System:
            from benchmarks.scene_alternative import nearest_crops  # imports torch

            return nearest_crops(supports[task])

        photos = (read_photo(photo) for photo in list_photos(data / "snacks" / "scenes"))
        frames = [resize_to(np.ascontiguousarray(np.rot90(photo)), 1280, 720) for photo in photos]
        for part in parts:
            if part == "time":
                timing(gallery("snacks"), frames, alternative("snacks"))
            elif part == "alternative":
                report(part, {task: alternative(task) for task in TASKS}, data, strangers=False)
            else:
                model, finder = "accurate" if part.endswith("+") else "default", part.removesuffix("+")
                with contextlib.ExitStack() as stack:
                    opened = (Recognizer(model, gallery(task, model), "cpu", finder=finder) for task in TASKS)
                    systems = dict(zip(TASKS, map(product, map(stack.enter_context, opened)), strict=True))
                    report(part, systems, data, strangers=part in ("auto", "accurate"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or PARTS)
