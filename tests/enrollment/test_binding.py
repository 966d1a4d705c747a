"""A gallery belongs to one model, and can move to another, or to another gallery."""

import shutil

import pytest

from edgefsl import GalleryError, InputError, ModelError, Recognizer, reembed
from edgefsl_runtime.model import presets
from tests.gallery.test_editing import scores, shots
from tests.pictures import photos, scene
from tests.tiny import make_tiny_model


@pytest.mark.parametrize("difference", [{"seed": 1}, {"mean": 0.4}, {"size": 40}])
def test_another_model_or_preprocessing_is_refused_until_reembedded(tiny, tmp_path, difference):
    tiny.enroll_many({"a": scene(0), "b": scene(1), "gone": scene(2)})
    tiny.forget("gone")
    other = make_tiny_model(tmp_path / "other", **difference)
    with pytest.raises(GalleryError, match="gallery reembed"):
        Recognizer(other, tiny.gallery.path)

    assert reembed(tiny.gallery, other) == 3

    with Recognizer(gallery=tiny.gallery.path) as moved:
        assert (moved.undo(), moved.labels, moved.undo()) == (None, ["a", "b"], "forget gone")
        assert moved.model.folder == other
        assert [moved.predict(scene(seed)).label for seed in range(3)] == ["a", "b", "gone"]
    with pytest.raises(GalleryError, match="gallery reembed"):
        tiny.enroll("late", scene(3))


def test_a_model_folder_may_move(tmp_path):
    with Recognizer(make_tiny_model(tmp_path / "here"), tmp_path / "g.db") as recognizer:
        recognizer.enroll("a", scene(0))
    shutil.move(tmp_path / "here", tmp_path / "there")
    with pytest.raises(ModelError, match="no longer at"):
        Recognizer(gallery=tmp_path / "g.db")
    with Recognizer(tmp_path / "there", tmp_path / "g.db") as recognizer:
        assert recognizer.labels == ["a"]


def test_a_gallery_keeps_its_preset_when_the_name_moves_on(tmp_path, monkeypatch):
    with Recognizer("default", tmp_path / "g.db") as recognizer:
        recognizer.enroll("can", photos("can", 1))
    monkeypatch.setitem(presets.PRESETS, "default", "a-later-model")
    for model in ("default", None):
        with Recognizer(model, tmp_path / "g.db") as recognizer:
            assert recognizer.predict(photos("can", 1, seed=1)[0]).label == "can"


def test_export_then_import_gives_the_same_answers_and_merges(tiny, tiny_model, tmp_path):
    tiny.enroll_many({"a": [scene(0), scene(1)], "b": scene(2), "private": scene(3)})
    (private,) = tiny.gallery.pictures("private")
    tiny.forget("private")
    tiny.enroll_negative(None, scene(4))
    assert tiny.export_gallery(tmp_path / "out.db") == 2
    assert private[-200:] not in (tmp_path / "out.db").read_bytes()

    with Recognizer(tiny_model) as other:
        other.enroll("a", scene(0))
        other.import_gallery(tmp_path / "out.db")
        assert scores(other) == scores(tiny)
        assert other.gallery.counts() == tiny.gallery.counts()
        assert sum(report.views for report in other.import_gallery(tmp_path / "out.db")) == 0
        other.undo()
        assert shots(other) == {"a": 1}


def test_import_embeds_again_for_another_model(tiny, tmp_path):
    tiny.enroll_many({"a": scene(0), "b": scene(1)})
    with Recognizer(make_tiny_model(tmp_path / "wider", seed=1, dimension=64)) as other:
        other.import_gallery(tiny.gallery.path)
        assert [other.predict(scene(seed)).label for seed in range(2)] == ["a", "b"]


def test_export_overwrites_nothing_unasked_and_import_refuses_rubbish(tiny, tmp_path):
    tiny.enroll("a", scene(0))
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        tiny.export_gallery(tmp_path / "notes")
    with pytest.raises(InputError, match="gallery itself"):
        tiny.export_gallery(tiny.gallery.path, overwrite=True)
    with pytest.raises(GalleryError, match="not an edgefsl gallery"):
        tiny.import_gallery(tmp_path / "notes")
    with pytest.raises(InputError, match="no file"):
        tiny.import_gallery(tmp_path / "missing")
    assert (tmp_path / "notes").read_text() == "mine"
    assert shots(tiny) == {"a": 1}
