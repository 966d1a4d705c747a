"""The steps that undo and redo take back. All of it runs inside a transaction.

Steps lie on three stacks. Taking one back is itself a change, which is recorded on the opposite stack, so a new edit
never costs what was undone. Changes received from other devices have the third stack, out of a plain undo's way.
"""

import sqlite3
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.change import EMPTY_SCENE, Change, Fact
from edgefsl_runtime.gallery.embeddings import KINDS
from edgefsl_runtime.results.names import fold_name

UNDO_DEPTH = 100
"""How many steps each stack keeps."""

Stack = Literal["undo", "redo", "received"]


def record(change: Change, description: str, stack: Stack = "undo") -> None:
    """Finish a change, and make it a step if it has altered anything."""
    change.finish()
    if change.previous:
        _push(change.connection, stack, description, change.previous)
    _collect(change.connection, change.touched - change.previous.keys())


def top(connection: sqlite3.Connection, stack: Stack) -> tuple[int, str] | None:
    """The id and description of the newest step."""
    query = "SELECT id, CAST(description AS TEXT) FROM steps WHERE stack = ? ORDER BY id DESC LIMIT 1"
    return connection.execute(query, [stack]).fetchone()


def revert(connection: sqlite3.Connection, stack: Stack) -> str:
    """Undo or redo a step, and return its description, with a remark if later changes got in its way."""
    if (last := top(connection, stack)) is None:
        raise InputError(f"There is nothing to {'redo' if stack == 'redo' else 'undo'}.")
    step, description = last
    change = Change(connection)
    edits = connection.execute("SELECT object, kind, key, previous FROM edits WHERE step = ?", [step]).fetchall()
    before = _enrolled(connection)
    for holder, kind, key, previous in edits:
        change.put((holder, kind, key), previous)
    if stack == "redo":
        change.overrule()
    remarks = _set_aside(change, step, ("field", "negative") if stack == "redo" else ("field",))
    record(change, description, "undo" if stack == "redo" else "redo")
    _drop_step(connection, step)
    after = _enrolled(connection)
    if back := after - before:
        staying = {fold_name(name): name for name in after & before}
        twins = [(name, staying[fold_name(name)]) for name in sorted(back) if fold_name(name) in staying]
        remarks += [f"{name!r} now stands beside {twin!r}, nearly the same: rename one" for name, twin in twins]
    return ". ".join([description, *remarks[:1]])


def describe_undo(undone: str | None) -> str:
    if undone:
        return f"Undid: {undone}."
    return "The last step was a purge or a reembed, which undo leaves alone. Undo again to go further back."


def mark_final(connection: sqlite3.Connection) -> None:
    """Add an empty step, so that an undo meant for what cannot be undone does not take back an earlier change."""
    if (last := top(connection, "undo")) is None or last[1]:
        _push(connection, "undo", "", {})


def traces(connection: sqlite3.Connection, holder: int) -> tuple[set[str], set[tuple[bool, str]]]:
    """An object's names, and its pictures' digests with whether they are negatives, as far as the history goes."""
    rows = connection.execute(
        "SELECT kind, key, previous FROM edits WHERE object = :id UNION SELECT kind, key, NULL FROM facts"
        " WHERE object = :id UNION SELECT 'name', '', name FROM objects WHERE id = :id",
        {"id": holder},
    ).fetchall()
    names = {str(name) for kind, _, name in rows if kind == "name"}
    return names, {(kind == "negative", str(digest)) for kind, digest, _ in rows if kind in KINDS}


def purge(connection: sqlite3.Connection, holders: Collection[int], digests: Iterable[str] = ()) -> None:
    """Erase whole objects. Their pictures, and `digests`, leave the history of others too, unless they are in use."""
    change, names, digests = Change(connection), set(), set(digests)
    for holder in holders:
        its_names, pictures = traces(connection, holder)
        names |= its_names - {""}
        digests |= {digest for _, digest in pictures}
        for fact in change.facts(holder):
            change.put(fact, None)
    change.finish()
    steps = {step for holder in holders for step in _erase(connection, "object = :value", holder)}
    for digest in digests:
        steps |= _erase(connection, "key = :value AND NOT EXISTS (SELECT 1 FROM facts WHERE key = :value)", digest)
    _collect(connection, change.touched)
    for step in steps:
        connection.execute(
            "DELETE FROM steps WHERE id = ? AND NOT EXISTS (SELECT 1 FROM edits WHERE step = id)", [step]
        )
        nameless = "UPDATE steps SET description = 'an edit' WHERE id = ? AND instr(description, ?)"
        connection.executemany(nameless, [(step, name) for name in names])
    mark_final(connection)


