"""Changes to which views belong to which name, each of which can be undone. All of it runs inside a transaction."""

import itertools
import sqlite3
import time
from collections.abc import Iterable

import numpy as np

from edgefsl_runtime.classifier.support_set import summarise
from edgefsl_runtime.classifier.view import ROWS_PER_VIEW, digest_of
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.database import Damage, pack, unpack
from edgefsl_runtime.gallery.identity import ModelIdentity
from edgefsl_runtime.results.names import is_name

UNDO_DEPTH = 100


class Change:
    """One step of the history. It is recorded only if it alters something."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._touched: set[str] = set()
        (last,) = connection.execute("SELECT seq FROM sqlite_sequence WHERE name = 'changes'").fetchone() or (0,)
        if not (isinstance(last, int) and 0 <= last < 2**62):
            raise Damage("its changes cannot be counted")
        self._id = last + 1

    def add(self, name: str, negative: bool, digest: str) -> bool:
        """Give a stored view to `name`. False if it has it already."""
        added = self._connection.execute(
            "INSERT INTO members SELECT :name, :negative, :digest, :id, NULL WHERE NOT EXISTS (SELECT 1 FROM members"
            " WHERE name = :name AND negative = :negative AND digest = :digest AND removed IS NULL)",
            {"name": name, "negative": negative, "digest": digest, "id": self._id},
        ).rowcount
        if added:
            self._touched.add(name)
        return bool(added)

    def store(self, digest: str, jpeg: bytes, vectors: bytes) -> None:
        """Keep a view's picture and packed embeddings, for `add` to give to a name."""
        self._connection.execute("INSERT OR IGNORE INTO pictures VALUES (?, ?)", [digest, jpeg])
        self._connection.execute("INSERT OR IGNORE INTO embeddings VALUES (?, ?)", [digest, vectors])

    def remove(self, name: str, digest: str | None = None, *, negative: bool | None = None) -> list[tuple[bool, str]]:
        """Take one view, or all, from `name`. Returns whether each was a negative, and its digest."""
        match = "name = :name AND removed IS NULL AND digest = coalesce(:digest, digest)"
        match += " AND negative = coalesce(:negative, negative)"
        values = {"name": name, "digest": digest, "negative": negative, "id": self._id}
        removed = self._connection.execute(f"SELECT negative, digest FROM members WHERE {match}", values).fetchall()
        if removed:
            self._connection.execute(f"UPDATE members SET removed = :id WHERE {match}", values)
            self._touched.add(name)
        return removed

    def record(self, description: str, *, even_if_empty: bool = False, received: bool = False) -> None:
        """Changes `received` from other devices do not count to `UNDO_DEPTH`, so they never push a step out."""
        if not self._touched and not even_if_empty:
            return
        connection = self._connection
        connection.execute("INSERT INTO changes VALUES (?, ?, ?, ?)", [self._id, description, time.time(), received])
        refresh_summaries(connection, self._touched)
        expired = connection.execute(
            "SELECT id FROM changes WHERE NOT received ORDER BY id DESC LIMIT 1 OFFSET ?", [UNDO_DEPTH]
        ).fetchone()
        if expired:
            connection.execute("DELETE FROM changes WHERE id <= ?", expired)
            _erase(connection, "removed <= ?", expired)


def undo(connection: sqlite3.Connection) -> str:
    """Take the last change back, and return its description."""
    last = connection.execute("SELECT id, description FROM changes ORDER BY id DESC LIMIT 1").fetchone()
    if last is None:
        raise InputError("There is nothing to undo.")
    touched = connection.execute("SELECT name FROM members WHERE added = :id OR removed = :id", {"id": last[0]})
    names = {name for (name,) in touched}
    connection.execute("UPDATE members SET removed = NULL WHERE removed = ?", last[:1])
    _erase(connection, "added = ?", last[:1])
    connection.execute("DELETE FROM changes WHERE id = ?", last[:1])
    refresh_summaries(connection, names)
    return str(last[1])


def describe_undo(undone: str | None) -> str:
    if undone:
        return f"Undid: {undone}."
    return "The last step was a purge or a reembed, which undo leaves alone. Undo again to go further back."


