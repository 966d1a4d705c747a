"""What a device achieves, stage by stage."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from edgefsl_runtime.common.stopwatch import race
from edgefsl_runtime.imaging.preprocess import resize, resize_to
from edgefsl_runtime.imaging.synthetic import everyday_scenes
from edgefsl_runtime.recognizer import Recognizer

FRAME_WH = (1280, 720)


@dataclass(frozen=True)
class Stage:
    stage: str
    milliseconds: float


def time_stages(recognizer: Recognizer, *, objects: int, seconds: float) -> Iterator[Stage]:
    """Time each stage on changing 720p frames. The recogniser, whose gallery should be empty, is taught `objects`."""
    size = recognizer.model.manifest.size
    scenes = everyday_scenes(max(objects, 16), 256)
    recognizer.enroll_many({f"object {number}": scenes[number] for number in range(objects)})
    frames = [resize_to(scene, *FRAME_WH) for scene in scenes[:16]]
    turns, small = itertools.cycle(frames), [resize(frames[0], size)]
    fresh = (frame + number for number in itertools.cycle(range(256)) for frame in frames)
    stages: dict[str, tuple[Callable[[], object], int]] = {
        "resize": (lambda: resize(next(turns), size), 1),
        "network": (lambda: recognizer.embedder.embed(small), 1),
        "predict": (lambda: recognizer.predict(next(turns)), 1),
        "stream, per frame": (lambda: sum(1 for _ in recognizer.stream(frames * 4, reuse=False)), 4 * len(frames)),
        "enroll 5 photos": (lambda: recognizer.enroll(str(time.monotonic_ns()), list(itertools.islice(fresh, 5))), 1),
    }
    for name, (work, count) in stages.items():
        yield Stage(name, round(race({name: work}, rounds=3, seconds=seconds / 3, rest=0)[name] / count, 3))
