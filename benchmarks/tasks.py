"""The nine accuracy tasks. Each is a folder with `enroll/CLASS/` (five photos) and `query/CLASS/`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgefsl import Recognizer
from edgefsl_runtime.sources.folders import list_class_folders, list_photos

TASKS = ("grocery", "office", "robot", "things", "turntable", "cards", "fridge", "parts", "snacks")


@dataclass(frozen=True)
class Task:
    name: str
    support: dict[str, list[Path]]
    queries: list[Path]
    truth: np.ndarray
    """Each query's class, as an index into `support`."""

    @classmethod
    def load(cls, data: Path, name: str) -> "Task":
        support = {folder.name: list_photos(folder) for folder in list_class_folders(data / name / "enroll")}
        queries = [list_photos(data / name / "query" / label) for label in support]
        truth = np.repeat(np.arange(len(support)), [len(photos) for photos in queries])
        return cls(name, support, [photo for photos in queries for photo in photos], truth)

    def top1(self, shots: int, **options: Any) -> float:
        """Percent of queries whose best candidate is right, through the public interface."""
        with Recognizer(**options) as recognizer:
            recognizer.enroll_many({label: photos[:shots] for label, photos in self.support.items()})
            best = [prediction.candidates[0].label for prediction in recognizer.predict_batch(self.queries)]
        return 100 * float(np.mean(np.array(list(self.support))[self.truth] == best))


def mean_top1(data: Path, shots: int = 5, **options: Any) -> float:
    return float(np.mean([Task.load(data, name).top1(shots, **options) for name in TASKS]))
