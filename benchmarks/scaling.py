"""Every gallery operation from 1 to 10,000 objects, 1 to 500 views and VGA to 4K: `python -m benchmarks.scaling`."""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.material import changing_frames, fresh_pictures, on_each
from edgefsl import Gallery, Recognizer, reembed
from edgefsl_runtime.classifier.view import View
from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.common.stopwatch import race
from edgefsl_runtime.common.vectors import unit
from edgefsl_runtime.embedding.views import Shot, embed_shots
from edgefsl_runtime.enrollment.binding import choose_model
from edgefsl_runtime.gallery.store import Member
from edgefsl_runtime.imaging.preprocess import resize_to
from tests.pictures import photos as photos_of
from tests.pictures import save_clip, save_photos

SIZES = {"VGA": (640, 480), "720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160)}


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


def time_command(*arguments: object, gallery: Path) -> str:
    full = [sys.executable, "-m", "edgefsl", *map(str, arguments)]
    environment = {**os.environ, "EDGEFSL_GALLERY": str(gallery)}
    return seconds(lambda: subprocess.run(full, check=True, capture_output=True, env=environment))


def copy_to_disk(source: Path, target: Path) -> None:
    """What an export cannot beat."""
    with replacing(target) as new:
        shutil.copyfile(source, new)


def time_gallery_commands(path: Path, folder: Path) -> str:
    command, archive = partial(time_command, gallery=path), path.with_suffix(".archive")
    row = "".join(
        [
            command("predict", folder / "photo.jpg"),
            command("gallery", "list"),
            command("gallery", "check"),
            command("gallery", "forget", "object 0"),
            command("gallery", "undo"),
            command("gallery", "export", archive),
            command("gallery", "import", archive, gallery=path.with_suffix(".imported")),
            seconds(partial(copy_to_disk, archive, path.with_suffix(".copy"))),
        ]
    )
    for suffix in (".archive", ".imported", ".copy"):
        path.with_suffix(suffix).unlink()
    return row


def time_views(folder: Path, pictures: Iterator[np.ndarray]) -> None:
    print("Seconds for one object's photos: Python, then the command")
    print(" views   enroll  reembed   enroll  reembed")
    for count in (1, 5, 50, 500):
        photos = save_photos(folder / str(count), list(itertools.islice(pictures, count)), ".jpg")[0].parent
        with Recognizer(gallery=folder / f"python{count}.db") as recognizer:
            row = seconds(partial(recognizer.enroll, "one", photos)) + seconds(partial(reembed, recognizer.gallery))
        command = partial(time_command, gallery=folder / f"command{count}.db")
        print(f"{count:6}{row}{command('enroll', 'one', photos)}{command('gallery', 'reembed')}", flush=True)


def time_sizes(folder: Path, recognizer: Recognizer) -> None:
    print("Milliseconds a frame in Python, then seconds for the command on a JPEG and on 96 frames of H.264")
    print("  size  predict     find  predict      run  run --find  run --save")
    command = partial(time_command, gallery=recognizer.gallery.path)
    for name, size_wh in SIZES.items():
        frames = [resize_to(photo, *size_wh) for photo in photos_of("can", 8)]
        finding = partial(recognizer.predict_regions, find=True)
        times = race({"predict": on_each(recognizer.predict, frames), "find": on_each(finding, frames)}, rounds=3)
        run = partial(command, "run", save_clip(folder / "clip.mp4", frames * 12))
        row = command("predict", *save_photos(folder / name, frames[:1], ".jpg"))
        row += f"{run()}   {run('--find')}   {run('--save', folder / 'out.mp4')}"
        print(f"{name:>6}{times['predict']:9.2f}{times['find']:9.2f}{row}", flush=True)


@click.command()
def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        frames, pictures, numbers = changing_frames(), fresh_pictures(), itertools.count()
        cv2.imwrite(str(folder / "photo.jpg"), frames[0])
        small = stack.enter_context(Recognizer())
        size = small.model.manifest.size
        pool = list(
            embed_shots((Shot.of(picture, size) for picture in itertools.islice(pictures, 100)), small.embedder)
        )

        print("Seconds from process start to exit")
        print("objects views  predict     list    check   forget     undo   export   import     copy")
        for objects, shots in ((1, 1), (1, 500), (100, 2), (1000, 2), (10_000, 2)):
            fill(path := folder / f"{objects}x{shots}.db", objects, shots, pool)
            print(f"{objects:7}{shots:6}{time_gallery_commands(path, folder)}", flush=True)

        sized = {
            count: stack.enter_context(Recognizer(gallery=folder / f"{count}x2.db")) for count in (100, 1000, 10_000)
        }
        frame = race({count: on_each(recognizer.predict, frames) for count, recognizer in sized.items()})

        def enrolling(recognizer: Recognizer) -> Callable[[], object]:
            return lambda: recognizer.enroll(f"new {next(numbers)}", list(itertools.islice(pictures, 5)))

        enrol = race({count: enrolling(recognizer) for count, recognizer in sized.items()}, rounds=5, seconds=0)
        for count in sized:
            print(f"{count:6} objects: a frame {frame[count]:.2f} ms, enrolling five photos {enrol[count]:.0f} ms")

        time_views(folder, pictures)
        time_sizes(folder, sized[100])


if __name__ == "__main__":
    main()
