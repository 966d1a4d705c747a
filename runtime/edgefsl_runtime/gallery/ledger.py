"""Which views belong to which name, in a form that any two devices can merge.

Each pairing of a name and a view has a version, which goes up by one whenever the pairing is made or broken. So an odd
version means that it holds, and merging takes the higher one: in any order, any number of times, with no clocks.
Enrolling, forgetting, renaming and undoing all come down to that, whichever process did them.
"""

import json
import sqlite3
from collections.abc import Mapping
from typing import NamedTuple

from edgefsl_runtime.classifier.view import View, digest_of
from edgefsl_runtime.gallery.database import pack
from edgefsl_runtime.gallery.history import Change, live_members
from edgefsl_runtime.gallery.identity import ModelIdentity
from edgefsl_runtime.gallery.store import Gallery
from edgefsl_runtime.results.names import describe_owner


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


Ledger = dict[str, Entry]
"""By each pairing's key."""


def newer(entries: Ledger, than: Ledger) -> Ledger:
    return {key: entry for key, entry in entries.items() if key not in than or entry.version > than[key].version}


def digests_in(entries: Ledger) -> set[str]:
    return {entry.pairing.digest for entry in entries.values() if entry.pairing}


def read_ledger(gallery: Gallery) -> Ledger:
    """The gallery's ledger, brought up to date with what was done on this device."""
    with gallery.database.writing(revise=False) as connection:
        return _settle(connection)


def stored_digests(gallery: Gallery) -> set[str]:
    """The views that need no fetching, those in the undo history included."""
    with gallery.database.reading() as connection:
        return _stored(connection)


def merge(gallery: Gallery, model: ModelIdentity, entries: Ledger, views: Mapping[str, View]) -> None:
    """Take over the newer `entries` as one change, which can be undone. Those whose view is lacking are left out."""
    with gallery.database.writing(create=True) as connection:
        gallery.require_model(model)
        own, stored = _settle(connection), _stored(connection)
        change, names, taken = Change(connection), set(), {}
        for key, entry in newer(entries, own).items():
            new, old = entry.pairing, own[key].pairing if key in own else None
            if new and not old:
                if new.digest not in stored:
                    if new.digest not in views:
                        continue
                    change.store(new.digest, views[new.digest].jpeg, pack(views[new.digest].vectors))
                change.add(new.name, new.negative, new.digest)
                names.add(new.name)
            elif old and not new:
                change.remove(old.name, old.digest, negative=old.negative)
                names.add(old.name)
            taken[key] = entry
        _write(connection, taken)
        if names:
            model.write(connection)
            change.record(f"another device's change to {_show(names)}", received=True)


def _settle(connection: sqlite3.Connection) -> Ledger:
    live = {pairing.key: pairing for pairing in map(Pairing._make, live_members(connection))}
    versions = dict.fromkeys(live, 0) | dict(connection.execute("SELECT key, version FROM versions"))
    ledger = {key: Entry(old + (old % 2 != (key in live)), live.get(key)) for key, old in versions.items()}
    _write(connection, {key: entry for key, entry in ledger.items() if entry.version != versions[key]})
    return ledger


def _write(connection: sqlite3.Connection, entries: Ledger) -> None:
    connection.executemany(
        "REPLACE INTO versions VALUES (?, ?)", [(key, each.version) for key, each in entries.items()]
    )


def _stored(connection: sqlite3.Connection) -> set[str]:
    return {digest for (digest,) in connection.execute("SELECT digest FROM embeddings")}


def _show(names: set[str]) -> str:
    """Several are only counted, or a purged name would live on in the description of a change that stays."""
    return f"{len(names)} objects" if len(names) > 1 else describe_owner(min(names))
