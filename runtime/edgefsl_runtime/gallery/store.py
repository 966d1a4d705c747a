"""The gallery: every view's picture and embeddings, by name."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Literal

from edgefsl_runtime.classifier.view import View
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery import history, ledger
from edgefsl_runtime.gallery.change import EMPTY_SCENE, Change
from edgefsl_runtime.gallery.database import read_revision, spooled
from edgefsl_runtime.gallery.embeddings import KINDS, pack, refresh_summaries, store_view
from edgefsl_runtime.gallery.fields.editing import Edits, put_fields, warn_of_kept
from edgefsl_runtime.gallery.identity import ModelIdentity
from edgefsl_runtime.gallery.ledger import Ledger, Pairing
from edgefsl_runtime.gallery.reader import GalleryReader, Member
from edgefsl_runtime.results.names import clean_name, describe_owners, find_twin, fold_name, new_name

__all__ = ["EMPTY_SCENE", "Gallery", "Member"]


class Gallery(GalleryReader, AbstractContextManager["Gallery"]):
    """A gallery file, or with no path one in memory. Threads and processes may share it. It needs no model."""

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def add(
        self,
        views: Iterable[tuple[Member, View]],
        model: ModelIdentity,
        *,
        remove: Iterable[tuple[Member, str]] = (),
        verb: str = "enroll",
        origin: Literal["taught", "confirmed"] = "taught",
        fields: Mapping[str, Edits] | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> Counter[Member]:
        """Store all of `views`, and `remove` others by digest, as one change. Returns how many were new to each name.

        A picture stops being what it was taught as before, where that contradicts: a view is no longer a negative of
        its object or of the empty scene, and the other way round. An object that loses its last view goes.
        Objects gain those of `fields` that they lack, and a gallery that had no object takes `settings`.
        """
        added: Counter[Member] = Counter()
        packed = ((to.name, to.negative, view.digest, view.jpeg, pack(view.vectors), view.recipe) for to, view in views)
        with spooled(packed, 6) as spool, self.database.writing(create=True) as connection:
            self._adopt(connection, model)
            if settings and not self.objects():
                for key, value in settings.items():
                    _write_setting(connection, key, value)
            change = Change(connection)
            removed = [
                member for member, digest in remove if change.remove(member.name, KINDS[member.negative], digest)
            ]
            for name, negative, digest, *view in spool():
                if name != EMPTY_SCENE and verb != "import":  # an archive may hold a name that is no longer given
                    new_name(name)
                store_view(connection, digest, *view)
                added[Member(name, bool(negative))] += change.add(name, KINDS[negative], digest, origin)
                ledger.note_enrolment(connection, Pairing(name, negative, digest))
            change.overrule()
            change.drop_ghosts()
            gaining = {name: edits for name, edits in (fields or {}).items() if Member(name) in added}
            put_fields(change, gaining, overwrite=False)
            members = list(+added or removed or added)
            subject = describe_owners({each.name for each in members}, negative=all(each.negative for each in members))
            history.record(change, f"{verb} {subject}")
        return added

    def forget(self, name: str, *, view: str | None = None, negatives: bool = False, purge: bool = False) -> None:
        """Remove an object, one of its views, or its `negatives`. `purge` also erases it from the history.

        A picture that is both a view and a negative of the object stops being a negative.
        """
        name = name if name == EMPTY_SCENE else clean_name(name)
        if purge and (view is not None or negatives):
            raise InputError("Only a whole object can be purged.")
        with self.database.writing() as connection:
            change = Change(connection)
            if purge and (holders := change.holders(name)):
                ledger.note_purge(connection, holders)
                history.purge(connection, holders)
                return
            kinds = ["negative"] if negatives else [None] if view is None else ["negative", "view"]
            if not any(change.remove(name, kind, view) for kind in kinds):
                if name != EMPTY_SCENE:
                    self._require_object(name)
                raise InputError(f"There is no {'' if view is None else 'such '}view of {Member(name, negatives)}.")
            change.drop_ghosts()
            history.record(change, f"forget {'' if view is None else 'a view of '}{Member(name, negatives)}")

    def rename(self, old: str, new: str, *, merge: bool = False) -> None:
        """Give an object another name. Only with `merge` may that be the name of another object.

        That one then keeps its own fields, and gains those that it lacks.
        """
        old, new = clean_name(old), new_name(new)
        with self.database.writing() as connection:
            self._require_object(old)
            if old == new:
                return
            if not self.digests(Member(new)):
                self._refuse_twin(new, old)
            elif not merge:
                raise InputError(
                    f"Another object is called {new!r}. Choose another name, or join the two with --merge."
                )
            else:
                ours, theirs = self.fields(new), self.fields(old)
                warn_of_kept([(new, key, own, theirs[key]) for key, own in ours.items() if theirs.get(key, own) != own])
            change = Change(connection)
            change.rename(old, new)
            history.record(change, f"rename {old} to {new}")

    def set_fields(self, objects: Mapping[str, Edits]) -> tuple[int, int]:
        """Edit the fields of the named objects, as one change. Returns how many got a new value, and how many went."""
        objects = {clean_name(name): edits for name, edits in objects.items()}
        with self.database.writing() as connection:
            change = Change(connection)
            for name in objects:
                self._require_object(name)
            put_fields(change, objects)
            history.record(change, f"edit the fields of {describe_owners(objects)}")
            removed = sum(change.get(fact) is None for fact in change.previous)
        return len(change.previous) - removed, removed

    def set_setting(self, key: str, value: object) -> None:
        """Keep any JSON value with the gallery, or with None remove it. It is no step of the history."""
        with self.database.writing(create=True) as connection:
            _write_setting(connection, key, value)

    def undo(self, *, revision: str | None = None, received: bool = False) -> str | None:
        """Take this device's last change back and describe it. None for a purge or a reembed, which is stepped over.

        With `revision`, this refuses if someone has changed the gallery since it had that one. With `received`,
        it takes back the last change that came from another device instead.
        """
        return self._revert("received" if received else "undo", revision) or None

    def redo(self, *, revision: str | None = None) -> str:
        """Bring back what `undo` took last, whatever was edited since, and describe it. `revision` is as for `undo`."""
        return self._revert("redo", revision)

    def replace_embeddings(self, views: Iterable[View], model: ModelIdentity, *, move: bool = False) -> bool:
        """Give stored views new embeddings, all at once. Only to `move` the gallery may `model` be another.

        A move takes every view. It returns False, and changes nothing, if the gallery has one that is not in `views`.
        """
        packed = ((view.digest, pack(view.vectors), view.recipe) for view in views)
        with spooled(packed, 3) as spool, self.database.writing() as connection:
            if not move:
                self.require_model(model)
            elif self.stored_digests() - {row[0] for row in spool()}:
                return False
            for digest, vectors, recipe in spool():
                connection.execute("UPDATE embeddings SET vectors = ? WHERE digest = ?", [vectors, digest])
                connection.execute("UPDATE recipes SET recipe = ? WHERE digest = ?", [recipe, digest])
            refresh_summaries(connection, {member.name for member in self.counts()}, model.dimension)
            if move:
                model.write(connection)
                history.mark_final(connection)
        return True

    def read_ledger(self, heard: Ledger) -> Ledger:
        """The ledger for sharing, with this device's enrolments placed after all that it has `heard` from others."""
        with self.database.writing(revise=False) as connection:
            return ledger.settle(connection, heard)

    def merge_ledger(self, entries: Ledger, views: Mapping[str, View], model: ModelIdentity) -> None:
        """Take over other devices' changes. `views` has, by digest, those that they need and the gallery lacks."""
        with self.database.writing(create=True) as connection:
            self._adopt(connection, model)
            ledger.merge(connection, entries, views)

    def _adopt(self, connection: sqlite3.Connection, model: ModelIdentity) -> None:
        self.require_model(model)
        own = ModelIdentity.read(connection)
        if not (own and own.matches(model) and own.is_in_place):  # a copy on a stick does not become its home
            model.write(connection)

    def _revert(self, stack: history.Stack, revision: str | None) -> str:
        with self.database.writing() as connection:
            if revision not in (None, read_revision(connection)):
                raise InputError("The gallery has changed in the meantime. Look at it, and try again.")
            return history.revert(connection, stack)

    def _refuse_twin(self, new: str, old: str) -> None:
        # SQLite rules out nearly every ASCII name, many times faster than folding them all would.
        query = "SELECT name FROM objects WHERE replace(name, ' ', '') = ? COLLATE NOCASE"
        query += " OR length(name) < length(CAST(name AS BLOB))"
        names = (str(name) for (name,) in self.database.select(query, fold_name(new).replace(" ", "")) if name != old)
        alike = (name for name in names if find_twin(new, [name]))
        if twin := next((name for name in alike if self.digests(Member(name))), None):
            raise InputError(
                f"Another object is called {twin!r}, nearly the same. Choose another name, or that one to join the two."
            )


def _write_setting(connection: sqlite3.Connection, key: str, value: object) -> None:
    try:
        text = json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"The setting {key!r} cannot be kept: {error}.") from None
    connection.execute("DELETE FROM settings WHERE key = ?", [key])
    if value is not None:
        connection.execute("INSERT INTO settings VALUES (?, ?)", [key, text])
