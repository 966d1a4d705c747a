"""Reading a gallery, of any format and recipe. Nothing here writes to it."""

import json
import os
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

import numpy as np

from edgefsl_runtime.classifier.support_set import SUMMARY_ROWS, summarise
from edgefsl_runtime.classifier.view import PLAIN, RECIPE, View, digest_of
from edgefsl_runtime.common.atomic import expand_home
from edgefsl_runtime.errors import GalleryError, InputError
from edgefsl_runtime.gallery import history
from edgefsl_runtime.gallery.database import Database, read_revision
from edgefsl_runtime.gallery.embeddings import list_digests, read_vectors, require_recipe, summary_key, unpack
from edgefsl_runtime.gallery.fields.editing import FIELDS, read_fields
from edgefsl_runtime.gallery.identity import ModelIdentity, read_dimension
from edgefsl_runtime.gallery.ledger import PAIRINGS, Pairing, list_pairings
from edgefsl_runtime.gallery.schema import Damage
from edgefsl_runtime.results.names import clean_name, describe_owner, is_name, no_such_object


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


class GalleryReader:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        if path is not None and not os.fspath(path):
            raise InputError("The gallery's path cannot be empty.")
        self.path = None if path is None else expand_home(path).absolute()
        self.database = Database(self.path)

    def revision(self) -> str | None:
        """A token that every change replaces. None, without waiting, while one is under way."""
        return self.database.revision()

    @contextmanager
    def snapshot(self) -> Iterator[str]:
        """All that is read in this block is of one revision, which it yields."""
        with self.database.reading() as connection:
            yield read_revision(connection)

    def model(self) -> ModelIdentity | None:
        """The model that the gallery was last filled with."""
        with self.database.reading() as connection:
            return ModelIdentity.read(connection)

    def require_model(self, model: ModelIdentity) -> None:
        """Refuse a model whose embeddings cannot be compared with those stored."""
        with self.database.reading() as connection:
            for (recipe,) in self.database.select("SELECT recipe FROM recipes WHERE recipe > ? LIMIT 1", RECIPE):
                require_recipe(recipe)
            own = ModelIdentity.read(connection)
            if own and not own.matches(model) and self.database.select("SELECT 1 FROM embeddings LIMIT 1"):
                other = "an earlier model at that place" if own.location == model.location else own.location
                raise GalleryError(
                    f"{self.path or 'The gallery'} was not made with {model.location}, but with {other}. Use another "
                    f"--gallery, or move this one with `edgefsl gallery reembed --model {shlex.quote(model.asked_as)}`."
                )

    def require_other_file(self, path: Path, *, overwrite: bool) -> None:
        """Refuse to write an archive or a sheet where that would destroy something."""
        if path.exists() and self.path is not None and self.path.exists() and path.samefile(self.path):
            raise InputError(f"{path} is the gallery itself. Export to another file.")
        if path.is_dir() or (path.exists() and not overwrite):
            raise InputError(f"{path} already exists. Choose another file, or replace it with --overwrite.")

    def summaries(self) -> list[tuple[str, str, int, int]]:
        """The key, name, whether it is of negatives, and number of views of each summary, sorted."""
        with self.database.reading():
            rows = self.database.select("SELECT key, name, negative, shots FROM summaries ORDER BY key, name")
            for key, name, negative, shots in rows:
                is_counted = isinstance(shots, int) and shots > 0
                if not (isinstance(key, str) and is_name(name) and negative in (0, 1) and is_counted):
                    raise Damage("an object's summary cannot be read")
        return rows

    def summary_vectors(self, names: Iterable[str], dimension: int) -> list[np.ndarray]:
        """float32 (SUMMARY_ROWS, dimension) for each object."""
        found, query = [], "SELECT vectors FROM summaries WHERE name = ? AND negative = 0"
        with self.database.reading() as connection:
            for name in names:
                row = connection.execute(query, [name]).fetchone()
                if row == (b"",):  # it was edited while the gallery had views of an older recipe
                    found.append(summarise(self.vectors(self.digests(Member(name)), dimension)))
                else:
                    found.append(unpack(row and row[0], dimension, SUMMARY_ROWS))
        return found

    def outlined(self) -> frozenset[str]:
        """The objects whose views mostly have an outline."""
        with self.database.reading():
            return frozenset(name for (name,) in self.database.select("SELECT name FROM outlined"))

    def counts(self) -> dict[Member, int]:
        """How many views each name has, in the order of the names, negatives and the empty scene included."""
        rows = sorted(self.summaries(), key=itemgetter(1, 2))
        return {Member(name, bool(negative)): shots for _, name, negative, shots in rows}

    def objects(self) -> list[ObjectInfo]:
        """The enrolled objects, by name."""
        rows = sorted(self.summaries(), key=itemgetter(1))
        negatives = {name: shots for _, name, negative, shots in rows if negative}
        return [ObjectInfo(name, shots, negatives.get(name, 0)) for _, name, negative, shots in rows if not negative]

    def pairings(self) -> list[Pairing]:
        """Every view in use with whose it is, by name."""
        with self.database.reading() as connection:
            return list_pairings(connection)

    def digests_by_name(self) -> dict[str, tuple[list[str], list[str]]]:
        """The sorted digests of each name's views and of its negatives, in the order of the names."""
        digests: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for name, negative, digest in self.database.select(PAIRINGS):
            digests[name][negative].append(digest)
        return dict(digests)

    def digests(self, member: Member) -> list[str]:
        """The identities of one name's views, sorted."""
        with self.database.reading() as connection:
            return list_digests(connection, member.name, member.negative)

    def owners(self, digest: str) -> set[Member]:
        """Whose view or negative a picture is."""
        query = "SELECT name, kind FROM facts JOIN objects ON id = object WHERE key = ? AND kind != 'field'"
        return {Member(str(name), kind == "negative") for name, kind in self.database.select(query, digest)}

    def stored_digests(self, *, outdated: bool = False) -> set[str]:
        """Those of every view, the history's too, or only of those that an older recipe embedded."""
        rows = self.database.select("SELECT digest FROM recipes WHERE recipe < ?", RECIPE if outdated else float("inf"))
        return {str(digest) for (digest,) in rows}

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

    def view(self, digest: str, dimension: int) -> View:
        """A view as it is stored, whatever its recipe."""
        with self.database.reading() as connection:
            vectors, recipe = read_vectors(connection, digest, dimension)
            return View(self.picture(digest), vectors, recipe)

    def vectors(self, digests: Iterable[str], dimension: int) -> np.ndarray:
        """float32 (views, ROWS_PER_VIEW, dimension)."""
        with self.database.reading() as connection:
            stored = [read_vectors(connection, digest, dimension) for digest in digests]
        if any(recipe != RECIPE for _, recipe in stored):
            raise GalleryError("The gallery has just gained views that have to be embedded again. Try once more.")
        return np.stack([vectors for vectors, _ in stored])

    def plain_vectors(self, member: Member, dimension: int) -> np.ndarray:
        """float32 (views, dimension): the embeddings of one name's pictures themselves, in the order of `digests`."""
        with self.database.reading() as connection:
            rows = [read_vectors(connection, digest, dimension)[0][PLAIN].copy() for digest in self.digests(member)]
        return np.array(rows, np.float32).reshape(-1, dimension)

    def fields(self, name: str) -> dict[str, str]:
        """An object's own fields, such as a price."""
        with self.database.reading():
            self._require_object(name := clean_name(name))
            return {key: value for *_, key, value in self.database.select(f"{FIELDS} WHERE name = ?", name)}

    def all_fields(self) -> dict[str, dict[str, str]]:
        """Those of every object that has any, by its name."""
        with self.database.reading() as connection:
            return read_fields(connection)

    def settings(self) -> dict[str, Any]:
        """What `set_setting` has kept."""
        with self.database.reading():
            try:
                return {
                    key: json.loads(value) for key, value in self.database.select("SELECT key, value FROM settings")
                }
            except (ValueError, RecursionError):
                raise Damage("a setting cannot be read") from None

    def last_change(self, stack: Literal["undo", "redo"] = "undo") -> str | None:
        """What `undo` would take back, or `redo` bring back, if anything. Empty after a purge or a reembed."""
        with self.database.reading() as connection:
            last = history.top(connection, stack)
        return last and last[1]

    def objects_lost_by_undo(self) -> int:
        """How many objects have only views that the last step gave them."""
        query = (
            "SELECT object FROM facts LEFT JOIN (SELECT object, kind, key, 1 AS added FROM edits WHERE previous IS NULL"
            " AND step = (SELECT max(id) FROM steps WHERE stack = 'undo')) USING (object, kind, key)"
            " WHERE kind = 'view' GROUP BY object HAVING count(added) = count(*)"
        )
        return len(self.database.select(query))

    def verify(self) -> None:
        """Read everything, the history too, and raise if any of it is damaged."""
        with self.database.reading() as connection:
            if self.database.select("PRAGMA integrity_check(1)") != [("ok",)]:
                raise Damage("SQLite's own check fails")
            dimension = read_dimension(connection)
            known = "(SELECT object, kind, key FROM facts UNION ALL SELECT object, kind, key FROM edits)"
            if self.database.select(f"SELECT object FROM {known} EXCEPT SELECT id FROM objects"):
                raise Damage("an object has lost its name")
            for (digest,) in self.database.select(
                f"SELECT DISTINCT key FROM {known} WHERE kind IN ('view', 'negative')"
            ):
                self.view(digest, dimension)
            expected = [
                (summary_key(digests), name, negative, len(digests))
                for name, both in self.digests_by_name().items()
                for negative, digests in enumerate(both)
                if digests
            ]
            if sorted(expected) != sorted(self.summaries()):
                raise Damage("its summaries are not those of its views")
            rows = None if self.stored_digests(outdated=True) else SUMMARY_ROWS
            for (vectors,) in connection.execute("SELECT vectors FROM summaries WHERE vectors != x''"):
                unpack(vectors, dimension, rows)
            self.settings()

    def _require_object(self, name: str) -> None:
        if not self.digests(Member(name)):
            raise no_such_object(name, (each.name for each in self.objects()))
