"""What a cascade's large network has made of stored pictures. It can always be made again, so it is only a cache.

Each row lies in `embeddings` beside its view's own, under a key that starts with the view's digest, and goes with it.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np

from edgefsl_runtime.classifier.view import RECIPE, digest_of
from edgefsl_runtime.errors import GalleryError
from edgefsl_runtime.gallery.database import Database
from edgefsl_runtime.gallery.embeddings import pack, unpack
from edgefsl_runtime.gallery.schema import Damage
from edgefsl_runtime.model.folder import Model

RowKey = tuple[str, int]
"""A view's digest, and the number of one of its rows."""


class LargeRowStore:
    """The rows of one `large` network in one gallery."""

    def __init__(self, database: Database, large: Model) -> None:
        self._database, self._dimension = database, large.manifest.dimension
        self._mark = f"{digest_of(large.reference.tobytes())[:12]}/{RECIPE}"

    def read(self, keys: Iterable[RowKey]) -> dict[RowKey, np.ndarray]:
        """The float32 (L,) rows that are there, and sound."""
        found = {}
        for key in keys:
            for (blob,) in self._database.select("SELECT vectors FROM embeddings WHERE digest = ?", self._name(key)):
                with suppress(Damage):
                    found[key] = unpack(blob, self._dimension, 1)[0]
        return found

    def write(self, rows: Mapping[RowKey, np.ndarray]) -> None:
        """Keep those whose pictures have not been erased in the meantime, unless the gallery cannot be written."""
        with suppress(GalleryError), self._database.writing(revise=False) as connection:
            connection.executemany(
                "REPLACE INTO embeddings SELECT ?, ? FROM pictures WHERE digest = ?",
                [(self._name(key), pack(row), key[0]) for key, row in rows.items()],
            )

    def _name(self, key: RowKey) -> str:
        return f"{key[0]}/{self._mark}/{key[1]}"
