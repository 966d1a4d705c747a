"""Peak memory of `edgefsl run VIDEO --find` on the CPU, at 720p: `python -m benchmarks.memory DATA`."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import click
import numpy as np

from benchmarks.tasks import Task
from edgefsl import Recognizer
from edgefsl_runtime.common.cache import cache_folder
from edgefsl_runtime.detection.finder import FINDERS
from edgefsl_runtime.imaging.preprocess import resize_to
from edgefsl_runtime.sources.folders import list_photos
from edgefsl_runtime.sources.photos import read_photo
from edgefsl_runtime.sources.reader import read
from edgefsl_runtime.sources.source import parse_source
from tests.pictures import save_clip

_PAN = 6  # frames for each photo


def peak_megabytes(command: list, **settings: str) -> float:
    """The high-water mark of resident memory. It is read while the process lives, which leaves out its parent's."""
    peak, environment = 0, os.environ | settings
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment) as process:
        status = Path(f"/proc/{process.pid}/status")
        while process.poll() is None:
            lines = [line for line in status.read_text().splitlines() if line.startswith("VmHWM")]
            peak = int(lines[0].split()[1]) if lines else peak
            time.sleep(0.01)
    assert process.returncode == 0
    return peak * 1024 / 1e6


def belt(data: Path, recognizer: Recognizer) -> Iterable[np.ndarray]:
    """Fruit on a real belt."""
    recognizer.enroll_many(data / "conveyors" / "enroll", find=True)
    return (resize_to(frame.image, 1280, 720) for frame in read(parse_source(data / "conveyors" / "fruit.mp4")))


def clutter(data: Path, recognizer: Recognizer) -> Iterable[np.ndarray]:
    """A pan over each photo of packets on a shop's counter."""
    recognizer.enroll_many(Task.load(data, "snacks").support)
    photos = (np.rot90(read_photo(photo)).copy() for photo in list_photos(data / "snacks" / "scenes"))
    wide = (resize_to(photo, 1280 + 8 * _PAN, 720) for photo in photos)
    return (photo[:, 8 * step : 8 * step + 1280].copy() for photo, step in itertools.product(wide, range(_PAN)))


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--finder", default="auto", type=click.Choice(list(FINDERS)))
def main(data: Path, finder: str) -> None:
    print(f"--finder {finder} (target 450 MB with auto). A first run has the weights, and builds the graphs.")
    for scene in (belt, clutter):
        with tempfile.TemporaryDirectory() as folder:
            with Recognizer(gallery=(gallery := Path(folder, "gallery.db")), device="cpu", finder=finder) as recognizer:
                clip = save_clip(Path(folder, "clip.mp4"), scene(data, recognizer), 30)
                recognizer.regions(find=True)
            for kept in ("models", "finders", "trusted"):
                Path(folder, kept).symlink_to(cache_folder() / kept)
            options = ["--find", "--finder", finder, "--gallery", gallery, "--device", "cpu"]
            command = [sys.executable, "-m", "edgefsl", "run", clip, *options]
            runs = {"first run": [], "later": [], "with --save": ["--save", Path(folder, "out.mp4")]}
            peaks = {name: peak_megabytes(command + more, EDGEFSL_CACHE=folder) for name, more in runs.items()}
        print(f"{scene.__name__}:", ", ".join(f"{name} {peak:.0f} MB" for name, peak in peaks.items()), flush=True)


if __name__ == "__main__":
    main()
