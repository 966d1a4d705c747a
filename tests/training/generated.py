"""Generated class folders that a small network can learn in seconds, but cannot tell apart untrained."""

from pathlib import Path

import cv2
import numpy as np

from edgefsl.training.recipe import Recipe

SIZE = 16
BASE = [f"class{index:02}" for index in range(14)]
VALIDATION = [f"class{index:02}" for index in range(14, 19)]
TEST = [f"class{index:02}" for index in range(19, 24)]


def write_classes(folder: Path, names: list[str], *, photos: int, seed: int = 0) -> Path:
    """A class is a pattern in the green channel. Louder patterns in red and blue change from photo to photo."""
    noise = np.random.default_rng(seed)
    for name in names:
        pattern = np.random.default_rng(list(name.encode())).integers(0, 2, (4, 4))
        (folder / name).mkdir(parents=True, exist_ok=True)
        for index in range(photos):
            cells = noise.integers(0, 256, (4, 4, 3))
            cells[..., 1] = 88 + 80 * pattern
            image = cv2.resize(cells.astype(np.uint8), (SIZE, SIZE), interpolation=cv2.INTER_NEAREST)
            cv2.imwrite(str(folder / name / f"{index:03}.png"), image)
    return folder


def small(**options) -> Recipe:
    return Recipe(**{"backbone": "conv4", "size": SIZE, "augment": "none", "epochs": 2} | options)
