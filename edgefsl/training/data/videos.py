"""Videos as training pictures."""

import logging
from contextlib import closing
from pathlib import Path

import numpy as np

from edgefsl_runtime.errors import SourceError
from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.sources.folders import VIDEO_SUFFIXES
from edgefsl_runtime.sources.reader import frames_only, read
from edgefsl_runtime.sources.source import parse_source

log = logging.getLogger(__name__)

MOST_FRAMES = 32
_DARK = 12  # grey levels: a lens cap, or a camera that has not woken up


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def sample_frames(video: Path, size: int) -> list[np.ndarray]:
    """At most `MOST_FRAMES` evenly spaced frames, as uint8 (size, size, 3) BGR. Black ones are left out."""
    frames: list[np.ndarray] = []
    stride = 1  # doubles as the video goes on, since a file does not always say how long it is
    with closing(read(parse_source(video))) as items:
        for number, item in enumerate(frames_only(items, log.warning)):
            if number % stride == 0 and np.percentile(frame := resize(item.image, size), 99.9) > _DARK:
                frames.append(frame)
                if len(frames) > MOST_FRAMES:
                    frames, stride = frames[::2], 2 * stride
    if not frames:
        raise SourceError(f"Cannot use {video}: every frame is black.")
    return frames