def _enrolled(connection: sqlite3.Connection) -> set[str]:
    return {str(name) for (name,) in connection.execute("SELECT name FROM summaries WHERE negative = 0")}


def _set_aside(change: Change, step: int, kinds: Collection[str]) -> list[str]:
    """Leave no facts of `kinds` with an object that is gone, where nobody would see them. Returns remarks on that.

    If it was forgotten after `step`, they join that later step, and come back when the object does.
    """
    remarks = []
    emptied = {holder for (holder, kind, _), value in change.previous.items() if kind == "view" and value}
    for holder in {fact[0] for fact in change.touched}:
        if (name := change.name_of(holder)) == EMPTY_SCENE or change.is_enrolled(name):
            continue
        query = "SELECT max(step) FROM edits WHERE object = ? AND kind = 'view' AND previous NOT NULL AND step > ?"
        (later,) = [None] if holder in emptied else change.connection.execute(query, [holder, step]).fetchone()
        for fact in change.facts(holder):
            # A base class has negatives without ever having had a view.
            if fact[1] in kinds and (later or holder in emptied or fact[1] == "field"):
                if later:
                    change.connection.execute(
                        "REPLACE INTO edits VALUES (?, ?, ?, ?, ?)", [later, *fact, change.get(fact)]
                    )
                    remarks.append(f"{name!r} has been forgotten since, so this shows only if it is brought back")
                change.put(fact, None)
    return remarks


def _push(connection: sqlite3.Connection, stack: Stack, description: str, edits: Mapping[Fact, str | None]) -> None:
    step = connection.execute("INSERT INTO steps VALUES (NULL, ?, ?, ?)", [stack, description, time.time()]).lastrowid
    rows = ((step, *fact, previous) for fact, previous in edits.items())
    connection.executemany("INSERT INTO edits VALUES (?, ?, ?, ?, ?)", rows)
    beyond_the_limit = "SELECT id FROM steps WHERE stack = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
    for (expired,) in connection.execute(beyond_the_limit, [stack, UNDO_DEPTH]).fetchall():
        _drop_step(connection, expired)


def _drop_step(connection: sqlite3.Connection, step: int) -> None:
    connection.execute("DELETE FROM steps WHERE id = ?", [step])
    _erase(connection, "step = :value", step)


def _erase(connection: sqlite3.Connection, condition: str, value: int | str) -> set[int]:
    """Delete the edits that meet `condition`, and what only they kept. Returns their steps."""
    edits = connection.execute(
        f"SELECT step, object, kind, key FROM edits WHERE {condition}", {"value": value}
    ).fetchall()
    connection.execute(f"DELETE FROM edits WHERE {condition}", {"value": value})
    _collect(connection, [edit[1:] for edit in edits])
    return {edit[0] for edit in edits}


def _collect(connection: sqlite3.Connection, facts: Collection[Fact]) -> None:
    """Delete the objects and pictures of `facts` that neither the present nor the history has any use for."""
    unused = (
        "NOT EXISTS (SELECT 1 FROM facts WHERE {0} = :value) AND NOT EXISTS (SELECT 1 FROM edits WHERE {0} = :value)"
    )
    for holder in {fact[0] for fact in facts}:
        connection.execute(f"DELETE FROM objects WHERE id = :value AND {unused.format('object')}", {"value": holder})
    for digest in {fact[2] for fact in facts}:
        erasing = f"DELETE FROM pictures WHERE digest = :value AND {unused.format('key')}"
        if connection.execute(erasing, {"value": digest}).rowcount:
            # The range takes in the rows of a cascade's large network.
            connection.execute("DELETE FROM embeddings WHERE digest BETWEEN ? AND ?", [digest, f"{digest}/~"])
            connection.execute("DELETE FROM recipes WHERE digest = ?", [digest])
