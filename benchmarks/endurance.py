"""Kills in the middle of writes, and a long run on flaky cameras: `python -m benchmarks.endurance kills|soak`."""

import itertools
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import click
import numpy as np
import psutil

from benchmarks.material import fresh_pictures
from benchmarks.streams import numbered_clip, true_age
from edgefsl import Notice, Recognizer
from edgefsl_runtime.model.presets import load_model
from tests.gallery.killing import kill_writers
from tests.sources.rtsp_server import RtspServer

FPS, OBJECTS = 10, 20


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--count", default=500)
def kills(count: int) -> None:
    """SIGKILL a writer at random moments. The gallery must be whole, and hold all that was acknowledged."""
    with tempfile.TemporaryDirectory() as folder:
        outcomes = list(kill_writers(Path(folder), load_model("default").folder, count))
    print(f"{count} kills: nothing lost, nothing unreadable")
    for doing, times in Counter(doing for doing, _ in outcomes).most_common():
        print(f"{doing:10}{times:4}, {outcomes.count((doing, True))} of them inside a write transaction")


@main.command()
@click.option("--minutes", default=30.0)
@click.option("--reconnects", default=100)
@click.option("--model", default="default")
@click.option("--find", is_flag=True)
def soak(minutes: float, reconnects: int, model: str, find: bool) -> None:
    """Four looping 640×360 RTSP streams at 10 fps, with cameras dropping out and an object taught every 5 s."""
    paths, done = [f"camera{number}" for number in range(4)], threading.Event()
    with (
        tempfile.TemporaryDirectory() as folder,
        RtspServer(Path(folder), numbered_clip(Path(folder), (640, 360), FPS), paths=paths) as server,
        Recognizer(model, Path(folder, "gallery.db")) as recognizer,
        ThreadPoolExecutor() as pool,
        closing(recognizer.watch(server.urls, find=find)) as items,
    ):

        def keep_teaching() -> int:
            pictures = fresh_pictures()
            for number in itertools.count():
                if number >= OBJECTS:
                    recognizer.forget(f"object {number - OBJECTS}")
                recognizer.enroll(f"object {number}", list(itertools.islice(pictures, 3)))
                if done.wait(5):
                    break
            return number + 1

        def keep_dropping() -> None:
            for number in range(reconnects):
                if not done.wait(60 * minutes / (reconnects + 2)):
                    server.drop(number % 4)

        teaching, _ = pool.submit(keep_teaching), pool.submit(keep_dropping)
        process, start = psutil.Process(), time.monotonic()
        ages, returns, report_at = np.zeros(10_001, np.int64), 0, minutes / 6
        try:
            for item in items:
                elapsed = (time.monotonic() - start) / 60
                if isinstance(item, Notice):
                    returns += item.kind == "online"
                elif item is not None:
                    ages[min(10_000, round(1000 * true_age(item, server)))] += 1
                if elapsed >= report_at:
                    usage = f"{process.memory_info().rss / 1e6:.1f} MB, {process.num_threads()} threads"
                    counts = f"{process.num_fds()} files, {returns} reconnects, {ages.sum()} frames"
                    print(f"{elapsed:5.1f} min: {usage}, {counts}", flush=True)
                    report_at += minutes / 6
                    if elapsed >= minutes:
                        break
        finally:
            done.set()
        median, high, oldest = np.searchsorted(ages.cumsum(), ages.sum() * np.array([0.5, 0.999, 1]))
        print(f"Age from sending to the answer: median {median} ms, 99.9% {high} ms, most {oldest} ms")
        print(f"{ages[500:].sum()} frames were 0.5 s old or more; {teaching.result()} enrolments")


if __name__ == "__main__":
    main()
