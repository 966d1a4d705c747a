"""What `gallery calibrate`, `gallery check` and confirmations achieve.

python -m benchmarks.calibration DATA [bound] [check] [confirm]
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.embedded import EmbeddedTask, answer, load_tasks
from benchmarks.tasks import TASKS, Task
from edgefsl import Recognizer
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.sources.folders import list_photos
from edgefsl_runtime.verification.bound import THRESHOLDS, Tally

SPLITS = 100
CONFIRMATIONS = 300


def bound(task: EmbeddedTask, max_wrong: float) -> str:
    """Calibrate on a random half of the queries, with all classes taught, and count on the other half."""
    best, confidences, _ = answer(task.fit(range(len(task.views)), 5, Rule()).head, task.queries)
    is_wrong, rng, results = best != task.truth, np.random.default_rng(0), []
    for _ in range(SPLITS):
        first, second = np.array_split(rng.permutation(len(best)), 2)
        if (index := Tally.of(confidences[first], is_wrong[first], len(first)).certify(max_wrong)) is not None:
            wrong = is_wrong[second][confidences[second] >= THRESHOLDS[index]]
            results.append((100 * wrong.mean() <= max_wrong, 100 * (~wrong).sum() / len(second)))
    text = f"{task.name}, at most {max_wrong}%: calibrated in {len(results)} of {SPLITS} splits"
    if not results:
        return text
    held, right = zip(*results, strict=True)
    return f"{text}, held in {sum(held)}, {np.mean(right):.1f}% right"


def check(data: Path, name: str) -> str:
    """The estimate from the taught views, beside the test on the queries."""
    with Recognizer(device="cpu") as recognizer:
        recognizer.enroll_many(Task.load(data, name).support)
        estimates = np.mean([(each.right, each.misnamed) for each in recognizer.check().objects], axis=0)
        tested = _test(recognizer, data, name)
    return f"{name}: check says {estimates[0]:.1f}% right, {estimates[1]:.1f}% misnamed; {tested}"


def confirm(data: Path) -> str:
    """Tell the recogniser the true name of photos from `train`, in a random order, whatever it answered."""
    task = Task.load(data, "grocery")
    photos = [(photo, name) for name in task.support for photo in list_photos(data / "grocery" / "train" / name)]
    with Recognizer(device="cpu") as recognizer:
        recognizer.enroll_many(task.support)
        before, kinds = _test(recognizer, data, "grocery"), Counter[str]()
        for index in np.random.default_rng(0).permutation(len(photos))[:CONFIRMATIONS]:
            report = recognizer.correct(*photos[index])
            kinds["corrections" if not report.confirmed else "kept" if report.views else "passed over"] += 1
        return f"grocery: {before}; after {dict(kinds)}, {_test(recognizer, data, 'grocery')}"


def _test(recognizer: Recognizer, data: Path, name: str) -> str:
    test = recognizer.test(data / name / "query")
    return f"the queries get {test.right:.1f}% right, {test.misnamed:.1f}% misnamed, top-1 {test.top1:.1f}%"


def main() -> None:
    data, parts = Path(sys.argv[1]), sys.argv[2:] or ("bound", "check", "confirm")
    if "bound" in parts:
        for task in load_tasks(data, "default"):
            print(*(bound(task, max_wrong) for max_wrong in (5, 10, 15)), sep="\n", flush=True)
    if "check" in parts:
        for name in TASKS:
            print(check(data, name), flush=True)
    if "confirm" in parts:
        print(confirm(data))


if __name__ == "__main__":
    main()
