"""The gallery's SQLite file, and transactions that are whole and on disk or not there at all."""

import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.errors import GalleryError
from edgefsl_runtime.gallery import schema
from edgefsl_runtime.gallery.schema import Damage

LOCK_TIMEOUT = 120  # seconds
COPY_TIMEOUT = 30  # seconds that a half-copied file may stand still before it counts as damaged
_COARSEST_FILE_TIME = 2.5  # seconds; FAT's is 2


class _Status(NamedTuple):
    changed_ns: int
    modified_ns: int
    size: int
    inode: int


class OverwrittenError(GalleryError):
    """Another file was copied over the gallery in the middle of a read, which can be tried again."""


class Database:
    """One connection that any thread may use. The file is made at the first write; with no path, nothing is."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._opened: _Status | None = None
        self._format = schema.FORMAT
        self._settled: tuple[_Status | None, str] = (None, "")

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            self._connection = None

    def revision(self) -> str | None:
        """A token that every write replaces. None, without waiting, while a write or a copy is under way."""
        status = self._status()
        settled, its_token = self._settled
        if self.path is None or (status is not None and status == settled):
            return its_token
        token = self._query_revision()
        # A file's time is coarse, so it proves that nothing has been written only once it lies well in the past.
        if token is not None and status is not None and time.time() - status.modified_ns / 1e9 > _COARSEST_FILE_TIME:
            self._settled = (status, token)
        return token

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A transaction that sees one state of the gallery. It may be nested in another."""
        with self._lock, self._explaining():
            if self._connection is not None and self._connection.in_transaction:
                yield self._connection
                return
            with self._begin("BEGIN") as connection:
                try:
                    yield connection
                except (sqlite3.DatabaseError, Damage, GalleryError):
                    if self._status() == self._opened:
                        raise
                    raise OverwrittenError(f"{self.path} was replaced while it was read. Try again.") from None

    def select(self, query: str, *values: object) -> list[Any]:
        with self.reading() as connection:
            return connection.execute(query, values).fetchall()

    @contextmanager
    def writing(self, *, create: bool = False, revise: bool = True) -> Iterator[sqlite3.Connection]:
        """A transaction that is on disk when the block ends, with any migration. Only `create` makes a missing file.

        Without `revise` the revision stays, which suits a write that changes no answer.
        """
        with self._lock, self._explaining():
            if create and self.path is not None and not self.path.exists():
                _create(self.path)
            with self._begin("BEGIN IMMEDIATE") as connection:
                schema.migrate(connection)
                before = connection.total_changes
                yield connection
                if revise and connection.total_changes != before:
                    connection.execute("REPLACE INTO meta VALUES ('revision', ?)", [secrets.token_hex(8)])
            if (status := self._status()) and self._opened and status.inode == self._opened.inode:
                self._opened = status  # its own write is no reason to open the file again
            self._format = schema.FORMAT
            self._settled = (None, "" if self.path else read_revision(connection))  # no one else writes to memory

    @contextmanager
    def writable(self) -> Iterator[None]:
        """Writes in this block to a read-only file go to a private copy, which is read until the file changes."""
        if self.path is None or all(os.access(each, os.W_OK) for each in (self.path, self.path.resolve().parent)):
            yield
            return
        with self._lock:
            with self.reading() as original:
                original.backup(copy := _connect(""))
            original.close()
            self._connection, self._format = copy, schema.check(copy, str(self.path))
            try:
                yield
            finally:
                self._connection.execute("PRAGMA query_only = ON")

    def _status(self) -> _Status | None:
        try:
            status = None if self.path is None else self.path.stat()
        except OSError:
            return None
        return status and _Status(status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino)

    def _may_be_half_copied(self) -> bool:
        """Whether a file that was sound has been written to of late."""
        status = self._opened and self._status()
        return status is not None and abs(time.time() - max(status.changed_ns, status.modified_ns) / 1e9) < COPY_TIMEOUT

    def _query_revision(self) -> str | None:
        if not self._lock.acquire(blocking=False):
            return None
        try:
            with self._explaining():
                if self._connection is not None and self._connection.in_transaction:
                    return read_revision(self._connection)
                try:
                    with self._begin("BEGIN", timeout=0) as connection:
                        return read_revision(connection)
                except (sqlite3.DatabaseError, Damage) as error:
                    if "locked" in str(error) or self._may_be_half_copied():
                        return None
                    raise
        finally:
            self._lock.release()

    def _begin(self, statement: str, *, timeout: int = LOCK_TIMEOUT) -> sqlite3.Connection:
        """Start a transaction on the file as it is now. A `with` on the connection commits it or rolls it back."""
        while True:
            try:
                connection = self._current_connection(timeout)
                # SQLite trusts its cache by a counter in the file, which a copy laid over the file may share.
                connection.executescript(f"PRAGMA busy_timeout = {1000 * timeout}; PRAGMA shrink_memory; {statement}")
                if schema.read_format(connection) == self._format:
                    return connection
                self.close()  # another process has just migrated it
            except (sqlite3.DatabaseError, Damage) as error:
                if self._connection is not None:
                    self._connection.rollback()
                if not timeout or isinstance(error, sqlite3.OperationalError) or not self._may_be_half_copied():
                    raise
                time.sleep(0.05)

    def _current_connection(self, timeout: int) -> sqlite3.Connection:
        status = self._status()
        if self._connection is None or status != self._opened:
            self.close()
            if self.path is not None and self.path.exists():
                self._connection, self._format = _open(self.path, timeout)
            else:
                self._connection, self._format = _connect(":memory:"), schema.FORMAT
                schema.create(self._connection)
            self._opened = status
        return self._connection

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            reason = getattr(error, "strerror", None) or error
            raise GalleryError(
                f"Cannot use the gallery {self.path or 'in memory'}: {reason}. Nothing changed."
            ) from None
        except (sqlite3.DatabaseError, Damage, UnicodeDecodeError) as error:
            raise GalleryError(
                f"{self.path or 'The gallery'} is damaged or not an edgefsl gallery ({error}). It was left as it is; "
                "restore it from a copy, and delete any -journal file beside it."
            ) from None


