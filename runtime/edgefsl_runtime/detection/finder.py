"""What every finder does, and the finders by name. It imports little, since `--help` lists the names."""

import pkgutil
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from edgefsl_runtime.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from edgefsl_runtime.embedding.embedder import Embedder
    from edgefsl_runtime.results.boxes import Detection

FINDERS = {
    "plain": "edgefsl_runtime.detection.plain:PlainFinder",
}
_AUTO = "plain"


class Finder(ABC):
    """Locates objects without naming them. One serves all sources, from any thread, so it remembers no frame."""

    def __init__(self, embedder: "Embedder") -> None:
        self.embedder = embedder
        """The recogniser's. A finder with a network of its own runs that on `embedder.device`."""

    @abstractmethod
    def find(self, image: "np.ndarray") -> list["Detection"]:
        """The objects in a uint8 (H, W, 3) BGR picture, from left to right. Their boxes lie inside it."""

    def close(self) -> None:  # noqa: B027  (a finder need hold nothing)
        """Free the device's memory and threads."""


def resolve_finder(name: str) -> str:
    """The key of `FINDERS` that a user's choice stands for."""
    if name not in ("auto", *FINDERS):
        raise InputError(f"There is no finder {name!r}. Use one of: auto, {', '.join(FINDERS)}.")
    return _AUTO if name == "auto" else name


def open_finder(name: str, embedder: "Embedder") -> Finder:
    return pkgutil.resolve_name(FINDERS[resolve_finder(name)])(embedder)
