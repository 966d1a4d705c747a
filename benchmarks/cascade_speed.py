"""The cascade's time for teaching, photos and a camera: `python -m benchmarks.cascade_speed DATA [--task NAME]`."""

import itertools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

import click
import numpy as np

from benchmarks.tasks import TASKS, Task
from edgefsl import Recognizer
from edgefsl_runtime.imaging.preprocess import resize_to
from edgefsl_runtime.sources.photos import read_photo
from edgefsl_runtime.sources.source import Kind, Source

_RATE = 30
_SHOWN, _GAP = 45, 15  # frames


def camera(photos: Sequence[Path]) -> Iterator[np.ndarray]:
    """720p frames in real time: each photo trembles as if in a hand, and a bare grey scene follows it."""
    rng, bare = np.random.default_rng(0), np.full((720, 1280, 3), 128, np.uint8)
    pictures = [resize_to(read_photo(photo), 1280 + 16, 720 + 16) for photo in photos]
    start = time.monotonic()
    for number in itertools.count():
        (shown, step), (x, y) = divmod(number, _SHOWN + _GAP), rng.integers(16, size=2)
        time.sleep(max(0, start + number / _RATE - time.monotonic()))
        yield pictures[shown][y : y + 720, x : x + 1280].copy() if shown < len(photos) and step < _SHOWN else bare


def live(recognizer: Recognizer, photos: Sequence[Path]) -> str:
    answers: list[list[tuple[float, str | None]]] = [[] for _ in photos]
    with mock.patch.object(recognizer.cascade, "embed_large", wraps=recognizer.cascade.embed_large) as large:
        count = 0
        for result in recognizer.stream(Source(Kind.MEMORY, "", "camera", camera(photos), live=True)):
            shown, step = divmod(result.frame, _SHOWN + _GAP)
            if shown >= len(photos):
                break
            count += 1
            if step < _SHOWN:
                answers[shown].append((step / _RATE + result.age, result.predictions[0].label))
    # When the name that a presentation ends with was first given for good.
    finals = (next(itertools.groupby(reversed(each), lambda answer: answer[1])) for each in answers if each)
    delays = [min(run)[0] for name, run in finals if name]
    return (
        f"{count * _RATE / (len(photos) * (_SHOWN + _GAP)):.1f} answers a second, "
        f"{large.call_count / len(photos):.2f} large passes a presentation, {len(delays)} of {len(photos)} named; "
        f"the final name after {np.median(delays):.2f} s (median), {max(delays):.2f} s (longest)"
    )


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--task", "name", default="snacks", type=click.Choice(TASKS))
@click.option("--photos", "count", default=60)
@click.option("--presentations", default=20)
def main(data: Path, name: str, count: int, presentations: int) -> None:
    task = Task.load(data, name)
    photos = [task.queries[at] for at in np.random.default_rng(0).permutation(len(task.queries))[:count]]
    with Recognizer("accurate", device="cpu") as recognizer:
        steps = {
            "teaching": lambda: recognizer.enroll_many(task.support),
            "behind the scenes": recognizer.wait_for_large_network,
            "cascade": lambda: recognizer.predict_batch(photos),
            "both networks on each": lambda: recognizer.embed(photos),
        }
        seconds = {}
        for step, work in steps.items():
            started = time.perf_counter()
            work()
            seconds[step] = time.perf_counter() - started
        for step in ("teaching", "behind the scenes"):
            print(f"An object of five photos, {step}: {seconds[step] / len(task.support):.2f} s")
        for step in ("cascade", "both networks on each"):
            print(f"A photo, {step}: {1000 * seconds[step] / len(photos):.0f} ms")
        print("Live:", live(recognizer, photos[:presentations]))


if __name__ == "__main__":
    main()
