"""The gallery's SQLite file: its schema, and transactions that are whole and on disk or not there at all."""

import os
import secrets
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.errors import GalleryError

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"eFSL", "big")
LOCK_TIMEOUT_MS = 120_000
_COARSEST_FILE_TIME = 2.5  # seconds; FAT's is 2

SCHEMA = (
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value NOT NULL)",
    "CREATE TABLE pictures (digest TEXT PRIMARY KEY, jpeg BLOB NOT NULL)",
    "CREATE TABLE embeddings (digest TEXT PRIMARY KEY, vectors BLOB NOT NULL)",
    "CREATE TABLE changes (id INTEGER PRIMARY KEY AUTOINCREMENT, description TEXT NOT NULL, time REAL NOT NULL,"
    " received INTEGER NOT NULL)",
    # A view belongs to a name from the change that added it until the one that removed it. Undo needs no more.
    "CREATE TABLE members (name TEXT NOT NULL, negative INTEGER NOT NULL, digest TEXT NOT NULL,"
    " added INTEGER NOT NULL, removed INTEGER)",
    "CREATE INDEX members_by_name ON members (name, negative, digest, removed)",
    "CREATE INDEX members_by_digest ON members (digest)",
    "CREATE INDEX members_by_added ON members (added)",
    "CREATE INDEX members_by_removed ON members (removed) WHERE removed IS NOT NULL",
    # Derived from the tables above, so that opening a large gallery does not read every view.
    "CREATE TABLE summaries (name TEXT NOT NULL, negative INTEGER NOT NULL, key TEXT NOT NULL,"
    " shots INTEGER NOT NULL, vectors BLOB NOT NULL, PRIMARY KEY (name, negative))",
    "CREATE INDEX summaries_by_key ON summaries (key, name, negative, shots)",
    # For sharing: how often each member has come or gone. Its key is a hash, so a purge leaves nothing readable here.
    "CREATE TABLE versions (key TEXT PRIMARY KEY, version INTEGER NOT NULL)",
)


class Database:
    """One connection that any thread may use. The file is made at the first write; with no path, nothing is."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._file: tuple[int, int] | None = None
        self._settled: tuple[tuple[int, ...] | None, str] = (None, "")

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            self._connection = None

    def revision(self) -> str | None:
        """A token that every write replaces. None, without waiting, while a write is under way."""
        status = self._status()
        settled, its_token = self._settled
        if self.path is None or (status is not None and status == settled):
            return its_token
        token = self._query_revision()
        # A file's time is coarse, so it proves that nothing has been written only once it lies well in the past.
        if token is not None and status is not None and time.time() - status[0] / 1e9 > _COARSEST_FILE_TIME:
            self._settled = (status, token)
        return token

    def _status(self) -> tuple[int, ...] | None:
        try:
            status = None if self.path is None else self.path.stat()
        except OSError:
            return None
        return status and (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)

    def _query_revision(self) -> str | None:
        if not self._lock.acquire(blocking=False):
            return None
        try:
            with self._explaining():
                connection = self._connect()
                connection.execute("PRAGMA busy_timeout = 0")
                try:
                    return read_revision(connection)
                except sqlite3.OperationalError as error:
                    if "locked" not in str(error):
                        raise
                    return None
                finally:
                    connection.execute(f"PRAGMA busy_timeout = {LOCK_TIMEOUT_MS}")
        finally:
            self._lock.release()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A transaction that sees one state of the gallery. It may be nested in another."""
        with self._lock, self._explaining():
            if self._connection is not None and self._connection.in_transaction:
                yield self._connection
            else:
                with _transaction(self._connect(), "BEGIN") as connection:
                    yield connection

    @contextmanager
    def writing(self, *, create: bool = False, revise: bool = True) -> Iterator[sqlite3.Connection]:
        """A transaction that is on disk when the block ends. Only with `create` is a missing file made.

        Without `revise` the revision stays, which suits a write that changes no answer.
        """
        with self._lock, self._explaining():
            if create and self.path is not None and not self.path.exists():
                _create(self.path)
            with _transaction(self._connect(), "BEGIN IMMEDIATE") as connection:
                before = connection.total_changes
                yield connection
                if revise and connection.total_changes != before:
                    connection.execute("REPLACE INTO meta VALUES ('revision', ?)", [secrets.token_hex(8)])
            self._settled = (
                None,
                read_revision(connection) if self.path is None else "",
            )  # no one else writes to memory

    def _connect(self) -> sqlite3.Connection:
        status = self.path.stat() if self.path is not None and self.path.exists() else None
        file = status and (status.st_dev, status.st_ino)
        if status is not None and status.st_size == 0:  # SQLite would take it for a new database
            raise GalleryError(f"{self.path} is an empty file. Restore it from a copy, or delete it to start afresh.")
        if self._connection is None or file != self._file:  # the file has appeared, gone or been replaced
            self.close()
            self._connection = _open(self.path) if self.path is not None and file else _initialise(_new(":memory:"))
            self._file = file
        return self._connection

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        name = self.path or "The gallery"
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            reason = getattr(error, "strerror", None) or error
            raise GalleryError(
                f"Cannot use the gallery {self.path or 'in memory'}: {reason}. Nothing changed."
            ) from None
        except (sqlite3.DatabaseError, Damage, UnicodeDecodeError) as error:
            raise GalleryError(
                f"{name} is damaged or not an edgefsl gallery ({error}). It was left as it is; restore it from a copy, "
                "and delete any -journal file beside it."
            ) from None


