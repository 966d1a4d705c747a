"""What may be a field, and setting fields. All that takes a connection runs inside a transaction."""

import logging
import re
import sqlite3
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.change import Change
from edgefsl_runtime.results.names import fold_name, is_name

log = logging.getLogger(__name__)

NAME_COLUMN = "name"
MAX_KEY_LENGTH = 100
MAX_VALUE_LENGTH = 4000
FIELDS = (
    "SELECT id, CAST(name AS TEXT), CAST(key AS TEXT), CAST(value AS TEXT) FROM objects CROSS JOIN facts"
    " ON object = id AND kind = 'field'"
)
_FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")  # controls but tabs and line breaks

Edits = Mapping[str, str | None]
"""New values by key. None or an empty text removes a field."""


@lru_cache(256)
def clean_key(key: str) -> str:
    """`key` in composed Unicode without outer blanks."""
    if not (is_name(key) and fold_name(key)) or len(key) > MAX_KEY_LENGTH:
        raise InputError(f"A field is called by 1 to {MAX_KEY_LENGTH} characters on one line, not by {key!r:.40}.")
    if fold_name(key) == NAME_COLUMN:
        raise InputError(f"A field cannot be called {key!r}, as that column of a sheet holds the object's own name.")
    return unicodedata.normalize("NFC", key).strip()


def check_value(key: str, value: object) -> None:
    if not isinstance(value, str):
        raise InputError(f"The value of {key!r} must be text, not {type(value).__name__}.")
    if len(value) > MAX_VALUE_LENGTH:
        raise InputError(f"The value of {key!r} can have at most {MAX_VALUE_LENGTH} characters.")
    if _FORBIDDEN.search(value):
        raise InputError(f"The value of {key!r} holds a control character or is not valid Unicode.")


def read_fields(connection: sqlite3.Connection) -> dict[str, dict[str, str]]:
    """The fields of every object that has any, by its name."""
    objects: dict[str, dict[str, str]] = defaultdict(dict)
    for _, name, key, value in connection.execute(FIELDS):
        objects[name][key] = value
    return dict(objects)


def put_fields(change: Change, objects: Mapping[str, Edits], *, overwrite: bool = True) -> None:
    """Edit objects that exist. A key takes the spelling that is in use, so that `Price` and `price` are one field."""
    stored = read_fields(change.connection) if objects else {}
    fold = lru_cache(None)(fold_name)
    in_use = {fold(key): key for fields in stored.values() for key in fields}
    kept = []
    for name, edits in objects.items():
        holder, own = change.holders(name)[0], stored.get(name, {})
        spellings = {fold(key): key for key in own}
        for key, value in edits.items():
            if (key := clean_key(key)) not in own:
                key = spellings.get(fold(key)) or in_use.setdefault(fold(key), key)
            if value is not None:
                check_value(key, value)
            if overwrite or key not in own:
                change.put((holder, "field", key), value or None)
            elif own[key] != value:
                kept.append((name, key, own[key], value))
    warn_of_kept(kept)


def warn_of_kept(kept: list[tuple[str, str, str, str | None]]) -> None:
    """Where two objects became one and differed: the name, the key, the value that stays and the other."""
    if kept:
        more = f" So do {len(kept) - 1} more fields that differ." if len(kept) > 1 else ""
        log.warning("%s keeps its own %s, %r, and does not take %r.%s", *kept[0], more)
