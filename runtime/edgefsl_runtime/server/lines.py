"""Counting lines that outlast the server. They belong to cameras, so they are not in the gallery, which travels."""

import logging
import threading
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.pipeline.counting import Line, ObjectCounter

log = logging.getLogger(__name__)


class _Drawn(BaseModel):
    line: Line | None
    instead_of: Line | None
    """The line that the server was started with. A start with another one means that one."""


_FILE = TypeAdapter(dict[str, _Drawn])


class DrawnLines:
    """Sets the lines of `counter`, and keeps them in `path`, if there is one, by the names of the `sources`."""

    def __init__(self, counter: ObjectCounter, sources: Sequence[str], path: Path | None) -> None:
        self._counter, self._sources, self._path = counter, sources, path
        self._given = [counter.line(lane) for lane in range(len(sources))]
        self._lock = threading.Lock()

    def restore(self) -> None:
        kept = self._read()
        for lane, source in enumerate(self._sources):
            if (drawn := kept.get(source)) and drawn.instead_of == self._given[lane]:
                self._counter.set_line(drawn.line, lane)
                log.info("%s has the counting line that was last drawn, which %s keeps.", source, self._path)

    def draw(self, lane: int, line: Line | None) -> None:
        """It is on disk when this returns, and if it cannot be written, nothing changes."""
        with self._lock:
            if self._path:
                kept = self._read() | {self._sources[lane]: _Drawn(line=line, instead_of=self._given[lane])}
                with replacing(self._path) as new:
                    new.write_bytes(_FILE.dump_json(kept))
            self._counter.set_line(line, lane)

    def _read(self) -> dict[str, _Drawn]:
        try:
            kept = _FILE.validate_json(self._path.read_bytes()) if self._path and self._path.exists() else {}
            for line in filter(None, (each.line for each in kept.values())):
                Line.of(line)
        except (OSError, ValueError):
            log.warning("Cannot read the counting lines in %s. Draw them again.", self._path)
            return {}
        return kept
