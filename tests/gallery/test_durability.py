"""Kills, full disks, damage, and other processes."""

import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from edgefsl import Gallery, GalleryError, Recognizer
from edgefsl_runtime.gallery import database
from tests.gallery.killing import kill_writers, survivors
from tests.pictures import scene


def test_a_killed_writer_loses_nothing_that_it_acknowledged(tiny_model, tmp_path):
    assert len(list(kill_writers(tmp_path, tiny_model, 12))) == 12  # it checks the file after each


def test_a_full_disk_leaves_the_gallery_as_it_was(tiny):
    tiny.enroll("old", scene(0))
    with tiny.gallery.database.reading() as connection:
        connection.execute("PRAGMA max_page_count = 1")  # SQLite takes the file's present size as the limit
    with pytest.raises(GalleryError, match="full"):
        tiny.enroll("new", [scene(seed) for seed in range(1, 6)])
    assert survivors(tiny.gallery.path) == {"old": 1}
    assert tiny.labels == ["old"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:60],
        lambda data: data[: len(data) // 2],
        lambda data: data[:-100],
        lambda data: b"not a gallery" * 100,
        lambda data: data[:4096] + bytes(len(data) - 4096),
    ],
)
def test_damage_is_reported_and_the_file_kept(tiny, damage):
    tiny.enroll_many({"a": scene(0), "b": scene(1)})
    tiny.close()
    path = tiny.gallery.path
    damaged = damage(path.read_bytes())
    path.write_bytes(damaged)
    with pytest.raises(GalleryError, match=r"damaged|empty file"), Recognizer(tiny.model.folder, path) as recognizer:
        recognizer.enroll("c", scene(2))
    assert path.read_bytes() == damaged


def test_a_dead_gallerys_journal_is_not_replayed_into_a_new_one(tiny):
    tiny.enroll("old", [scene(seed) for seed in range(5)])
    journal = tiny.gallery.path.with_name("gallery.db-journal")
    with closing(sqlite3.connect(tiny.gallery.path)) as writer:
        writer.executescript(
            "PRAGMA cache_size = 1; BEGIN; DELETE FROM facts; UPDATE pictures SET jpeg = zeroblob(1e6)"
        )
        left_behind = journal.read_bytes()
    tiny.gallery.path.unlink()
    journal.write_bytes(left_behind)
    tiny.enroll("new", scene(9))
    assert survivors(tiny.gallery.path) == {"new": 1}


@pytest.mark.parametrize("change", ["shots = 0", "shots = 9", "vectors = x'00'"])
def test_a_damaged_summary_is_reported(tiny, change):
    tiny.enroll("a", scene(0))
    with closing(sqlite3.connect(tiny.gallery.path, isolation_level=None)) as connection:
        connection.execute(f"UPDATE summaries SET {change}")
    with pytest.raises(GalleryError, match="damaged"), Recognizer(gallery=tiny.gallery.path) as recognizer:
        recognizer.predict(scene(0))


def test_a_flipped_bit_in_an_embedding_is_noticed(tiny):
    tiny.enroll("a", scene(0))
    stored = tiny.embed([scene(0)]).tobytes()[:16]
    tiny.close()
    path = tiny.gallery.path
    path.write_bytes(path.read_bytes().replace(stored, bytes([stored[0] ^ 1]) + stored[1:]))
    with pytest.raises(GalleryError, match="checksum"), Recognizer(gallery=path) as recognizer:
        recognizer.predict(scene(0))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA application_id = 5", "another program"),
        ("PRAGMA user_version = 99", "Upgrade edgefsl"),
        ("CREATE TRIGGER t AFTER INSERT ON steps BEGIN DELETE FROM pictures; END", "not a gallery's"),
    ],
)
def test_a_foreign_database_is_refused(tiny, statement, message):
    tiny.enroll("a", scene(0))
    with closing(sqlite3.connect(tiny.gallery.path)) as connection:
        connection.execute(statement)
    with pytest.raises(GalleryError, match=message), Gallery(tiny.gallery.path) as gallery:
        gallery.objects()


def test_changes_from_another_process_show_without_a_restart(tiny, tiny_model):
    assert tiny.predict(scene(0)).candidates == ()
    script = (
        "import sys, numpy, edgefsl; edgefsl.Recognizer(*sys.argv[1:]).enroll('mug', numpy.eye(9, dtype='u1') * 255)"
    )
    subprocess.run([sys.executable, "-c", script, tiny_model, tiny.gallery.path], check=True)
    assert tiny.predict(scene(0)).candidates[0].label == "mug"


EDITOR = """
import sys, edgefsl
from tests.pictures import scene
model, gallery, own = sys.argv[1:]
with edgefsl.Recognizer(model, gallery) as writer:
    for number in range(4):
        writer.enroll_many({f"{own}{number}{part}": scene(number) for part in "abc"})
        writer.rename(f"{own}{number}a", f"{own}{number}z")
        writer.forget(f"{own}{number}b")
"""


