"""What every source yields."""

from dataclasses import dataclass, field
from time import monotonic
from typing import Literal

import numpy as np

from edgefsl_runtime.errors import SourceError

SILENCE = 3.0
"""Seconds without a frame after which a live source is offline."""
USUAL_PERIOD = 1 / 30
"""Seconds for which a frame stands if it has no true time."""


@dataclass(frozen=True)
class Frame:
    """One upright picture from a source."""

    image: np.ndarray
    """uint8 (H, W, 3) BGR."""
    source: str
    """A photo's own path, or the source's name without its password."""
    index: int
    """Counted from 0. A live source also counts the frames that are dropped later."""
    time: float
    """Seconds since the source's first frame."""
    live: bool = False
    """Whether a newer frame may take this one's place."""
    full_size_wh: tuple[int, int] | None = None
    """The photo's real size, when a large JPEG was decoded at a reduced one."""
    captured: float = field(default_factory=monotonic)

    @property
    def size_wh(self) -> tuple[int, int]:
        """The size that boxes refer to."""
        return self.full_size_wh or (self.image.shape[1], self.image.shape[0])


@dataclass(frozen=True)
class Notice:
    """Something that happened to a source in place of a frame."""

    source: str
    kind: Literal["offline", "online", "skipped"]
    message: str


class Unreachable(SourceError):
    """A camera or stream failed in a way that waiting may cure."""