def purge(connection: sqlite3.Connection, name: str) -> bool:
    """Erase every trace of `name`, under its earlier names too. False if there is none."""
    # Back through the history, `names` holds what the object was called at each point. A name that was renamed away
    # belonged, before that, to another object, whose history stays.
    renames = connection.execute(
        "SELECT DISTINCT old.removed, old.name, new.name FROM members old JOIN members new"
        " ON new.digest = old.digest AND new.added = old.removed WHERE old.removed IS NOT NULL ORDER BY 1 DESC"
    ).fetchall()
    names, until, digests = {name}, float("inf"), []
    for change, moves in itertools.groupby([*renames, (0, "", "")], key=lambda rename: rename[0]):
        for each in names:
            digests += _erase(connection, "name = ? AND added >= ? AND added < ?", (each, change, until))
        pairs = [(old, new) for _, old, new in moves]
        names, until = names - {old for old, _ in pairs} | {old for old, new in pairs if new in names}, change
    if not digests:
        return False
    for digest in set(digests):  # the same picture may linger under a name that was forgotten or merged
        in_use = "SELECT 1 FROM members WHERE digest = :digest AND removed IS NULL"
        _erase(connection, f"digest = :digest AND NOT EXISTS ({in_use})", {"digest": digest})
    connection.execute(
        "DELETE FROM changes WHERE NOT EXISTS (SELECT 1 FROM members WHERE added = changes.id)"
        " AND NOT EXISTS (SELECT 1 FROM members WHERE removed = changes.id)"
    )
    refresh_summaries(connection, [name])
    mark_final(connection)
    return True


def mark_final(connection: sqlite3.Connection) -> None:
    """Add an empty step, so that an undo meant for what cannot be undone does not take back an earlier change."""
    Change(connection).record("", even_if_empty=True)


def refresh_summaries(connection: sqlite3.Connection, names: Iterable[str]) -> None:
    identity = ModelIdentity.read(connection)
    dimension = identity.dimension if identity else 0
    for name in names:
        connection.execute("DELETE FROM summaries WHERE name = ?", [name])
        for negative in (False, True):
            if digests := live_digests(connection, name, negative):
                vectors = summarise(read_vectors(connection, digest, dimension) for digest in digests)
                row = [name, negative, digest_of("".join(digests).encode()), len(digests), pack(vectors)]
                connection.execute("INSERT INTO summaries VALUES (?, ?, ?, ?, ?)", row)


def list_summaries(connection: sqlite3.Connection) -> list[tuple[str, str, int, int]]:
    """The key, name, whether it is of negatives, and number of views of each summary, sorted."""
    rows = connection.execute("SELECT key, name, negative, shots FROM summaries ORDER BY key, name").fetchall()
    for key, name, negative, shots in rows:
        if not (isinstance(key, str) and is_name(name) and negative in (0, 1) and isinstance(shots, int) and shots > 0):
            raise Damage("an object's summary cannot be read")
    return rows


def live_members(connection: sqlite3.Connection) -> list[tuple[str, bool, str]]:
    """The name of each view in use, whether it is a negative, and its digest, sorted."""
    rows = connection.execute("SELECT name, negative, digest FROM members WHERE removed IS NULL ORDER BY 1, 2, 3")
    return [(str(name), bool(negative), str(digest)) for name, negative, digest in rows]


def live_digests(connection: sqlite3.Connection, name: str, negative: bool) -> list[str]:
    query = "SELECT digest FROM members WHERE name = ? AND negative = ? AND removed IS NULL ORDER BY digest"
    return [str(digest) for (digest,) in connection.execute(query, [name, negative])]


def read_vectors(connection: sqlite3.Connection, digest: str, dimension: int) -> np.ndarray:
    row = connection.execute("SELECT vectors FROM embeddings WHERE digest = ?", [digest]).fetchone()
    return unpack(row and row[0], ROWS_PER_VIEW, dimension)


def _erase(connection: sqlite3.Connection, condition: str, values: tuple | dict) -> list[str]:
    """Delete the members that meet `condition`, and the pictures that only they used. Returns their digests."""
    doomed = connection.execute(f"SELECT rowid, digest FROM members WHERE {condition}", values).fetchall()
    connection.executemany("DELETE FROM members WHERE rowid = ?", [row[:1] for row in doomed])
    for table in ("pictures", "embeddings"):
        connection.executemany(
            f"DELETE FROM {table} WHERE digest = :digest AND NOT EXISTS (SELECT 1 FROM members WHERE digest = :digest)",
            [{"digest": digest} for _, digest in doomed],
        )
    return [digest for _, digest in doomed]