def test_a_stream_sees_whole_changes_of_two_other_processes_and_no_write_is_lost(tiny, tiny_model):
    def frames():
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            time.sleep(0.002)
            yield scene(0)

    states = [set()]
    for number in range(4):
        done = states[-1]
        states += [done | {f"{number}{part}" for part in parts} for parts in ("abc", "zbc", "zc")]
    reached = {"x": 0, "y": 0}
    with ExitStack() as running, Recognizer(tiny_model, tiny.gallery.path, candidates=99) as reader:
        for own in reached:
            command = [sys.executable, "-c", EDITOR, tiny_model, tiny.gallery.path, own]
            running.enter_context(subprocess.Popen(command, cwd=Path(__file__).parents[2]))
        for result in reader.stream(frames()):
            for own in reached:
                seen = {each.label[1:] for each in result.predictions[0].candidates if each.label[0] == own}
                reached[own] = states.index(seen, reached[own])  # a state of that writer's, and never an earlier one
            if min(reached.values()) == len(states) - 1:
                break
    assert survivors(tiny.gallery.path) == {own + name: 1 for own in "xy" for name in states[-1]}
    assert min(reached.values()) == len(states) - 1


def test_recognition_goes_on_while_a_writer_holds_the_lock(tiny):
    tiny.enroll("a", scene(0))
    with closing(sqlite3.connect(tiny.gallery.path)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        assert tiny.predict(scene(0)).candidates[0].label == "a"


def test_a_change_shows_after_the_file_has_long_been_still(tiny):
    tiny.enroll("a", scene(0))
    os.utime(tiny.gallery.path, (1e9, 1e9))
    assert tiny.labels == tiny.labels == ["a"]
    with Gallery(tiny.gallery.path) as other:
        other.rename("a", "b")
    assert tiny.labels == ["b"]


def test_a_replaced_file_is_picked_up(tiny, tiny_model, tmp_path):
    tiny.enroll("a", scene(0))
    with Recognizer(tiny_model, tmp_path / "other.db") as other:
        other.enroll("b", scene(1))
    shutil.move(tmp_path / "other.db", tiny.gallery.path)
    assert tiny.labels == ["b"]


@pytest.fixture
def served(tiny, tiny_model, tmp_path):
    """A recogniser on an archive, and the bytes of a later one, which SQLite's own counter cannot tell from it."""
    tiny.enroll_many({"cup": [scene(0), scene(1)], "pot": scene(2)})
    tiny.export_gallery(tmp_path / "served.db")
    tiny.rename("cup", "mug")
    tiny.export_gallery(tmp_path / "later.db")
    with Recognizer(tiny_model, tmp_path / "served.db") as recognizer:
        assert recognizer.labels == ["cup", "pot"]
        yield recognizer, (tmp_path / "later.db").read_bytes()


@pytest.mark.parametrize("looks_first", [False, True])
def test_a_file_that_is_copied_over_the_gallery_is_served_and_edited_afresh(served, looks_first):
    recognizer, later = served
    recognizer.gallery.path.write_bytes(later)
    assert not looks_first or recognizer.labels == ["mug", "pot"]
    recognizer.enroll("new", scene(3))
    assert survivors(recognizer.gallery.path) == {"mug": 2, "pot": 1, "new": 1}


@pytest.mark.parametrize("copied", [0, 50, 8192, -100])
def test_a_half_copied_file_is_waited_for(served, copied):
    recognizer, later = served
    with recognizer.gallery.path.open("wb", buffering=0) as file:
        file.write(later[:copied])
        assert recognizer.labels == ["cup", "pot"]
        rest = threading.Timer(0.2, file.write, [later[copied:]])
        rest.start()
        recognizer.enroll("new", scene(3))
        rest.join()
    assert survivors(recognizer.gallery.path) == {"mug": 2, "pot": 1, "new": 1}


def test_copies_that_cut_into_one_read_after_another_are_outlasted(served, monkeypatch):
    recognizer, later = served
    path, summaries, cuts = recognizer.gallery.path, recognizer.gallery.summaries, [8192, 4096, 12288]

    def torn():
        if not cuts:
            return summaries()
        path.write_bytes(later[: cuts.pop()])
        threading.Timer(0.1, path.write_bytes, [later]).start()
        return summaries()

    monkeypatch.setattr(recognizer.gallery, "summaries", torn)
    path.write_bytes(later)
    assert (recognizer.labels, cuts) == (["mug", "pot"], [])


def test_a_copy_that_never_ends_is_reported(served, monkeypatch):
    recognizer, later = served
    recognizer.gallery.path.write_bytes(later[:8192])
    monkeypatch.setattr(database, "COPY_TIMEOUT", 0)
    with pytest.raises(GalleryError, match="damaged"):
        recognizer.predict(scene(0))


@pytest.mark.parametrize("index", ["objects_by_name", "summaries_by_key", None])
def test_the_doctor_finds_pages_of_two_files_mixed(served, edgefsl, index):
    recognizer, later = served
    with closing(sqlite3.connect(path := recognizer.gallery.path, isolation_level=None)) as connection:
        if index is None:  # a table and its index together, which SQLite's own check passes
            connection.execute("UPDATE objects SET name = 'mug' WHERE name = 'cup'")
        else:
            (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [index]).fetchone()
            mixed = bytearray(path.read_bytes())
            mixed[4096 * (page - 1) : 4096 * page] = later[4096 * (page - 1) : 4096 * page]
            path.write_bytes(mixed)
    assert "is damaged" in edgefsl("doctor", "--gallery", path, status=1).out
