"""Galleries and archives that edgefsl cannot have written: whatever is in them, the worst outcome is our own error."""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from edgefsl import EdgeFSLError, Gallery, GalleryError, Recognizer, reembed
from edgefsl_runtime.classifier.view import View
from edgefsl_runtime.gallery.store import Member
from edgefsl_runtime.gallery.transfer import read_views
from tests.pictures import scene

CELLS = {
    "meta": ("key", "value"),
    "pictures": ("digest", "jpeg"),
    "embeddings": ("digest", "vectors"),
    "recipes": ("digest", "recipe"),
    "objects": ("id", "name"),
    "facts": ("object", "kind", "key", "value"),
    "steps": ("id", "stack", "description"),
    "edits": ("step", "object", "kind", "key", "previous"),
    "settings": ("key", "value"),
    "summaries": ("name", "negative", "key", "shots", "vectors"),
    "sqlite_sequence": ("seq",),
}
VALUES = (0, -1, 7, 2**63 - 1, 0.5, "", "mug", "../../x", "\x1b[2J", "x" * 10_000, "[" * 10_000, b"", b"\xff" * 9)
cells = st.sampled_from([(table, column) for table, columns in CELLS.items() for column in columns])
tamperings = st.one_of(
    st.tuples(st.just("set"), cells, st.integers(1, 6), st.sampled_from(VALUES)),
    st.tuples(st.just("delete"), cells, st.integers(1, 6), st.none()),
    st.tuples(st.just("flip"), st.none(), st.integers(0, 2**20), st.integers(1, 255)),
)


@pytest.fixture(scope="module")
def sound(tiny_model, tmp_path_factory):
    with Recognizer(tiny_model, tmp_path_factory.mktemp("sound") / "gallery.db") as recognizer:
        recognizer.enroll_many({"mug": [scene(0), scene(1)], "pot": scene(2), "pan": scene(3)})
        recognizer.enroll_negative(None, scene(4))
        recognizer.rename("pot", "cup")
        recognizer.gallery.set_fields({"mug": {"sku": "007"}})
        recognizer.gallery.set_setting("level", 1)
        recognizer.forget("pan")
        recognizer.forget("mug")
        recognizer.undo()
    return recognizer.gallery.path


def tamper(path, action, cell, place, value):
    if action == "flip":
        data = bytearray(path.read_bytes())
        written = [offset for offset, byte in enumerate(data) if byte]
        data[written[place % len(written)]] ^= value
        path.write_bytes(data)
        return
    table, column = cell
    columns = ", ".join(CELLS[table][:4])
    row = f"({columns}) = (SELECT {columns} FROM {table} LIMIT 1 OFFSET {place} % (SELECT count(*) FROM {table}))"
    with closing(sqlite3.connect(path, isolation_level=None)) as connection, suppress(sqlite3.IntegrityError):
        if action == "set":
            connection.execute(f"UPDATE {table} SET {column} = ? WHERE {row}", [value])
        else:
            connection.execute(f"DELETE FROM {table} WHERE {row}")


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(tampering=tamperings)
@example(tampering=("set", ("summaries", "shots"), 1, b""))
@example(tampering=("set", ("summaries", "name"), 1, "\x1b[2J"))
@example(tampering=("set", ("sqlite_sequence", "seq"), 1, ""))
@example(tampering=("set", ("pictures", "digest"), 1, b""))
def test_a_tampered_gallery_works_or_is_refused(tiny_model, sound, tampering):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(shutil.copy(sound, folder))
        tamper(path, *tampering)
        tampered = path.read_bytes()
        with Recognizer(tiny_model) as other:
            try:
                other.import_gallery(path)
            except EdgeFSLError:
                assert other.labels == []
            other.gallery.verify()
        with suppress(EdgeFSLError), Recognizer(gallery=path) as recognizer:
            readings = (
                lambda: recognizer.predict(scene(0)).to_dict(),
                lambda: recognizer.check(sheet=Path(folder, "sheet.png")).to_dict(),
                lambda: [vars(each) for each in recognizer.gallery.objects()],
                lambda: [vars(each) for each in recognizer.similar_views(scene(0), "mug")],
                lambda: recognizer.export_gallery(Path(folder, "archive.db")),
                recognizer.gallery.last_change,
                recognizer.gallery.settings,
                recognizer.gallery.verify,
            )
            for reading in readings:
                with suppress(EdgeFSLError):
                    json.dumps(reading(), allow_nan=False)
            with suppress(EdgeFSLError):
                assert all(name.isprintable() and len(name) <= 200 for name in recognizer.labels)
            assert path.read_bytes() == tampered
            edits = (
                lambda: recognizer.enroll("mug", scene(5)),
                lambda: recognizer.rename("cup", "mug", merge=True),
                *[recognizer.undo] * 4,
                *[recognizer.gallery.redo] * 2,
                lambda: reembed(recognizer.gallery),
                lambda: recognizer.forget("mug", purge=True),
            )
            for edit in edits:
                with suppress(EdgeFSLError):
                    edit()
        assert {each.name for each in Path(folder).iterdir()} <= {"gallery.db", "archive.db", "sheet.png"}


def test_an_archive_whose_picture_is_no_picture_is_refused(tiny, sound, tmp_path):
    with Gallery(sound) as source, Gallery(tmp_path / "archive.db") as archive:
        views = [view for _, view in read_views(source)]
        archive.add([(Member("a"), views[0]), (Member("b"), View(b"<script>", views[1].vectors))], source.model())
    with pytest.raises(GalleryError, match=r"archive\.db is damaged"):
        tiny.import_gallery(tmp_path / "archive.db")
    assert tiny.labels == []
