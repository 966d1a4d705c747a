"""Writing a gallery as release 0.2.0 did, with any history."""

import sqlite3
from contextlib import closing

from edgefsl_runtime.classifier.support_set import summarise
from edgefsl_runtime.gallery import schema
from edgefsl_runtime.gallery.embeddings import pack, summary_key


def write_format_1(path, identity, steps, views):
    """`steps` are each change's description and the set of (name, negative, digest) after it. `views` are by digest."""
    with closing(sqlite3.connect(path)) as connection, connection:
        header = (f"PRAGMA application_id = {schema.APPLICATION_ID}", "PRAGMA user_version = 1")
        connection.executescript("; ".join(("PRAGMA synchronous = OFF", *header, *schema.SCHEMAS[1])))
        identity.write(connection)
        connection.execute("INSERT INTO meta VALUES ('revision', 'first')")
        state = set()
        for number, (description, after) in enumerate(steps, 1):
            connection.execute("INSERT INTO changes VALUES (?, ?, 0, 0)", [number, description])
            connection.executemany(
                "UPDATE members SET removed = ? WHERE (name, negative, digest) = (?, ?, ?) AND removed IS NULL",
                [(number, *each) for each in state - after],
            )
            for name, negative, digest in sorted(after - state):
                connection.execute("INSERT INTO members VALUES (?, ?, ?, ?, NULL)", [name, negative, digest, number])
                connection.execute("REPLACE INTO pictures VALUES (?, ?)", [digest, views[digest].jpeg])
                connection.execute("REPLACE INTO embeddings VALUES (?, ?)", [digest, pack(views[digest].vectors)])
            state = after
        for member in {each[:2] for each in state}:
            digests = sorted(each[2] for each in state if each[:2] == member)
            vectors = pack(summarise(views[digest].vectors for digest in digests))
            row = [*member, summary_key(digests), len(digests), vectors]
            connection.execute("INSERT INTO summaries VALUES (?, ?, ?, ?, ?)", row)


def format_of(path):
    with closing(sqlite3.connect(path)) as connection:
        return schema.read_format(connection)
