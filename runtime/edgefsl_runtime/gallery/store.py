"""The gallery: every view's picture and embeddings, by name."""

import os
import shlex
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from edgefsl_runtime.classifier.support_set import SUMMARY_ROWS
from edgefsl_runtime.classifier.view import View, digest_of
from edgefsl_runtime.common.atomic import expand_home
from edgefsl_runtime.errors import GalleryError, InputError
from edgefsl_runtime.gallery import history
from edgefsl_runtime.gallery.database import Damage, Database, pack, read_revision, unpack
from edgefsl_runtime.gallery.identity import ModelIdentity
from edgefsl_runtime.results.names import clean_name, describe_owner, no_such_object

EMPTY_SCENE = ""
"""The name under which views of no object at all are kept, as negatives."""


@dataclass(frozen=True)
class Member:
    """Whose a view is. A negative one shows what the object is not."""

    name: str
    negative: bool = False

    def __str__(self) -> str:
        return describe_owner(self.name, negative=self.negative)


@dataclass(frozen=True)
class ObjectInfo:
    name: str
    shots: int
    negatives: int = 0


class Gallery:
    """A gallery file, or with no path one in memory. Threads and processes may share it. It needs no model."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        if path is not None and not os.fspath(path):
            raise InputError("The gallery's path cannot be empty.")
        self.path = None if path is None else expand_home(path).absolute()
        self.database = Database(self.path)

    def __enter__(self) -> "Gallery":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def model(self) -> ModelIdentity | None:
        """The model that the gallery was last filled with."""
        with self.database.reading() as connection:
            return ModelIdentity.read(connection)

    def require_model(self, model: ModelIdentity) -> None:
        """Refuse a model whose embeddings cannot be compared with those stored."""
        with self.database.reading() as connection:
            own = ModelIdentity.read(connection)
            if own and not own.matches(model) and connection.execute("SELECT 1 FROM members LIMIT 1").fetchall():
                other = "an earlier model at that place" if own.location == model.location else own.location
                raise GalleryError(
                    f"{self.path or 'The gallery'} was not made with {model.location}, but with {other}. Use another "
                    f"--gallery, or move this one with `edgefsl gallery reembed --model {shlex.quote(model.asked_as)}`."
                )

    def counts(self) -> dict[Member, int]:
        """How many views each name has, in the order of the names, negatives and the empty scene included."""
        with self.database.reading() as connection:
            rows = history.list_summaries(connection)
        return {Member(name, bool(negative)): shots for _, name, negative, shots in sorted(rows, key=itemgetter(1, 2))}

    def objects(self) -> list[ObjectInfo]:
        """The enrolled objects, by name."""
        counts = self.counts()
        names = [member.name for member in counts if not member.negative]
        return [ObjectInfo(name, counts[Member(name)], counts.get(Member(name, True), 0)) for name in names]

    def digests(self, member: Member) -> list[str]:
        """The identities of one name's views, sorted."""
        with self.database.reading() as connection:
            return history.live_digests(connection, member.name, member.negative)

    def picture(self, digest: str) -> bytes:
        """A view's JPEG."""
        with self.database.reading() as connection:
            row = connection.execute("SELECT jpeg FROM pictures WHERE digest = ?", [digest]).fetchone()
            if row is None:
                raise InputError(f"The gallery has no view {digest!r:.40}.")
            if not isinstance(row[0], bytes) or digest_of(row[0]) != digest:
                raise Damage("a picture fails its checksum")
            return row[0]

    def pictures(self, name: str) -> list[bytes]:
        """The JPEGs of an object's views."""
        with self.database.reading():
            return [self.picture(digest) for digest in self.digests(Member(clean_name(name)))]

    def vectors(self, digests: Iterable[str], dimension: int) -> np.ndarray:
        """float32 (views, ROWS_PER_VIEW, dimension)."""
        with self.database.reading() as connection:
            return np.stack([history.read_vectors(connection, digest, dimension) for digest in digests])

    def add(
        self, views: Iterable[tuple[Member, View]], model: ModelIdentity, *, verb: str = "enroll", shared: bool = True
    ) -> Counter[Member]:
        """Store all of `views` as one change, or none. Returns how many were new to each name.

        If no one else can be waiting for the gallery, `shared=False` writes the views as they come.
        """
        added: Counter[Member] = Counter()
        packed = ((member.name, member.negative, view.digest, view.jpeg, pack(view.vectors)) for member, view in views)
        with (_spooled if shared else nullcontext)(packed) as rows, self.database.writing(create=True) as connection:
            self.require_model(model)
            own = ModelIdentity.read(connection)
            if not (own and own.matches(model) and own.is_in_place):  # a copy on a stick does not become its home
                model.write(connection)
            change = history.Change(connection)
            for name, negative, digest, jpeg, vectors in rows:
                change.store(digest, jpeg, vectors)
                added[Member(name, bool(negative))] += change.add(name, negative, digest)
            names = {member.name for member in +added}
            subject = (
                str(min(+added, key=lambda member: member.negative)) if len(names) == 1 else f"{len(names)} objects"
            )
            change.record(f"{verb} {subject}")
        return added

    def forget(self, name: str, *, view: str | None = None, negatives: bool = False, purge: bool = False) -> None:
        """Remove an object, one of its views, or its `negatives`. `purge` also erases it from the undo history."""
        name = name if name == EMPTY_SCENE else clean_name(name)
        part = f"{'' if view is None else 'a view of '}{Member(name, negatives)}"
        if purge and (view is not None or negatives):
            raise InputError("Only a whole object can be purged.")
        with self.database.writing() as connection:
            change = history.Change(connection)
            if not (
                history.purge(connection, name) if purge else change.remove(name, view, negative=negatives or None)
            ):
                if name != EMPTY_SCENE and Member(name) not in self.counts():
                    raise self._missing(name)
                raise InputError(f"There is no {'' if view is None else 'such '}view of {Member(name, negatives)}.")
            change.record(f"forget {part}")

    def rename(self, old: str, new: str, *, merge: bool = False) -> None:
        """Give an object another name. Only with `merge` may that be the name of another object."""
        old, new = clean_name(old), clean_name(new)
        with self.database.writing() as connection:
            if not self.digests(Member(old)):
                raise self._missing(old)
            if old == new:
                return
            if self.digests(Member(new)) and not merge:
                raise InputError(
                    f"Another object is called {new!r}. Choose another name, or join the two with --merge."
                )
            change = history.Change(connection)
            for negative, digest in change.remove(old):
                change.add(new, negative, digest)
            change.record(f"rename {old} to {new}")

    def undo(self, *, revision: str | None = None) -> str | None:
        """Take the last change back and describe it. None if that was a purge or a reembed, which is stepped over.

        With `revision`, this refuses if someone has changed the gallery since it had that one.
        """
        with self.database.writing() as connection:
            if revision not in (None, read_revision(connection)):
                raise InputError("The gallery has changed in the meantime. See what would be undone, and try again.")
            return history.undo(connection) or None

    def last_change(self) -> str | None:
        """What `undo` would take back, if anything. Empty after a purge or a reembed."""
        with self.database.reading() as connection:
            last = connection.execute("SELECT description FROM changes ORDER BY id DESC LIMIT 1").fetchone()
        return last and str(last[0])

    def reembed(self, model: ModelIdentity, embed: Callable[[Iterable[bytes]], Iterable[View]]) -> int:
        """Move every view, those in the undo history too, to another model. Returns how many there are."""
        if self.path is not None and not self.path.exists():
            raise InputError(f"There is no gallery {self.path}.")
        while True:
            with self.database.reading() as connection:
                digests = _all_digests(connection)
            views = embed(map(self.picture, sorted(digests)))
            with (
                _spooled((view.digest, pack(view.vectors)) for view in views) as rows,
                self.database.writing() as connection,
            ):
                if not _all_digests(connection) <= digests:
                    continue  # another process has enrolled in the meantime
                connection.executemany(
                    "UPDATE embeddings SET vectors = ? WHERE digest = ?", (row[::-1] for row in rows)
                )
                model.write(connection)
                history.refresh_summaries(connection, {member.name for member in self.counts()})
                history.mark_final(connection)
                return len(digests)

    def verify(self) -> None:
        """Read everything, the undo history too, and raise if any of it is damaged."""
        with self.database.reading() as connection:
            if connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
                raise Damage("SQLite's own check fails")
            dimension = model.dimension if (model := self.model()) else 0
            for (digest,) in connection.execute("SELECT DISTINCT digest FROM members").fetchall():
                self.vectors([digest], dimension)
                self.picture(digest)
            for (vectors,) in connection.execute("SELECT vectors FROM summaries"):
                unpack(vectors, SUMMARY_ROWS, dimension)

    def _missing(self, name: str) -> InputError:
        return no_such_object(name, (each.name for each in self.objects()))


def _all_digests(connection: sqlite3.Connection) -> set[str]:
    return {str(digest) for (digest,) in connection.execute("SELECT digest FROM pictures")}


@contextmanager
def _spooled(rows: Iterable[tuple]) -> Iterator[Iterable[tuple]]:
    """Compute `rows` into a scratch database, so that slow embedding neither locks the gallery nor fills the memory."""
    with closing(sqlite3.connect("")) as scratch:
        try:
            width = 0
            for row in rows:
                if not width:
                    width = len(row)
                    scratch.execute(f"CREATE TABLE spool ({', '.join(f'c{column}' for column in range(width))})")
                scratch.execute(f"INSERT INTO spool VALUES ({', '.join('?' * width)})", row)
        except sqlite3.OperationalError as error:
            raise GalleryError(f"Cannot write to the temporary folder: {error}. Nothing changed.") from None
        yield scratch.execute("SELECT * FROM spool") if width else ()
