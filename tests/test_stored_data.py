"""Files of format 1, which every later release has to open whole. They are never written again."""

import shutil
from pathlib import Path

import pytest

from edgefsl import Recognizer
from edgefsl_runtime.gallery.store import Member
from edgefsl_runtime.gallery.transfer import read_views

# Plain cosines of `query.png` when the files were written. The default rule may improve; the papers' may not change.
SCORES = {
    "imprint": {"苹果": 1.0, "bolt": 0.40412, "nut": 0.37162, "mug": -0.11987},
    "attention": {"苹果": 0.99958, "bolt": 0.40412, "nut": 0.37162, "mug": -0.09772},
}


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(Path(__file__).parent / "fixtures" / "format-1", tmp_path / "old")


@pytest.mark.parametrize("weights", SCORES)
def test_the_model_and_gallery_give_the_same_scores(old, weights):
    with Recognizer(old / "model", old / "gallery.db", weights=weights, metric=False) as recognizer:
        scores = {each.label: each.score for each in recognizer.predict(old / "query.png").candidates}
    assert scores == pytest.approx(SCORES[weights], abs=0.005)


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
