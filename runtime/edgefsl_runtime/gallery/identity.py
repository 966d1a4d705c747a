"""Which model a gallery's embeddings belong to."""

import json
import sqlite3
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgefsl_runtime.gallery.embeddings import pack, unpack
from edgefsl_runtime.gallery.schema import Damage
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.reference import REFERENCE_COUNT, agreement


@dataclass(frozen=True, eq=False)
class ModelIdentity:
    """A model is known by what it computes, so a moved folder or an FP16 build of it is the same model."""

    name: str
    asked_as: str
    """What the user called it, such as `default`, whose meaning may change."""
    location: str
    """A preset's full name, or a folder's absolute path."""
    size: int
    reference: np.ndarray

    @classmethod
    def of(cls, model: Model, *, asked_as: str, location: str) -> "ModelIdentity":
        return cls(model.manifest.name, asked_as, location, model.manifest.size, model.reference)

    @property
    def dimension(self) -> int:
        return self.reference.shape[1]

    @property
    def is_in_place(self) -> bool:
        path = Path(self.location)
        return not path.is_absolute() or path.is_dir()

    def matches(self, other: "ModelIdentity") -> bool:
        return self.size == other.size and agreement(self.reference, other.reference) > 0.99999

    @classmethod
    def read(cls, connection: sqlite3.Connection) -> "ModelIdentity | None":
        meta = dict(connection.execute("SELECT key, value FROM meta WHERE key IN ('model', 'reference')"))
        if not meta:
            return None
        try:
            model = json.loads(meta["model"])
            reference = unpack(meta["reference"], int(model["dimension"]), REFERENCE_COUNT)
            return cls(
                str(model["name"]), str(model["asked_as"]), str(model["location"]), int(model["size"]), reference
            )
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
            raise Damage("its model's description cannot be read") from None

    def write(self, connection: sqlite3.Connection) -> None:
        model = {key: getattr(self, key) for key in ("name", "asked_as", "location", "size", "dimension")}
        rows = [("model", json.dumps(model)), ("reference", pack(self.reference))]
        connection.executemany("REPLACE INTO meta VALUES (?, ?)", rows)


def read_dimension(connection: sqlite3.Connection) -> int:
    """The width of the stored embeddings, or 0 if there have never been any."""
    return model.dimension if (model := ModelIdentity.read(connection)) else 0
