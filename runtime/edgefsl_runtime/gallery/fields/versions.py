"""Fields in the sharing ledger. All of it runs inside a transaction.

Each value that a field has had is an entry of its own, with a version that is odd while it holds, as a pairing's is.
Of two that hold for one field, the higher version wins: that of the later edit.
"""

import json
import sqlite3
from collections.abc import Collection, Mapping
from typing import NamedTuple

from edgefsl_runtime.classifier.view import digest_of
from edgefsl_runtime.gallery.change import Change, Fact
from edgefsl_runtime.gallery.fields.editing import FIELDS

FIELD = "field:"
"""What their keys in a ledger start with."""
LATEST_SECOND = 2**32
"""Keeps versions within the 53 bits that messages allow, whatever the clock says."""


class FieldValue(NamedTuple):
    name: str
    field: str
    value: str

    @property
    def key(self) -> str:
        # Galleries store it, so it can never change.
        return FIELD + digest_of(json.dumps(self).encode())


def list_values(connection: sqlite3.Connection) -> dict[str, tuple[Fact, FieldValue]]:
    """Those that hold, by key."""
    values = ((holder, FieldValue(*rest)) for holder, *rest in connection.execute(FIELDS))
    return {each.key: ((holder, "field", each.field), each) for holder, each in values}


def date_values(connection: sqlite3.Connection, stored: Mapping[str, int], new: Mapping[str, Fact]) -> dict[str, int]:
    """Versions for `new` values: the time of their edit, and in any case above all that this device has seen.

    An imported value is of unknown age, so a device that joins with an old export does not undo the fleet's prices.
    """
    if not new:
        return {}
    seen = max((version for key, version in stored.items() if key.startswith(FIELD)), default=0)
    rows = connection.execute(
        "SELECT object, key, max(time) FROM edits JOIN steps ON step = id WHERE kind = 'field'"
        " AND stack != 'received' AND description NOT LIKE 'import %' GROUP BY object, key"
    )
    times = {(holder, "field", key): min(at, LATEST_SECOND) for holder, key, at in rows if isinstance(at, float)}
    return {key: max(seen + 1, int(2000 * times.get(fact, 0))) for key, fact in new.items()}


def take_values(change: Change, arrived: Collection[tuple[int, FieldValue]], versions: Mapping[Fact, int]) -> None:
    """Set the values that `arrived` with a higher version than their field's, among `versions`, has here."""
    latest = dict(versions)
    for version, (name, field, value) in sorted(arrived):
        fact = (change.holders(name)[0], "field", field)
        if (own := change.get(fact)) is None or (version, value) > (latest.get(fact, 0), own):
            change.put(fact, value)
            latest[fact] = version
