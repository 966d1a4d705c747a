"""Files of each format, which every later release has to open whole. They are never written again."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from edgefsl import Gallery, Recognizer
from edgefsl_runtime.gallery.store import Member
from edgefsl_runtime.gallery.transfer import read_views
from tests.gallery.format_1 import format_of, write_format_1
from tests.pictures import scene

# Plain cosines of `query.png` when the files were written. The default rule may improve; the papers' may not change.
SCORES = {
    "imprint": {"苹果": 1.0, "bolt": 0.404117, "nut": 0.371623, "mug": -0.119874},
    "attention": {"苹果": 0.999581, "bolt": 0.404117, "nut": 0.371623, "mug": -0.097724},
}


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(Path(__file__).parent / "fixtures" / "format-1", tmp_path / "old")


@pytest.mark.parametrize("migrated", [False, True])
@pytest.mark.parametrize("weights", SCORES)
def test_the_model_and_gallery_give_the_same_scores(old, weights, migrated):
    if migrated:
        with Gallery(old / "gallery.db") as gallery:
            gallery.set_setting("written", True)
    with Recognizer(old / "model", old / "gallery.db", weights=weights, metric=False) as recognizer:
        scores = {each.label: each.score for each in recognizer.predict(old / "query.png").candidates}
    assert scores == pytest.approx(SCORES[weights], abs=1e-5)


def test_the_gallery_keeps_its_views_negatives_and_history(old):
    with Recognizer(old / "model", old / "gallery.db") as recognizer:
        assert recognizer.predict(old / "query.png").label == "苹果"
        assert recognizer.gallery.counts() == {
            Member("mug"): 2,
            Member("mug", True): 1,
            Member("苹果"): 1,
            Member("", True): 1,
        }
        assert [recognizer.undo(), recognizer.undo()] == ["forget gone", "rename cup to mug"]
        assert recognizer.labels == ["bolt", "cup", "gone", "nut", "苹果"]
        assert len(list(read_views(recognizer.gallery))) == 6
        assert recognizer.enroll("new", old / "query.png").views == 1


def test_the_gallery_imports_into_another_model(old, tiny):
    tiny.import_gallery(old / "gallery.db")
    assert tiny.predict(old / "query.png").candidates[0].label == "苹果"


def test_the_default_answers_are_the_same_after_the_migration(old):
    answers = []
    for _ in range(2):
        with Recognizer(old / "model", old / "gallery.db") as recognizer:
            answers.append(recognizer.predict(old / "query.png"))
            recognizer.gallery.set_setting("written", True)
    assert (answers[0], format_of(old / "gallery.db")) == (answers[1], 2)


def test_neither_reading_nor_a_refused_edit_migrates(old, edgefsl, tmp_path):
    path, before = old / "gallery.db", (old / "gallery.db").read_bytes()
    edgefsl("gallery", "export", tmp_path / "out.db", "--gallery", path)
    edgefsl("gallery", "forget", "nothing", "--gallery", path, status=1)
    with Gallery(path) as gallery:
        gallery.verify()
        assert (gallery.last_change(), gallery.objects_lost_by_undo(), gallery.settings()) == ("forget gone", 0, {})
    assert path.read_bytes() == before


def test_a_reader_goes_on_and_an_earlier_release_is_stopped_when_another_process_migrates(old):
    path = old / "gallery.db"
    with Gallery(path) as reader, Gallery(path) as writer, closing(sqlite3.connect(path)) as earlier:
        assert reader.digests(Member("mug")) and earlier.execute("SELECT * FROM members").fetchall()
        writer.rename("mug", "jug")
        assert len(reader.digests(Member("jug"))) == 2
        for table in ("members", "changes"):
            with pytest.raises(sqlite3.OperationalError, match="no such table"):
                earlier.execute(f"DELETE FROM {table}")


def test_a_purge_follows_a_rename_that_was_made_in_format_1(old):
    with Gallery(old / "gallery.db") as gallery:
        gallery.forget("mug", purge=True)
        gallery.verify()
    assert not any(name in (old / "gallery.db").read_bytes() for name in (b"mug", b" cup"))


def test_what_format_1_allowed_and_is_no_longer_taught_survives(tiny, tmp_path):
    tiny.enroll("seed", [scene(0), scene(1)])
    first, second = views = {view.digest: view for _, view in read_views(tiny.gallery)}
    members = {("\u200b", False, first), ("ghost", True, first), ("both", False, second), ("both", True, second)}
    write_format_1(tmp_path / "odd.db", tiny.identity, [("enroll 3 objects", members)], views)
    with closing(sqlite3.connect(tmp_path / "odd.db")) as connection, connection:
        connection.execute("INSERT INTO versions VALUES ('forgotten', 4)")
    tiny.forget("seed")
    tiny.import_gallery(tmp_path / "odd.db")
    with Gallery(tmp_path / "odd.db") as gallery:
        assert gallery.read_ledger({})["forgotten"].version == 4
        assert set(gallery.pairings()) == set(tiny.gallery.pairings()) == members
        gallery.rename("\u200b", "seen")
        gallery.forget("ghost")
        gallery.forget("both", view=second)
        assert gallery.counts() == {Member("both"): 1, Member("seen"): 1}


def test_a_gallery_of_format_2_opens_whole(old, tmp_path):
    path = shutil.copy(Path(__file__).parent / "fixtures" / "format-2" / "gallery.db", tmp_path / "second.db")
    with Recognizer(old / "model", path, weights="imprint", metric=False) as recognizer:
        gallery = recognizer.gallery
        gallery.verify()
        scores = {each.label: each.score for each in recognizer.predict(old / "query.png").candidates}
        assert scores == pytest.approx(SCORES["imprint"], abs=1e-5)
        assert (gallery.fields("mug"), gallery.settings()) == ({"sku": "00123"}, {"example": {"level": 0.5}})
        assert sorted(entry.version for entry in gallery.read_ledger({}).values() if entry.pairing) == [1] * 5
        assert (gallery.redo(), "jug" in recognizer.labels) == ("rename mug to jug", True)
        undone = [recognizer.undo() for _ in range(4)]
        assert undone == ["rename mug to jug", "edit the fields of mug", "forget gone", "rename cup to mug"]


def test_a_model_folder_of_format_2_gives_the_same_whole_vector(old):
    with Recognizer(Path(__file__).parent / "fixtures" / "format-2" / "cascade") as recognizer:
        (whole,) = recognizer.embed([old / "query.png"])
    assert whole[[0, 47, 48, 111]] == pytest.approx([0.095859, 0.063703, -0.029088, -0.012910], abs=1e-5)