def read_revision(connection: sqlite3.Connection) -> str:
    rows = connection.execute("SELECT value FROM meta WHERE key = 'revision'").fetchall()
    return str(rows[0][0]) if rows else ""


def discard_journal(path: Path) -> None:
    """Before another gallery takes `path`. SQLite would replay a killed writer's journal into whatever is there."""
    real = path.resolve()
    real.with_name(f"{real.name}-journal").unlink(missing_ok=True)


@contextmanager
def spooled(rows: Iterable[tuple], width: int) -> Iterator[Callable[[], Iterable[tuple]]]:
    """Compute `rows` into a scratch database, so that slow embedding neither locks the gallery nor fills the memory."""
    with closing(sqlite3.connect("")) as scratch:
        try:
            scratch.execute(f"CREATE TABLE spool ({', '.join(f'c{column}' for column in range(width))})")
            scratch.executemany(f"INSERT INTO spool VALUES ({', '.join('?' * width)})", rows)
        except sqlite3.OperationalError as error:
            raise GalleryError(f"Cannot write to the temporary folder: {error}. Nothing changed.") from None
        yield lambda: scratch.execute("SELECT * FROM spool")


def _connect(location: str, timeout: int = LOCK_TIMEOUT) -> sqlite3.Connection:
    return sqlite3.connect(location, timeout, isolation_level=None, check_same_thread=False, uri=True)


def _open(path: Path, timeout: int) -> tuple[sqlite3.Connection, int]:
    """A connection to a gallery that has been checked, and its format."""
    if not path.is_file():
        raise GalleryError(f"{path} is not a file. A gallery is one file, such as shop.db.")
    if path.stat().st_size == 0:  # SQLite would take it for a new database
        raise Damage("it is an empty file, which you may delete to start afresh")
    connection = _connect(f"{path.as_uri()}?mode=rw", timeout)
    try:
        connection.executescript("PRAGMA trusted_schema = OFF; BEGIN")
        number = schema.check(connection, str(path))
        pages, page_size = (connection.execute(f"PRAGMA page_{what}").fetchone()[0] for what in ("count", "size"))
        if path.stat().st_size < pages * page_size:  # SQLite would read the missing end of the last page as zeros
            raise Damage("it is cut short")
        connection.commit()
        # The rollback journal, unlike WAL, leaves one file that can be copied. EXTRA also syncs the journal's removal.
        connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
    except BaseException:
        connection.close()
        raise
    return connection, number


def _create(path: Path) -> None:
    """Put a whole empty gallery at `path`, private to its owner, unless another process gets there first."""
    discard_journal(path)
    with replacing(path, keep_existing=True) as new:
        os.close(os.open(new, os.O_CREAT | os.O_WRONLY, 0o600))
        with closing(_connect(new.as_uri())) as connection:
            connection.execute("PRAGMA synchronous = OFF")  # `replacing` syncs it
            schema.create(connection)
