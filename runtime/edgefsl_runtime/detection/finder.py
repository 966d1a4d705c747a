"""What every finder does, and the finders by name. It imports little, since `--help` lists the names."""

import os
import pkgutil
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from edgefsl_runtime.common.atomic import expand_home
from edgefsl_runtime.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from edgefsl_runtime.embedding.embedder import Embedder
    from edgefsl_runtime.results.boxes import Detection

FINDERS = {
    "auto": "edgefsl_runtime.detection.auto:AutoFinder",
    "plain": "edgefsl_runtime.detection.plain:PlainFinder",
    "light": "edgefsl_runtime.detection.learnt.light:LightFinder",
    "accurate": "edgefsl_runtime.detection.learnt.accurate:AccurateFinder",
}
_OWN = "edgefsl_runtime.detection.learnt.own:OwnFinder"


class Finder(ABC):
    """Locates objects without naming them. One serves all sources, from any thread, so it remembers no frame."""

    quick = False
    """Whether `find` is quick enough for every frame, and gives each object once and nothing else."""

    def __init__(self, embedder: "Embedder") -> None:
        self.embedder = embedder
        """The recogniser's. A finder with a network of its own runs that on `embedder.device`."""

    @abstractmethod
    def find(self, image: "np.ndarray") -> list["Detection"]:
        """What may be an object in a uint8 (H, W, 3) BGR picture, from left to right. The boxes lie inside it.

        They may be doubtful and may overlap: each is named, and the names then decide which stay.
        """

    def glance(self, image: "np.ndarray") -> list["Detection"] | None:
        """The objects, each once, if this picture allows that quickly enough for every frame. Otherwise None."""
        return self.find(image) if self.quick else None

    def close(self) -> None:  # noqa: B027  (a finder need hold nothing)
        """Free the device's memory and threads."""


def resolve_finder(finder: str | os.PathLike[str]) -> str:
    """A key of `FINDERS`, or the absolute path of a detector's ONNX file or of a copy of the accurate finder."""
    if isinstance(finder, str) and finder in FINDERS:
        return finder
    if isinstance(finder, str | os.PathLike) and os.fspath(finder):
        path = expand_home(finder)
        if os.path.isdir(path) or (path.suffix.lower() == ".onnx" and os.path.isfile(path)):  # noqa: PTH112, PTH113
            return str(path.resolve())
    raise InputError(f"There is no finder {str(finder)!r}. Use one of: {', '.join(FINDERS)}, or an .onnx file.")


def open_finder(finder: str, embedder: "Embedder") -> Finder:
    """`finder` is as `resolve_finder` gives it."""
    if finder in FINDERS:
        return pkgutil.resolve_name(FINDERS[finder])(embedder)
    return pkgutil.resolve_name(FINDERS["accurate"] if Path(finder).is_dir() else _OWN)(embedder, Path(finder))