class Damage(Exception):
    """Stored data that edgefsl cannot have written."""


def read_revision(connection: sqlite3.Connection) -> str:
    rows = connection.execute("SELECT value FROM meta WHERE key = 'revision'").fetchall()
    return str(rows[0][0]) if rows else ""


def pack(vectors: np.ndarray) -> bytes:
    """Little-endian float32 and a checksum. SQLite does not notice damage inside a value."""
    data = np.ascontiguousarray(vectors, "<f4").tobytes()
    return data + zlib.crc32(data).to_bytes(4, "little")


def unpack(blob: object, rows: int, dimension: int) -> np.ndarray:
    """The read-only (rows, dimension) array that was packed."""
    if not isinstance(blob, bytes) or len(blob) != 4 * rows * dimension + 4:
        raise Damage("an embedding has the wrong size")
    if zlib.crc32(memoryview(blob)[:-4]) != int.from_bytes(blob[-4:], "little"):
        raise Damage("an embedding fails its checksum")
    vectors = np.frombuffer(blob, "<f4", rows * dimension).reshape(rows, dimension)
    if not np.abs(vectors).max() <= 1.01:  # also false for NaN
        raise Damage("an embedding is out of range")
    return vectors


@contextmanager
def _transaction(connection: sqlite3.Connection, begin: str) -> Iterator[sqlite3.Connection]:
    connection.execute(begin)
    try:
        yield connection
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


def _new(location: str) -> sqlite3.Connection:
    return sqlite3.connect(location, LOCK_TIMEOUT_MS / 1000, isolation_level=None, check_same_thread=False, uri=True)


def _open(path: Path) -> sqlite3.Connection:
    if not path.is_file():
        raise GalleryError(f"{path} is not a file. A gallery is one file, such as shop.db.")
    connection = _new(f"{path.as_uri()}?mode=rw")
    try:
        connection.execute("PRAGMA trusted_schema = OFF")
        if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise Damage("it belongs to another program")
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise GalleryError(f"{path} has format {version}, and this edgefsl reads format {FORMAT}. Upgrade edgefsl.")
        # Comparing the whole schema also keeps out triggers and views that a stranger's file could bring.
        stored = connection.execute(
            "SELECT sql FROM sqlite_master WHERE sql NOT LIKE 'CREATE TABLE sqlite!_%' ESCAPE '!'"
        )
        if {sql for (sql,) in stored} != set(SCHEMA):
            raise Damage("its tables are not a gallery's")
        with _transaction(connection, "BEGIN"):  # SQLite would read the missing end of the last page as zeros
            pages, page_size = (connection.execute(f"PRAGMA page_{what}").fetchone()[0] for what in ("count", "size"))
            if path.stat().st_size < pages * page_size:
                raise Damage("it is cut short")
        # The rollback journal, unlike WAL, leaves one file that can be copied. EXTRA also syncs the journal's removal.
        connection.execute("PRAGMA synchronous = EXTRA")
        connection.execute("PRAGMA fullfsync = ON")
        connection.execute("PRAGMA secure_delete = ON")
    except BaseException:
        connection.close()
        raise
    return connection


def _initialise(connection: sqlite3.Connection) -> sqlite3.Connection:
    with _transaction(connection, "BEGIN"):
        for statement in (f"PRAGMA application_id = {APPLICATION_ID}", f"PRAGMA user_version = {FORMAT}", *SCHEMA):
            connection.execute(statement)
    return connection


def discard_journal(path: Path) -> None:
    """Before another gallery takes `path`. SQLite would replay a killed writer's journal into whatever is there."""
    real = path.resolve()
    real.with_name(f"{real.name}-journal").unlink(missing_ok=True)


def _create(path: Path) -> None:
    """Put a whole empty gallery at `path`, private to its owner, unless another process gets there first."""
    discard_journal(path)
    with replacing(path, keep_existing=True) as new:
        os.close(os.open(new, os.O_CREAT | os.O_WRONLY, 0o600))
        with closing(_new(new.as_uri())) as connection:
            connection.execute("PRAGMA synchronous = OFF")  # `replacing` syncs it
            _initialise(connection)
