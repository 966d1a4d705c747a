"""Every gallery operation from 1 to 10,000 objects and from 1 to 500 views: `python -m benchmarks.scaling`."""

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.racing import changing_frames, fresh_pictures, on_each, race
from edgefsl import Gallery, Recognizer, reembed
from edgefsl_runtime.enrollment.views import Shot, View, embed_shots
from edgefsl_runtime.gallery.binding import choose_model
from edgefsl_runtime.gallery.store import Member
from edgefsl_runtime.vectors import unit


def fill(path: Path, objects: int, shots: int, pool: list[View]) -> None:
    """A gallery whose embeddings are blends of real ones. Embedding so many pictures would take many minutes."""
    rng = np.random.default_rng(0)

    def views(number: int) -> list[tuple[Member, View]]:
        own = sum(pool[index].vectors for index in rng.choice(len(pool), 3))
        blends = (unit(own + 0.7 * pool[rng.integers(len(pool))].vectors) for _ in range(shots))
        return [(Member(f"object {number}"), View(pool[0].jpeg + rng.bytes(8), blend)) for blend in blends]

    with Gallery(path) as gallery:
        gallery.add(itertools.chain.from_iterable(map(views, range(objects))), choose_model("default")[1])


def seconds(work: Callable[[], object]) -> str:
    start = time.perf_counter()
    work()
    return f"{time.perf_counter() - start:9.3f}"


def time_commands(path: Path, folder: Path) -> str:
    def command(*arguments: object, gallery: Path = path) -> str:
        full = [sys.executable, "-m", "edgefsl", *map(str, arguments), "--gallery", str(gallery)]
        return seconds(lambda: subprocess.run(full, check=True, capture_output=True))

    archive = path.with_suffix(".archive")
    return "".join(
        [
            command("predict", folder / "photo.jpg"),
            command("gallery", "list"),
            command("gallery", "check"),
            command("gallery", "forget", "object 0"),
            command("gallery", "undo"),
            command("gallery", "export", archive),
            command("gallery", "import", archive, gallery=path.with_suffix(".imported")),
        ]
    )


@click.command()
def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        frames, pictures, numbers = changing_frames(), fresh_pictures(), itertools.count()
        cv2.imwrite(str(folder / "photo.jpg"), frames[0])
        small = stack.enter_context(Recognizer())
        size = small.model.manifest.size
        pool = list(embed_shots((Shot.of(picture, size) for picture in itertools.islice(pictures, 100)), small.backend))

        print("Seconds from process start to exit")
        print("objects views  predict     list    check   forget     undo   export   import")
        for objects, shots in ((1, 1), (1, 500), (100, 2), (1000, 2), (10_000, 2)):
            fill(path := folder / f"{objects}x{shots}.db", objects, shots, pool)
            print(f"{objects:7}{shots:6}{time_commands(path, folder)}", flush=True)

        sized = {
            count: stack.enter_context(Recognizer(gallery=folder / f"{count}x2.db")) for count in (100, 1000, 10_000)
        }
        frame = race({count: on_each(recognizer.predict, frames) for count, recognizer in sized.items()})

        def enrolling(recognizer: Recognizer) -> Callable[[], object]:
            return lambda: recognizer.enroll(f"new {next(numbers)}", list(itertools.islice(pictures, 5)))

        enrol = race({count: enrolling(recognizer) for count, recognizer in sized.items()}, rounds=5, seconds=0)
        for count in sized:
            print(f"{count:6} objects: a frame {frame[count]:.2f} ms, enrolling five photos {enrol[count]:.0f} ms")

        for count in (5, 50, 500):
            with Recognizer(gallery=folder / f"views{count}.db") as recognizer:
                taught = seconds(partial(recognizer.enroll, "one", list(itertools.islice(pictures, count))))
                print(f"{count:6} views: enroll{taught} s, reembed{seconds(partial(reembed, recognizer.gallery))} s")
        sizes = {"VGA": (640, 480), "720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160)}
        times = race(
            {name: on_each(sized[100].predict, changing_frames(4, size)) for name, size in sizes.items()}, rounds=3
        )
        print("A frame: " + ", ".join(f"{name} {milliseconds:.2f} ms" for name, milliseconds in times.items()))


if __name__ == "__main__":
    main()
