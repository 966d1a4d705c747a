"""Objects' fields as a CSV sheet: a column `name`, and one for each field."""

import csv
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from edgefsl_runtime.common.atomic import expand_home, replacing
from edgefsl_runtime.errors import GalleryError, InputError
from edgefsl_runtime.gallery.fields.editing import NAME_COLUMN, check_value, clean_key
from edgefsl_runtime.gallery.store import Gallery
from edgefsl_runtime.results.names import fold_name

MAX_SHEET_BYTES = 64 * 2**20
_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 50
# What a spreadsheet would run as a formula, or turn into a date or a shorter number. An apostrophe before it keeps it
# text. Text that starts with apostrophes of its own gets one more, so that reading gives back what was written.
_AT_RISK = re.compile(
    r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r\n]|(?!(?:0|[1-9]\d{0,10})(?:[.,]\d+)?\Z)\d[\d .,/:\-]*(?:[eE][+-]?\d+)?\Z)"
)

_Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""


@dataclass(frozen=True)
class UnmatchedRow:
    line: int
    name: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.name!r:.200}" if self.name else f"line {self.line}: no name"


@dataclass(frozen=True)
class SheetReport:
    objects: int
    """How many objects have a row."""
    changed: int
    """How many fields have a new value."""
    removed: int
    """How many fields went, as their cell is empty."""
    unmatched: tuple[UnmatchedRow, ...]

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "message": str(self)}

    def __str__(self) -> str:
        removed = f", removed for an empty cell: {self.removed}" if self.removed else ""
        unmatched = f" Rows that match no object: {len(self.unmatched)}." if self.unmatched else ""
        return f"Objects in the sheet: {self.objects}. Fields changed: {self.changed}{removed}.{unmatched}"


def load_sheet(gallery: Gallery, path: str | os.PathLike[str]) -> SheetReport:
    try:
        with expand_home(path).open("rb") as file:
            content = file.read(MAX_SHEET_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return apply_sheet(gallery, content)


def apply_sheet(gallery: Gallery, content: bytes) -> SheetReport:
    """Set the fields in a sheet's columns for the objects in its rows, as one change. Other fields stay."""
    if len(content) > MAX_SHEET_BYTES:
        raise InputError(f"A sheet can have at most {MAX_SHEET_BYTES >> 20} MB.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f'Line {line} of the sheet is not UTF-8 text. Save it as "CSV UTF-8".') from None
    by_folded: dict[str, list[str]] = defaultdict(list)
    for each in gallery.objects():
        by_folded[fold_name(each.name)].append(each.name)
    objects: dict[str, dict[str, str]] = {}
    lines: dict[str, int] = {}
    unmatched = []
    for line, typed, fields in _records(text):
        alike = by_folded.get(fold_name(typed), [])
        if len(alike) > 1 and typed not in alike:
            raise InputError(f"On line {line}, {typed!r} could be {alike[0]!r} or {alike[1]!r}. Spell it as one.")
        if not alike:
            unmatched.append(UnmatchedRow(line, typed))
        elif objects.setdefault(name := typed if typed in alike else alike[0], fields) != fields:
            raise InputError(f"Lines {lines[name]} and {line} give {name!r} different values. Remove one.")
        else:
            lines[name] = line
    if not objects:
        first = f" ({unmatched[0]})" if unmatched else ""
        raise InputError(f"No row of the sheet names an object of the gallery{first}. Teach the objects first.")
    return SheetReport(len(objects), *gallery.set_fields(objects), tuple(unmatched))


def write_sheet(gallery: Gallery) -> bytes:
    """Every object with its fields. The byte order mark is what makes Excel read it as UTF-8."""
    with gallery.snapshot():
        names, objects = [each.name for each in gallery.objects()], gallery.all_fields()
    keys = sorted({key for fields in objects.values() for key in fields})
    rows = [[NAME_COLUMN, *keys], *([name, *(objects.get(name, {}).get(key, "") for key in keys)] for name in names)]
    text = io.StringIO()
    # All in quotes, or a spreadsheet that splits at semicolons too would find a formula after one.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerows([f"'{cell}" if _AT_RISK.match(cell) else cell for cell in row] for row in rows)
    return text.getvalue().encode("utf-8-sig")


def save_sheet(gallery: Gallery, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    path = expand_home(path)
    gallery.require_other_file(path, overwrite=overwrite)
    try:
        with replacing(path) as new:
            new.write_bytes(write_sheet(gallery))
    except OSError as error:
        raise GalleryError(f"Cannot write {path}: {error.strerror}.") from None


def _records(text: str) -> Iterator[tuple[int, str, dict[str, str]]]:
    """The line, name and fields of each row under the header. An empty cell is an empty value."""
    header_line, delimiter = _find_header(text)
    (_, header), *rows = (row for row in _rows(text, delimiter) if row[0] >= header_line)
    columns = {fold_name(cell): at for at, cell in enumerate(header) if cell}
    if twice := [cell for at, cell in enumerate(header) if cell and columns[fold_name(cell)] != at]:
        raise InputError(f"The sheet has two columns called {twice[0]!r}. Remove or rename one.")
    name_at = columns.pop(NAME_COLUMN)
    keys = {at: clean_key(" ".join(header[at].split())) for at in columns.values()}
    for line, cells in rows:
        if not any(cells) or cells == header:
            continue
        if stray := [cell for at, cell in enumerate(cells) if cell and at != name_at and at not in keys]:
            raise InputError(
                f"On line {line}, {stray[0]!r:.40} is in a column with no heading. "
                f"Give it one, or put quotes around a value that holds {delimiter!r}."
            )
        fields = {key: cells[at] for at, key in keys.items() if at < len(cells)}
        try:
            for key, value in fields.items():
                check_value(key, value)
        except InputError as error:
            raise InputError(f"Line {line}: {error}") from None
        yield line, cells[name_at].strip() if name_at < len(cells) else "", fields


def _find_header(text: str) -> tuple[int, str]:
    """The line of the first row that has `name` and another heading, and the delimiter that makes it so."""
    found = []
    for delimiter in _DELIMITERS:
        for line, cells in _rows(text, delimiter, strict=False):
            if line > _MOST_TITLE_ROWS:
                break
            if NAME_COLUMN in map(fold_name, cells) and sum(map(bool, cells)) > 1:
                found.append((line, delimiter))
                break
    if not found:
        raise InputError("The sheet needs a header row with a column `name`, and one for each field, such as `price`.")
    return min(found)


def _rows(text: str, delimiter: str, *, strict: bool = True) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, [_unguarded(cell) if cell.strip() else "" for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"Line {line} of the sheet is not CSV ({error}). Look for a stray quote.") from None


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _AT_RISK.match(cell) else cell
