"""The tables of each format of a gallery, and the migrations that lead from one to the next."""

import sqlite3

from edgefsl_runtime.errors import GalleryError

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"eFSL", "big")

# A file is recognised by the text of these statements, so none that has been released may change.
_SINCE_1 = (
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value NOT NULL)",
    "CREATE TABLE pictures (digest TEXT PRIMARY KEY, jpeg BLOB NOT NULL)",
    "CREATE TABLE embeddings (digest TEXT PRIMARY KEY, vectors BLOB NOT NULL)",
    # Derived from the other tables, so that opening a large gallery does not read every view.
    "CREATE TABLE summaries (name TEXT NOT NULL, negative INTEGER NOT NULL, key TEXT NOT NULL,"
    " shots INTEGER NOT NULL, vectors BLOB NOT NULL, PRIMARY KEY (name, negative))",
    "CREATE INDEX summaries_by_key ON summaries (key, name, negative, shots)",
    # For sharing: how often each pairing has come or gone. Its key is a hash, so a purge leaves nothing readable here.
    "CREATE TABLE versions (key TEXT PRIMARY KEY, version INTEGER NOT NULL)",
)
_ONLY_1 = (
    "CREATE TABLE changes (id INTEGER PRIMARY KEY AUTOINCREMENT, description TEXT NOT NULL, time REAL NOT NULL,"
    " received INTEGER NOT NULL)",
    "CREATE TABLE members (name TEXT NOT NULL, negative INTEGER NOT NULL, digest TEXT NOT NULL,"
    " added INTEGER NOT NULL, removed INTEGER)",
    "CREATE INDEX members_by_name ON members (name, negative, digest, removed)",
    "CREATE INDEX members_by_digest ON members (digest)",
    "CREATE INDEX members_by_added ON members (added)",
    "CREATE INDEX members_by_removed ON members (removed) WHERE removed IS NOT NULL",
)
_SINCE_2 = (
    # An object stays while the history speaks of it. Of those that share a name, only one has views.
    "CREATE TABLE objects (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL)",
    "CREATE INDEX objects_by_name ON objects (name)",
    # What an object has now. A 'view' or 'negative' has a digest as key, and how it came as value. A 'field' is text.
    "CREATE TABLE facts (object INTEGER NOT NULL, kind TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL,"
    " PRIMARY KEY (object, kind, key)) WITHOUT ROWID",
    "CREATE INDEX facts_by_key ON facts (key)",
    # The history. A step lies on the stack 'undo', 'redo' or 'received'.
    "CREATE TABLE steps (id INTEGER PRIMARY KEY, stack TEXT NOT NULL, description TEXT NOT NULL, time REAL NOT NULL)",
    # What a fact, or an object's 'name', was before a step. NULL if there was no such fact.
    "CREATE TABLE edits (step INTEGER NOT NULL, object INTEGER NOT NULL, kind TEXT NOT NULL, key TEXT NOT NULL,"
    " previous TEXT, PRIMARY KEY (step, object, kind, key)) WITHOUT ROWID",
    "CREATE INDEX edits_by_object ON edits (object)",
    "CREATE INDEX edits_by_key ON edits (key)",
    "CREATE TABLE recipes (digest TEXT PRIMARY KEY, recipe INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE INDEX recipes_by_number ON recipes (recipe)",
    # Derived, like `summaries`: the objects whose views mostly have an outline.
    "CREATE TABLE outlined (name TEXT PRIMARY KEY) WITHOUT ROWID",
    "CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    # The keys in `versions` of pairings that were enrolled again since the ledger was last read.
    "CREATE TABLE reenrolled (key TEXT PRIMARY KEY)",
)
SCHEMAS = {1: _SINCE_1 + _ONLY_1, 2: _SINCE_1 + _SINCE_2}

# Reading never migrates: the file may be read-only, or served by an earlier release. Views stand in for new tables.
_STAND_INS = {
    1: {
        "objects": "SELECT DISTINCT name AS id, name FROM members",
        "facts": "SELECT name AS object, CASE WHEN negative THEN 'negative' ELSE 'view' END AS kind, digest AS key,"
        " 'taught' AS value FROM members WHERE removed IS NULL",
        "steps": "SELECT id, CASE WHEN received THEN 'received' ELSE 'undo' END AS stack, description FROM changes",
        "edits": "SELECT added AS step, name AS object, CASE WHEN negative THEN 'negative' ELSE 'view' END AS kind,"
        " digest AS key, NULL AS previous FROM members",
        "recipes": "SELECT digest, 1 AS recipe FROM embeddings",
        "outlined": "SELECT NULL AS name WHERE 0",
        "settings": "SELECT NULL AS key, NULL AS value WHERE 0",
    }
}


