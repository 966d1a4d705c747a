"""From 1 to 32 RTSP cameras, and beyond what the machine can decode: `python -m benchmarks.streams`."""

import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import click
import numpy as np
import psutil

from benchmarks.material import changing_frames, teach
from edgefsl import Recognizer, Result
from tests.pictures import save_clip
from tests.sources.rtsp_server import RtspServer

_BITS, _CELL, _CLIP_SECONDS = 9, 32, 10
_CONNECTING = 6  # seconds that are left out
# Cameras, their size and their frames a second.
TRIALS = (
    (1, (640, 360), 5),
    (1, (640, 360), 30),
    (1, (3840, 2160), 30),
    (4, (640, 360), 10),
    (32, (640, 360), 10),
    (32, (1920, 1080), 30),
)


def numbered_clip(folder: Path, size_wh: tuple[int, int], fps: int) -> Path:
    """Moving scenes, each frame with its number in black and white cells. Ages up to the clip's length can be told."""

    def frames():
        scenes = changing_frames(_CLIP_SECONDS, size_wh)
        for index in range(_CLIP_SECONDS * fps):
            frame = np.roll(scenes[index // fps], 8 * index, axis=1)
            frame[:_CELL, : _BITS * _CELL] = np.repeat(255 * (index >> np.arange(_BITS) & 1), _CELL)[:, None]
            yield frame

    return save_clip(folder / "clip.mp4", frames(), fps)


def true_age(result: Result, server: RtspServer) -> float:
    """Seconds since the server sent the frame."""
    bits = result.image[_CELL // 2, _CELL // 2 : _BITS * _CELL : _CELL, 0] > 127
    return time.monotonic() - list(server.sent.values())[result.lane][int(bits @ 2 ** np.arange(_BITS))]


def through_python(recognizer: Recognizer, server: RtspServer, seconds: float) -> str:
    ages, start = [], time.monotonic() + _CONNECTING
    with closing(recognizer.watch(server.urls, reuse=False)) as items:
        for item in items:
            if time.monotonic() > start + seconds:
                break
            if time.monotonic() > start and isinstance(item, Result):
                ages.append(1000 * true_age(item, server))
    return f"{len(ages) / seconds:10.0f}{np.median(ages):11.0f}{max(ages):9.0f}"


def through_the_command(gallery: Path, server: RtspServer, seconds: float) -> str:
    command = [sys.executable, "-m", "edgefsl", "run", *server.urls, "--json", "--no-reuse", "--gallery", gallery]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        answers, start = 0, time.monotonic() + _CONNECTING
        while process.stdout.readline() and time.monotonic() < start:
            process.cpu_percent()
        while process.stdout.readline() and time.monotonic() < start + seconds:
            answers += 1
        cores = process.cpu_percent() / 100
        process.terminate()
        process.communicate()
    return f"{answers / seconds:21.0f}{cores:7.2f}"


@click.command()
@click.option("--seconds", default=12.0)
def main(seconds: float) -> None:
    folder = Path(click.get_current_context().with_resource(tempfile.TemporaryDirectory()))
    with Recognizer(gallery=folder / "gallery.db") as recognizer:
        teach(recognizer, 20, 1)
        print("cameras      size  fps  answers/s  median ms  most ms  answers/s of `run`  cores")
        for count, size_wh, fps in TRIALS:
            paths = [f"camera{number}" for number in range(count)]
            with RtspServer(folder, numbered_clip(folder, size_wh, fps), paths=paths) as server:
                figures = through_python(recognizer, server, seconds)
                figures += through_the_command(folder / "gallery.db", server, seconds)
            print(f"{count:7}{'×'.join(map(str, size_wh)):>10}{fps:5} {figures}", flush=True)


if __name__ == "__main__":
    main()
