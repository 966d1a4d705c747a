"""The whole gallery's views in one query."""

import sqlite3


def live_members(connection: sqlite3.Connection) -> list[tuple[str, bool, str]]:
    """The name of each view in use, whether it is a negative, and its digest, sorted."""
    rows = connection.execute("SELECT name, negative, digest FROM members WHERE removed IS NULL ORDER BY 1, 2, 3")
    return [(str(name), bool(negative), str(digest)) for name, negative, digest in rows]
