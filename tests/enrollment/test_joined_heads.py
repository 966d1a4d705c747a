"""Teaching a cascade."""

import numpy as np
import pytest

from edgefsl import Recognizer
from edgefsl_runtime.errors import GalleryError
from tests.cascades import OBJECTS, ROWS, LargeNetwork, doubt_everything
from tests.pictures import photos, save_photos

QUERY = photos("can", 1, seed=5)[0]


@pytest.fixture
def cascade(tiny_cascade, tmp_path, monkeypatch):
    doubt_everything(monkeypatch)
    with Recognizer(tiny_cascade, tmp_path / "gallery.db", "cpu") as recognizer:
        yield recognizer


def large_rows(recognizer):
    return recognizer.gallery.database.select("SELECT digest FROM embeddings WHERE digest LIKE '%/%'")


def test_teaching_does_not_wait_and_each_row_is_embedded_once(cascade, tiny_cascade):
    large = LargeNetwork(cascade)
    large.free.clear()
    for name, images in OBJECTS.items():
        cascade.enroll(name, images)
    assert cascade.labels == sorted(OBJECTS)
    large.free.set()
    answer = cascade.predict(QUERY)
    assert large.pictures == ROWS + 1
    with Recognizer(tiny_cascade, cascade.gallery.path) as later:
        large = LargeNetwork(later)
        assert (later.predict(QUERY), large.pictures) == (answer, 1)
    cascade.gallery.verify()


def test_the_small_networks_gallery_opens_and_gives_the_same_answer(cascade, tiny, tiny_cascade):
    tiny.enroll_many(OBJECTS)
    with Recognizer(tiny_cascade) as own:
        own.enroll_many(dict(reversed(OBJECTS.items())))
        assert cascade.predict(QUERY) == own.predict(QUERY) != tiny.predict(QUERY)


def test_a_purge_erases_the_large_networks_rows(cascade):
    cascade.enroll_many(OBJECTS)
    cascade.wait_for_large_network()
    cascade.forget("can", purge=True)
    assert len(large_rows(cascade)) == ROWS - 5
    assert "can" not in [each.label for each in cascade.predict(QUERY).candidates]


def test_a_purge_during_the_embedding_leaves_nothing(cascade):
    large = LargeNetwork(cascade)
    large.free.clear()
    cascade.enroll("can", OBJECTS["can"])
    head = cascade._head()
    cascade.forget("can", purge=True)
    assert cascade.predict(QUERY).candidates == ()
    large.free.set()
    assert head.joined_head(wait=True) is None and not large_rows(cascade)


def test_damaged_rows_are_embedded_again_even_where_they_cannot_be_kept(cascade, tiny_cascade, monkeypatch):
    cascade.enroll_many(OBJECTS)
    answer = cascade.predict(QUERY)
    with cascade.gallery.database.writing() as connection:
        connection.execute("UPDATE embeddings SET vectors = x'00' WHERE digest LIKE '%/%'")

    def refuse(**options):
        raise GalleryError("The gallery is read-only.")

    with Recognizer(tiny_cascade, cascade.gallery.path) as later:
        monkeypatch.setattr(later.gallery.database, "writing", refuse)
        assert later.predict(QUERY) == answer


def test_negatives_hold_for_both_networks_together(tiny_cascade):
    with Recognizer(tiny_cascade, threshold=-1.0) as recognizer:
        recognizer.enroll_many(OBJECTS)
        bare = photos(None, 2)
        assert recognizer.predict(QUERY).label and recognizer.predict(bare[0]).label
        recognizer.enroll_negative("can", QUERY)
        recognizer.enroll_negative(None, bare)
        assert recognizer.predict(QUERY).label is recognizer.predict(bare[0]).label is None


def test_the_papers_rule_is_the_cosine_of_the_whole_vector(tiny_cascade, tiny):
    with Recognizer(tiny_cascade, metric=False) as recognizer:
        recognizer.enroll("can", OBJECTS["can"])
        whole, mean = recognizer.embed([QUERY]), recognizer.embed(OBJECTS["can"]).mean(axis=0)
        assert whole.shape == (1, 48 + 64) and recognizer.embed([]).shape == (0, 48 + 64)
        assert whole[:, :48] * 2**0.5 == pytest.approx(tiny.embed([QUERY]), abs=1e-6)
        # The large network sees the stored JPEGs.
        assert recognizer.predict(QUERY).score == pytest.approx(whole[0] @ mean / np.linalg.norm(mean), abs=2e-3)


def test_the_command_line_leaves_no_work_and_evaluates_both_networks(edgefsl, cascade, tiny_cascade, tmp_path):
    for name, images in OBJECTS.items():
        save_photos(tmp_path / "objects" / name, images)
    edgefsl("enroll", "--folders", tmp_path / "objects", "--model", tiny_cascade)
    assert len(large_rows(cascade)) == ROWS
    options = ("--ways", 3, "--shots", 2, "--queries", 1, "--episodes", 4, "--json")
    assert edgefsl("eval", tmp_path / "objects", "--model", tiny_cascade, *options).records[-1]["accuracy"] > 50
