"""Views that were kept from use, and their place in the history."""

from edgefsl_runtime.gallery import history
from edgefsl_runtime.gallery.change import Change
from edgefsl_runtime.gallery.store import Gallery

CONFIRM = "confirm"
"""The verb of their steps."""


def confirmed_digests(gallery: Gallery, name: str) -> set[str]:
    """Those views of an object that nobody has taught on purpose."""
    query = "SELECT key FROM objects JOIN facts ON object = id WHERE name = ? AND kind = 'view' AND value = 'confirmed'"
    return {str(digest) for (digest,) in gallery.database.select(query, name)}


def fold_confirmations(gallery: Gallery) -> None:
    """Before another confirmation: if the two newest steps are confirmations, make them one.

    A run of any length then takes two steps of the history, and a mistaken tap can still be undone by itself.
    """
    with gallery.database.writing(revise=False) as connection:
        query = "SELECT id, CAST(description AS TEXT) FROM steps WHERE stack = 'undo' ORDER BY id DESC LIMIT 2"
        steps = [step for step, text in connection.execute(query).fetchall() if text.startswith(f"{CONFIRM} ")]
        if len(steps) < 2:
            return
        newer, older = steps
        connection.execute("UPDATE OR IGNORE edits SET step = ? WHERE step = ?", [older, newer])
        connection.execute("DELETE FROM edits WHERE step = ?", [newer])
        connection.execute("DELETE FROM steps WHERE id = ?", [newer])
        connection.execute("UPDATE steps SET description = ? WHERE id = ?", [f"{CONFIRM} earlier answers", older])
        # A view that came and went within the step has nothing to be undone, and its picture must not pile up.
        gone = (
            "FROM edits WHERE step = ? AND previous IS NULL AND NOT EXISTS"
            " (SELECT 1 FROM facts WHERE (object, kind, key) = (edits.object, edits.kind, edits.key))"
        )
        change = Change(connection)
        change.touched.update(connection.execute(f"SELECT object, kind, key {gone}", [older]))
        connection.execute(f"DELETE {gone}", [older])
        history.record(change, CONFIRM)  # which alters nothing, so it only frees what is no longer used
