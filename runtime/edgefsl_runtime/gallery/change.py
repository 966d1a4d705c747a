"""One edit of the objects, made inside a transaction, which remembers what it replaced."""

import sqlite3

from edgefsl_runtime.gallery.embeddings import KINDS, list_digests, refresh_summaries
from edgefsl_runtime.gallery.identity import read_dimension

EMPTY_SCENE = ""
"""The name under which views of no object at all are kept, as negatives."""

Fact = tuple[int, str, str]
"""An object's id, a kind and a key. See the schema."""


class Change:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.previous: dict[Fact, str | None] = {}
        """What each fact that now differs was at the start."""
        self.touched: set[Fact] = set()
        """Every fact that was set, even to what it was."""
        self._names: set[str] = set()  # whose summaries are out of date

    def put(self, fact: Fact, value: str | None) -> bool:
        """Set a fact or an object's name, or with None remove a fact. False if it was so already."""
        self.touched.add(fact)
        if (old := self.get(fact)) == value:
            return False
        if fact[1] == "name":
            self.connection.execute("UPDATE objects SET name = ? WHERE id = ?", [value, fact[0]])
            self._names.add(str(old))
        elif value is None:
            self.connection.execute("DELETE FROM facts WHERE object = ? AND kind = ? AND key = ?", fact)
        else:
            self.connection.execute("REPLACE INTO facts VALUES (?, ?, ?, ?)", [*fact, value])
        if self.previous.setdefault(fact, old) == value:
            del self.previous[fact]
        if fact[1] != "field":
            self._names.add(self.name_of(fact[0]))
        return True

    def add(self, name: str, kind: str, key: str, value: str = "taught") -> bool:
        """Give a fact, such as a stored view, to the object called `name`. False if it has it already."""
        holders = self.holders(name)
        holder = holders[0] if holders else self._insert(name)
        return self.put((holder, kind, key), self.get((holder, kind, key)) or value)

    def remove(self, name: str, kind: str | None = None, key: str | None = None) -> bool:
        """Take all facts from `name`, or those of a kind, or one. False if there are none."""
        if kind is not None and key is not None:
            facts = [(holder, kind, key) for holder in self.holders(name)]
        else:
            facts = [fact for holder in self.holders(name) for fact in self.facts(holder, kind)]
        return sum(self.put(fact, None) for fact in facts) > 0

    def rename(self, old: str, new: str) -> None:
        """Objects that were joined earlier go along, so that a purge finds their history under the one name."""
        for holder in self.holders(old):
            self.put((holder, "name", ""), new)

    def overrule(self) -> None:
        """The latest teaching of a picture wins: drop what earlier changes said against it."""
        for holder, kind, digest in [fact for fact in self.touched if fact[1] in KINDS]:
            others = self.connection.execute(
                "SELECT object, kind, name FROM facts JOIN objects ON id = object WHERE key = ? AND kind = ?",
                [digest, KINDS[kind == "view"]],
            ).fetchall()
            for other, its_kind, its_name in others:
                name, fact = self.name_of(holder), (other, its_kind, digest)
                clashes = name == its_name or EMPTY_SCENE in (name, its_name)
                if clashes and fact not in self.touched and self.get((holder, kind, digest)):
                    self.put(fact, None)

    def drop_ghosts(self) -> None:
        """An object that has lost its last view goes, with its negatives and fields."""
        for holder in {holder for (holder, kind, _), value in self.previous.items() if kind == "view" and value}:
            if not self.facts(holder, "view"):
                self.remove(self.name_of(holder))

    def finish(self) -> None:
        """Join objects that have come to share a name, and bring the summaries up to date."""
        for name in list(self._names):
            holder, *others = self.holders(name) or [0]
            if facts := [fact for other in others for fact in self.facts(other)]:
                for fact in facts:
                    self.put((holder, *fact[1:]), self.get((holder, *fact[1:])) or self.get(fact))
                    self.put(fact, None)
                for digest in list_digests(self.connection, name, False):  # one was told apart from the other by these
                    self.put((holder, "negative", digest), None)
        refresh_summaries(self.connection, self._names, read_dimension(self.connection))

    def holders(self, name: str) -> list[int]:
        """The ids of the objects called `name`: first one with views, and one that was called so before this change."""
        rows = self.connection.execute(
            "SELECT id, EXISTS (SELECT 1 FROM facts WHERE object = id AND kind = 'view'),"
            " EXISTS (SELECT 1 FROM facts WHERE object = id) FROM objects WHERE name = ?",
            [name],
        ).fetchall()
        rows.sort(key=lambda row: (not row[1], not row[2], (row[0], "name", "") in self.previous))
        return [row[0] for row in rows]

    def views(self, name: str) -> set[tuple[str, str]]:
        """The kind and digest of each view and negative of `name`."""
        return {fact[1:] for holder in self.holders(name) for fact in self.facts(holder) if fact[1] in KINDS}

    def is_enrolled(self, name: str) -> bool:
        query = "SELECT 1 FROM objects JOIN facts ON object = id WHERE name = ? AND kind = 'view' LIMIT 1"
        return bool(self.connection.execute(query, [name]).fetchall())

    def name_of(self, holder: int) -> str:
        return str(self.get((holder, "name", "")))

    def _insert(self, name: str) -> int:
        return self.connection.execute("INSERT INTO objects (name) VALUES (?)", [name]).lastrowid or 0

    def get(self, fact: Fact) -> str | None:
        if fact[1] == "name":
            rows = self.connection.execute("SELECT name FROM objects WHERE id = ?", fact[:1])
        else:
            rows = self.connection.execute("SELECT value FROM facts WHERE object = ? AND kind = ? AND key = ?", fact)
        return (rows.fetchone() or [None])[0]

    def facts(self, holder: int, kind: str | None = None) -> list[Fact]:
        rows = self.connection.execute("SELECT object, kind, key FROM facts WHERE object = ?", [holder])
        return [fact for fact in rows if kind in (None, fact[1])]
