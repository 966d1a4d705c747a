"""Frames, clips and galleries to time."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from edgefsl import Recognizer
from edgefsl_runtime.display.recorder import Recorder
from edgefsl_runtime.imaging.preprocess import resize_to
from edgefsl_runtime.imaging.synthetic import everyday_scenes
from edgefsl_runtime.sources.reader import read
from edgefsl_runtime.sources.source import parse_source


def changing_frames(count: int = 16, size_wh: tuple[int, int] = (1280, 720)) -> list[np.ndarray]:
    return [resize_to(scene, *size_wh) for scene in everyday_scenes(count, 512, seed=1)]


def changing_streams(count: int, length: int) -> list[list[np.ndarray]]:
    """Streams of 720p frames in memory, of which no two show the same at once."""
    frames = changing_frames(count)
    return [[frames[(lane + step) % count] for step in range(length)] for lane in range(count)]


def make_720p_clip(data: Path, path: Path) -> Path:
    """The hand-held `box` clip as 720p H.264."""
    with Recorder(path) as recorder:
        for frame in read(parse_source(data / "videos" / "box.mp4")):
            recorder.write(resize_to(frame.image, 1280, 720), frame.index / 30)
    return path


def on_each(predict: Callable[[np.ndarray], object], frames: list[np.ndarray]) -> Callable[[], object]:
    """A contender that takes the next frame at each call."""
    turns = itertools.cycle(frames)
    return lambda: predict(next(turns))


def fresh_pictures(seed: int = 2) -> Iterator[np.ndarray]:
    """Pictures that are all different, quickly."""
    scenes = everyday_scenes(200, 256, seed=seed)
    for shift in itertools.count():
        yield from (np.roll(scene, 7 * shift, axis=shift % 2) + np.uint8(shift // 36) for scene in scenes)


def teach(recognizer: Recognizer, objects: int, shots: int) -> Recognizer:
    pictures = fresh_pictures()
    recognizer.enroll_many({f"object {number}": itertools.islice(pictures, shots) for number in range(objects)})
    return recognizer
