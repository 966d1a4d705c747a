"""Which views belong to which name, in a form that any two devices can merge. All of it runs inside a transaction.

Each pairing of a name and a view has a version, which goes up whenever the pairing is made or broken. An odd version
means that it holds, and merging takes the higher one: in any order, any number of times. Enrolling, forgetting,
renaming and undoing all come down to that, whichever process did them.

An enrolment or a purge also has to outbid older edits that its device has not heard of, so it starts from the clock.
A wrong clock can cost only that: an edit always outbids what its device has heard.

Objects' fields are entries of the same ledger. See `fields.versions`.
"""

import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from edgefsl_runtime.classifier.view import View, digest_of
from edgefsl_runtime.gallery import history
from edgefsl_runtime.gallery.change import Change
from edgefsl_runtime.gallery.embeddings import KINDS, pack, store_view
from edgefsl_runtime.gallery.fields.versions import (
    FIELD,
    LATEST_SECOND,
    FieldValue,
    date_values,
    list_values,
    take_values,
)
from edgefsl_runtime.results.names import describe_owners

EPOCH = 2**20
"""A purge raises versions to a higher multiple of this. That outbids any undo, and tells other devices to purge too."""

# This is the order of the indexes, and CROSS makes SQLite follow them, which spares it a sort.
PAIRINGS = (
    "SELECT CAST(name AS TEXT), kind = 'negative', CAST(key AS TEXT) FROM objects CROSS JOIN facts ON object = id"
    " WHERE kind != 'field' ORDER BY name, id, kind, key"
)


class Pairing(NamedTuple):
    name: str
    negative: bool
    digest: str

    @property
    def key(self) -> str:
        # The JSON of the three fields, which is quicker spelt out. Galleries store it, so it can never change.
        return digest_of(f'[{json.dumps(self.name)}, {"true" if self.negative else "false"}, "{self.digest}"]'.encode())


class Entry(NamedTuple):
    version: int
    pairing: Pairing | None = None
    """None once it has been broken. Nothing then tells what it was."""
    field: FieldValue | None = None
    """In place of `pairing`, under a key that starts with `FIELD`."""


Ledger = dict[str, Entry]
"""By the key of each pairing or field's value."""


def newer(entries: Ledger, than: Ledger) -> Ledger:
    return {key: entry for key, entry in entries.items() if key not in than or entry.version > than[key].version}


def digests_in(entries: Ledger) -> set[str]:
    return {entry.pairing.digest for entry in entries.values() if entry.pairing}


def list_pairings(connection: sqlite3.Connection) -> list[Pairing]:
    """Those that hold, by name: an object's negatives and then its views, each sorted."""
    return [Pairing(name, bool(negative), digest) for name, negative, digest in connection.execute(PAIRINGS)]


def note_enrolment(connection: sqlite3.Connection, pairing: Pairing) -> None:
    connection.execute("INSERT OR IGNORE INTO reenrolled SELECT key FROM versions WHERE key = ?", [pairing.key])


def note_purge(connection: sqlite3.Connection, holders: Iterable[int]) -> None:
    """Before the objects are erased."""
    rows = [(_clock_version(), EPOCH, EPOCH, key) for holder in holders for key in _keys_ever(connection, holder)]
    connection.executemany("UPDATE versions SET version = max(?, (version / ? + 1) * ?) WHERE key = ?", rows)


def settle(connection: sqlite3.Connection, heard: Ledger) -> Ledger:
    """The ledger, brought up to date with this device's edits. What it has enrolled outbids all that is `heard`."""
    live = {pairing.key: pairing for pairing in list_pairings(connection)}
    stored = dict(connection.execute("SELECT key, version FROM versions"))
    again = {key for (key,) in connection.execute("SELECT key FROM reenrolled")}
    enrolled = (key for key in live if key not in stored or key in again)
    now = _clock_version()
    values = list_values(connection)
    edited = {key: fact for key, (fact, _) in values.items() if stored.get(key, 0) % 2 == 0}
    raised = dict.fromkeys(enrolled, now) | date_values(connection, stored, edited)
    versions = stored | {key: max(raised[key], stored.get(key, 0), heard.get(key, Entry(0)).version) for key in raised}
    ledger = {
        key: Entry(old | 1, field=values[key][1])
        if key in values
        else Entry(old + (old % 2 != (key in live)), live.get(key))
        for key, old in versions.items()
    }
    _write(connection, {key: entry for key, entry in ledger.items() if entry.version != stored.get(key)})
    connection.execute("DELETE FROM reenrolled WHERE 1")  # with no condition, SQLite writes even to an empty table
    return ledger


