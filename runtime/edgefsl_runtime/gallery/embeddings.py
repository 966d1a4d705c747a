"""Stored pictures, their embeddings, and the summaries derived from those. All of it runs inside a transaction."""

import sqlite3
import zlib
from collections.abc import Iterable

import numpy as np

from edgefsl_runtime.classifier.support_set import summarise
from edgefsl_runtime.classifier.view import RECIPE, ROWS_PER_VIEW, digest_of
from edgefsl_runtime.errors import GalleryError
from edgefsl_runtime.gallery.schema import Damage
from edgefsl_runtime.imaging.outline import outline_of

KINDS = ("view", "negative")
"""The kinds of fact whose key is a picture's digest, by whether they are negatives."""
_PICTURES_READ = 5  # of an object, to tell whether it is outlined


def pack(vectors: np.ndarray) -> bytes:
    """Little-endian float32 and a checksum. SQLite does not notice damage inside a value."""
    data = np.ascontiguousarray(vectors, "<f4").tobytes()
    return data + zlib.crc32(data).to_bytes(4, "little")


def unpack(blob: object, dimension: int, rows: int | None = None) -> np.ndarray:
    """The read-only (rows, dimension) array that was packed. Left out, `rows` is however many there are."""
    if not isinstance(blob, bytes) or dimension < 1:
        raise Damage("an embedding is missing")
    rows = rows or max(1, (len(blob) - 4) // (4 * dimension))
    if len(blob) != 4 * rows * dimension + 4:
        raise Damage("an embedding has the wrong size")
    if zlib.crc32(memoryview(blob)[:-4]) != int.from_bytes(blob[-4:], "little"):
        raise Damage("an embedding fails its checksum")
    vectors = np.frombuffer(blob, "<f4", rows * dimension).reshape(rows, dimension)
    if not np.abs(vectors).max() <= 1.01:  # also false for NaN
        raise Damage("an embedding is out of range")
    return vectors


def store_view(connection: sqlite3.Connection, digest: str, jpeg: bytes, vectors: bytes, recipe: int) -> None:
    """Keep a picture and its packed embeddings, unless they are there already."""
    for table, value in (("pictures", jpeg), ("embeddings", vectors), ("recipes", recipe)):
        connection.execute(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", [digest, value])


def read_vectors(connection: sqlite3.Connection, digest: str, dimension: int) -> tuple[np.ndarray, int]:
    """A view's float32 (rows, dimension) embeddings, and their recipe."""
    query = "SELECT vectors, recipe FROM embeddings JOIN recipes USING (digest) WHERE digest = ?"
    blob, recipe = connection.execute(query, [digest]).fetchone() or (None, RECIPE)
    require_recipe(recipe)
    return unpack(blob, dimension, ROWS_PER_VIEW if recipe == RECIPE else None), recipe


def require_recipe(recipe: object) -> None:
    if not isinstance(recipe, int):
        raise Damage("a view's recipe cannot be read")
    if recipe > RECIPE:
        raise GalleryError(f"The gallery's views have recipe {recipe}, and this edgefsl {RECIPE}. Upgrade edgefsl.")


def list_digests(connection: sqlite3.Connection, name: str, negative: bool) -> list[str]:
    query = "SELECT key FROM facts WHERE object IN (SELECT id FROM objects WHERE name = ?) AND kind = ? ORDER BY key"
    return [str(digest) for (digest,) in connection.execute(query, [name, KINDS[negative]])]


def summary_key(digests: Iterable[str]) -> str:
    return digest_of("".join(digests).encode())


def refresh_summaries(connection: sqlite3.Connection, names: Iterable[str], dimension: int) -> None:
    """Views of an older recipe cannot be summarised, so their summary has no vectors until they are embedded again."""
    outdated = connection.execute("SELECT 1 FROM recipes WHERE recipe < ? LIMIT 1", [RECIPE]).fetchall()
    for name in names:
        for table in ("summaries", "outlined"):
            connection.execute(f"DELETE FROM {table} WHERE name = ?", [name])
        for negative in (False, True):
            if digests := list_digests(connection, name, negative):
                stored = (read_vectors(connection, digest, dimension)[0] for digest in digests)
                row = [name, negative, summary_key(digests), len(digests), b"" if outdated else pack(summarise(stored))]
                connection.execute("INSERT INTO summaries VALUES (?, ?, ?, ?, ?)", row)
                if not negative and _are_outlined(connection, digests[:_PICTURES_READ]):
                    connection.execute("INSERT INTO outlined VALUES (?)", [name])


def _are_outlined(connection: sqlite3.Connection, digests: list[str]) -> bool:
    query = f"SELECT CAST(jpeg AS BLOB) FROM pictures WHERE digest IN ({', '.join('?' * len(digests))})"
    return 2 * sum(outline_of(jpeg) is not None for (jpeg,) in connection.execute(query, digests)) >= len(digests)
