"""What devices tell each other about a shared gallery. All that arrives is checked as a stranger's would be."""

import io
from collections.abc import Iterable
from typing import Annotated, Literal

from PIL import Image
from pydantic import BaseModel, Field

from edgefsl_runtime.classifier.view import digest_of
from edgefsl_runtime.embedding.views import PICTURE_SIDE, Shot
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.fields.editing import check_value, clean_key
from edgefsl_runtime.gallery.fields.versions import FIELD, FieldValue
from edgefsl_runtime.gallery.ledger import Entry, Ledger, Pairing
from edgefsl_runtime.gallery.store import EMPTY_SCENE
from edgefsl_runtime.results.names import clean_name

MAX_LEDGER_BYTES = 32 * 2**20
MAX_PICTURE_BYTES = 2 * 2**20

_Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
_Version = Annotated[int, Field(gt=0, lt=2**53)]


class _Message(BaseModel):
    format: Literal[1]
    present: list[tuple[str, bool, _Hash, _Version]]
    """Name, whether negative, digest, version."""
    gone: dict[_Hash, _Version]
    wanted: list[_Hash]
    """Pictures that the sender needs and the broker lacks."""
    # Release 0.2.0 passes over these two.
    fields: list[tuple[str, str, str, _Version]] = []
    """Name, key, value, version."""
    fields_gone: dict[_Hash, _Version] = {}


def write_ledger(ledger: Ledger, wanted: Iterable[str] = ()) -> bytes:
    entries = sorted(ledger.items())
    present = [(it.name, it.negative, it.digest, entry.version) for _, entry in entries if (it := entry.pairing)]
    gone = {key: entry.version for key, entry in entries if not (entry.pairing or entry.field)}
    message = _Message(
        format=1,
        present=present,
        gone={key: version for key, version in gone.items() if not key.startswith(FIELD)},
        wanted=sorted(wanted),
        fields=[(*entry.field, entry.version) for _, entry in entries if entry.field],
        fields_gone={key.removeprefix(FIELD): version for key, version in gone.items() if key.startswith(FIELD)},
    )
    return message.model_dump_json(exclude_defaults=True).encode()


def parse_ledger(payload: bytes) -> tuple[Ledger, list[str]]:
    """A ledger, and the pictures that its sender wants."""
    try:
        message = _Message.model_validate_json(payload if len(payload) <= MAX_LEDGER_BYTES else b"", strict=True)
    except ValueError:
        raise InputError("it is not a ledger of format 1") from None
    ledger = {key: Entry(version) for key, version in message.gone.items()}
    names = {name for name, negative, _, _ in message.present if not (name == EMPTY_SCENE and negative)}
    if any(clean_name(name) != name for name in names):
        raise InputError("a name in it is not in its plain form")
    for name, negative, digest, version in message.present:
        pairing = Pairing(name, negative, digest)
        ledger[pairing.key] = Entry(version, pairing)
    ledger |= {FIELD + key: Entry(version) for key, version in message.fields_gone.items()}
    for name, key, value, version in message.fields:
        check_value(key, value)
        field = FieldValue(name, key, value)
        if (clean_name(name), clean_key(key)) != (name, key):
            raise InputError("a field in it is not in its plain form")
        ledger[field.key] = Entry(version, field=field)
    if any(entry.version % 2 != bool(entry.pairing or entry.field) for entry in ledger.values()):
        raise InputError("its versions contradict it")
    return ledger, message.wanted


def parse_picture(payload: bytes, digest: str, size: int) -> Shot:
    """A view's picture, ready to embed at `size` pixels. Pictures travel, not embeddings, so any model can use them."""
    if len(payload) > MAX_PICTURE_BYTES or digest_of(payload) != digest:
        raise InputError("it is not the picture that its topic names")
    try:
        with Image.open(io.BytesIO(payload), formats=["JPEG"]) as picture:
            fits = max(picture.size) <= PICTURE_SIDE
    except (OSError, ValueError, Image.DecompressionBombError):
        fits = False
    if not fits:
        raise InputError(f"it is not a JPEG of at most {PICTURE_SIDE} pixels a side")
    return Shot.from_jpeg(payload, size)