class Damage(Exception):
    """Stored data that edgefsl cannot have written."""


def read_format(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def create(connection: sqlite3.Connection) -> None:
    statements = (f"PRAGMA application_id = {APPLICATION_ID}", f"PRAGMA user_version = {FORMAT}", *SCHEMAS[FORMAT])
    connection.executescript(f"BEGIN; {'; '.join(statements)}; COMMIT")


def check(connection: sqlite3.Connection, name: str) -> int:
    """Refuse all but a gallery of a known format, which is returned. It can then be read as one of `FORMAT`."""
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise Damage("it belongs to another program")
    if (number := read_format(connection)) > FORMAT:
        raise GalleryError(f"{name} has format {number}, and this edgefsl reads up to {FORMAT}. Upgrade edgefsl.")
    # Comparing the whole schema also keeps out triggers and views that a stranger's file could bring.
    stored = connection.execute("SELECT sql FROM sqlite_master WHERE sql NOT LIKE 'CREATE TABLE sqlite!_%' ESCAPE '!'")
    if number not in SCHEMAS or {sql for (sql,) in stored} != set(SCHEMAS[number]):
        raise Damage("its tables are not a gallery's")
    for table, query in _STAND_INS.get(number, {}).items():
        connection.execute(f"CREATE TEMP VIEW {table} AS {query}")
    return number


def migrate(connection: sqlite3.Connection) -> None:
    """Bring a checked gallery to `FORMAT`, inside the caller's transaction."""
    own = read_format(connection)
    for table in _STAND_INS.get(own, {}):
        connection.execute(f"DROP VIEW temp.{table}")
    for number in range(own + 1, FORMAT + 1):
        _MIGRATIONS[number](connection)
        connection.execute(f"PRAGMA user_version = {number}")


def _to_format_2(connection: sqlite3.Connection) -> None:
    """In format 1 a view belongs to a name from the change that added it until the one that removed it."""
    for statement in (*_SINCE_2, "ALTER TABLE members ADD COLUMN object INTEGER"):
        connection.execute(statement)
    renames = connection.execute(
        "SELECT DISTINCT id, old.name, new.name FROM changes JOIN members old ON old.removed = id"
        " JOIN members new ON new.added = id AND new.digest = old.digest WHERE description LIKE 'rename %' ORDER BY id"
    ).fetchall()
    for step, old, new in renames:  # whoever is called `old` afterwards is another object
        holder = connection.execute("INSERT INTO objects (name) VALUES (?)", [old]).lastrowid
        connection.execute(
            "UPDATE members SET object = ? WHERE name = ? AND added < ? AND object IS NULL", [holder, old, step]
        )
        connection.execute(
            "INSERT OR IGNORE INTO edits SELECT ?, id, 'name', '', name FROM objects WHERE name = ?", [step, old]
        )
        connection.execute("UPDATE objects SET name = ? WHERE name = ?", [new, old])
    fact = "object, CASE WHEN negative THEN 'negative' ELSE 'view' END, digest"
    for statement in (
        "INSERT INTO objects (name) SELECT DISTINCT name FROM members WHERE object IS NULL",
        "UPDATE members SET object = (SELECT max(id) FROM objects WHERE name = members.name) WHERE object IS NULL",
        f"INSERT INTO facts SELECT {fact}, 'taught' FROM members WHERE removed IS NULL",
        "INSERT INTO steps SELECT id, CASE WHEN received THEN 'received' ELSE 'undo' END, description, time"
        " FROM changes",
        f"INSERT OR IGNORE INTO edits SELECT id, {fact}, NULL FROM members JOIN changes ON id = added",
        f"INSERT OR IGNORE INTO edits SELECT id, {fact}, 'taught' FROM members JOIN changes ON id = removed",
        "INSERT INTO recipes SELECT digest, 1 FROM embeddings",
        # Every write of a format-1 program needs one of these two, so one that has the file open can do it no harm.
        "DROP TABLE members",
        "DROP TABLE changes",
    ):
        connection.execute(statement)


_MIGRATIONS = {2: _to_format_2}
