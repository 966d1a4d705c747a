"""Views whose embeddings were made by an older recipe, or a newer one."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from edgefsl import Gallery, GalleryError, Recognizer, SourceError
from edgefsl_runtime.classifier.view import PLAIN, RECIPE, ROWS_PER_VIEW, View
from edgefsl_runtime.embedding.views import Shot, embed_shots
from edgefsl_runtime.enrollment import reembedding
from edgefsl_runtime.gallery import embeddings
from edgefsl_runtime.gallery.store import Member
from tests.pictures import scene


def fill(path, tiny, monkeypatch, recipe):
    """Objects a and b, and c in the history, as a release with three rows to a view and two to a summary keeps them."""
    shots = [Shot.of(scene(seed), 32) for seed in range(3)]
    views = [View(view.jpeg, view.vectors[[PLAIN] * 3], recipe) for view in embed_shots(shots, tiny.embedder)]
    with monkeypatch.context() as patch, Gallery(path) as gallery:
        patch.setattr("edgefsl_runtime.gallery.reader.RECIPE", recipe)
        patch.setattr(embeddings, "RECIPE", recipe)
        patch.setattr(embeddings, "ROWS_PER_VIEW", 3)
        patch.setattr(embeddings, "summarise", lambda views: np.mean(list(views), axis=0)[:2])
        gallery.add(zip(map(Member, "abc"), views, strict=True), tiny.identity)
        gallery.forget("c")
    return views


@pytest.fixture
def old(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(reembedding, "UNCHANGED_ROWS", {})
    return tmp_path / "old.db", fill(tmp_path / "old.db", tiny, monkeypatch, RECIPE - 1)


def assert_renewed(gallery, views):
    stored = gallery.vectors([view.digest for view in views], 48)
    assert stored.shape[1] == ROWS_PER_VIEW
    np.testing.assert_array_equal(stored[:, PLAIN], [view.vectors[PLAIN] for view in views])
    assert not np.allclose(stored[:, 1], stored[:, PLAIN])
    gallery.verify()


def best(recognizer, count=2):
    return [recognizer.predict(scene(seed)).candidates[0].label for seed in range(count)]


def test_opening_embeds_old_views_again_once_and_is_no_step(old, caplog):
    path, views = old
    for _ in range(2):
        with Recognizer(gallery=path) as recognizer:
            assert_renewed(recognizer.gallery, views)
    assert caplog.text.count("3 views again") == 1
    with Recognizer(gallery=path) as recognizer:
        assert recognizer.undo() == "forget c"
        assert best(recognizer, 3) == ["a", "b", "c"]


def test_only_the_rows_that_have_changed_are_embedded(tiny, monkeypatch):
    [view] = embed_shots([Shot.of(scene(0), 32)], tiny.embedder)
    counts, embed = [], tiny.embedder.embed
    monkeypatch.setattr(tiny.embedder, "embed", lambda images: counts.append(len(images)) or embed(images))
    renewed, current = reembedding._renew([View(view.jpeg, view.vectors[:11], 1), view], tiny.embedder)
    assert counts == [ROWS_PER_VIEW - 11]
    np.testing.assert_array_equal([*renewed.vectors[:11], *current.vectors], [*view.vectors[:11], *view.vectors])
    np.testing.assert_allclose(renewed.vectors, view.vectors, atol=0.03)


def test_a_failure_midway_leaves_the_file_as_it_was(old, monkeypatch):
    def fail(views, embedder):
        yield next(iter(views))
        raise SourceError("Stopped.")

    before = old[0].read_bytes()
    monkeypatch.setattr(reembedding, "_renew", fail)
    with pytest.raises(SourceError):
        Recognizer(gallery=old[0])
    assert old[0].read_bytes() == before


def test_commands_that_need_no_model_work_on_old_views(old, edgefsl, tiny, tmp_path):
    path, views = old
    for command in (["rename", "a", "z"], ["forget", "b"], ["undo"], ["undo"], ["redo"], ["export", tmp_path / "out"]):
        edgefsl("gallery", *command, "--gallery", path)
    assert [each["name"] for each in edgefsl("gallery", "list", "--json", "--gallery", path).records] == ["b", "z"]
    with Gallery(path) as gallery:
        gallery.verify()
        assert len(gallery.stored_digests(outdated=True)) == 3
    tiny.import_gallery(tmp_path / "out")
    assert_renewed(tiny.gallery, views[:2])
    assert best(tiny) == ["z", "b"]


def test_old_views_that_turn_up_later_are_embedded_again(old, tiny):
    tiny.enroll("before", scene(8))
    shutil.copyfile(old[0], tiny.gallery.path)
    tiny.enroll("after", scene(9))
    assert_renewed(tiny.gallery, old[1])
    assert best(tiny) == ["a", "b"]


@pytest.mark.parametrize("locked", ["file", "folder"])
def test_a_read_only_gallery_is_recognised_from_a_copy(old, monkeypatch, locked):
    path, views = old
    before, read_only = path.read_bytes(), path if locked == "file" else path.parent
    monkeypatch.setattr(os, "access", lambda asked, mode: Path(asked) != read_only)  # no permission binds root
    with Recognizer(gallery=path) as recognizer:
        assert_renewed(recognizer.gallery, views)
        assert best(recognizer) == ["a", "b"]
        with pytest.raises(GalleryError, match="readonly"):
            recognizer.enroll("lost with the copy", scene(9))
    assert path.read_bytes() == before


def test_a_newer_recipe_asks_for_an_upgrade(tiny, tmp_path, monkeypatch):
    fill(tmp_path / "new.db", tiny, monkeypatch, RECIPE + 1)
    for attempt in (lambda path: Recognizer(gallery=path), tiny.import_gallery):
        with pytest.raises(GalleryError, match="Upgrade edgefsl"):
            attempt(tmp_path / "new.db")