def merge(connection: sqlite3.Connection, entries: Ledger, views: Mapping[str, View]) -> None:
    """Take over the newer `entries` as one change. Those whose view is neither stored nor in `views` are left out."""
    own = settle(connection, entries)
    at_hand = views.keys() | {digest for (digest,) in connection.execute("SELECT digest FROM recipes")}
    news = {key: new for key, new in newer(entries, own).items() if not new.pairing or new.pairing.digest in at_hand}
    gained: dict[str, set[tuple[str, str]]] = defaultdict(set)
    lost: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for key, entry in news.items():
        new, old = entry.pairing, own.get(key, Entry(0)).pairing
        if new != old and (pairing := new or old):
            (gained if new else lost)[pairing.name].add((KINDS[pairing.negative], pairing.digest))
    for digest in digests_in(news) & views.keys():
        store_view(connection, digest, views[digest].jpeg, pack(views[digest].vectors), views[digest].recipe)
    change, values = Change(connection), list_values(connection)
    for key in values.keys() & news.keys():  # before a rename carries them along
        if not news[key].field:
            change.put(values[key][0], None)
    _apply(change, gained, lost)
    # The fields of an object that is not here stay out of this ledger, and are taken over if it comes.
    absent = {name for name in lost if not change.is_enrolled(name)}
    for key, (fact, _) in values.items() if absent else ():
        if change.name_of(fact[0]) in absent and change.put(fact, None):
            connection.execute("DELETE FROM versions WHERE key = ?", [key])
    news = {key: new for key, new in news.items() if not new.field or change.is_enrolled(new.field.name)}
    arrived = [(new.version, new.field) for new in news.values() if new.field]
    take_values(change, arrived, {fact: own[key].version for key, (fact, _) in values.items()})
    names = gained.keys() | lost.keys() or set(map(change.name_of, {fact[0] for fact in change.previous}))
    history.record(change, f"another device's change to {describe_owners(names)}", "received")
    _write(connection, news)
    purged = {key for key in news.keys() & own.keys() if news[key].version % EPOCH == 0 and not key.startswith(FIELD)}
    if purged:
        _follow_purge(connection, purged)


def _clock_version() -> int:
    return EPOCH * min(int(time.time()), LATEST_SECOND)


def _apply(change: Change, gained: dict[str, set[tuple[str, str]]], lost: dict[str, set[tuple[str, str]]]) -> None:
    # A rename arrives as one name that loses all its views and a new one that gains them. The object keeps its id.
    heirs = {frozenset(views): name for name, views in gained.items() if name and not change.views(name)}
    for name, views in lost.items():
        if name and views == change.views(name) and (heir := heirs.pop(frozenset(views), None)):
            change.rename(name, heir)
        for view in views:
            change.remove(name, *view)
    for name, views in gained.items():
        for view in views:
            change.add(name, *view)


def _follow_purge(connection: sqlite3.Connection, keys: set[str]) -> None:
    """An object that has gained other views in the meantime stays, and only the purged pictures go."""
    holders, digests = [], set()
    query = "SELECT id, EXISTS (SELECT 1 FROM facts WHERE object = id AND kind != 'field') FROM objects"
    for holder, is_in_use in connection.execute(query).fetchall():
        if purged := {digest for key, digest in _keys_ever(connection, holder).items() if key in keys}:
            digests |= purged
            holders += [] if is_in_use else [holder]
    if digests:
        history.purge(connection, holders, digests)


def _keys_ever(connection: sqlite3.Connection, holder: int) -> dict[str, str]:
    """The digest of each pairing that an object may have had, by its key."""
    names, pictures = history.traces(connection, holder)
    return {Pairing(name, negative, digest).key: digest for name in names for negative, digest in pictures}


def _write(connection: sqlite3.Connection, entries: Ledger) -> None:
    rows = [(key, entry.version) for key, entry in entries.items()]
    connection.executemany("REPLACE INTO versions VALUES (?, ?)", rows)
