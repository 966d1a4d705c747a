"""The demo's steps, each through the same code as a real camera's."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgefsl.demo import belt
from edgefsl_runtime.display.playback import play
from edgefsl_runtime.display.recorder import Recorder
from edgefsl_runtime.enrollment.report import EnrollReport
from edgefsl_runtime.recognizer import Recognizer
from edgefsl_runtime.results.predictions import Result
from edgefsl_runtime.sources.source import parse_source

TAUGHT = ("orange", "can", "dice")
PARADE = ("can", "orange", "gear", "dice")


@dataclass(frozen=True)
class Verdict:
    """What was said about one object while it was in full view."""

    shown: str
    taught: bool
    label: str | None
    agreeing: int
    frames: int

    @property
    def is_right(self) -> bool:
        return self.label == (self.shown if self.taught else None)

    def __str__(self) -> str:
        subject = self.shown if self.taught else f"{self.shown}, never taught"
        return f"{subject}: {self.label or 'unknown'} in {self.agreeing} of {self.frames} frames"


def run_demo(recognizer: Recognizer, out: Path, *, show: bool = False) -> Iterator[EnrollReport | Verdict]:
    """Teach three objects from clips, then recognise a clip of four, and leave its annotated video at `out`."""
    with tempfile.TemporaryDirectory() as folder:
        for name in TAUGHT:
            yield recognizer.enroll(name, _record(Path(folder, f"{name}.mp4"), belt.showing(name)))
        in_view: list[str | None] = []

        def frames() -> Iterator[np.ndarray]:
            for name, frame in belt.passing(PARADE):
                in_view.append(name)
                yield frame

        clip = parse_source(_record(Path(folder, "belt.mp4"), frames()))
        answers: dict[str, Counter[str | None]] = {}
        for result in play(recognizer.watch(clip), [clip], recognizer, show=show, save=out):
            if isinstance(result, Result) and (shown := in_view[result.frame]):
                answers.setdefault(shown, Counter())[result.predictions[0].label] += 1
    for name, labels in answers.items():
        yield Verdict(name, name in TAUGHT, *labels.most_common(1)[0], labels.total())


def _record(path: Path, frames: Iterable[np.ndarray]) -> Path:
    with Recorder(path) as recorder:
        for index, frame in enumerate(frames):
            recorder.write(frame, index / belt.FPS)
    return path
