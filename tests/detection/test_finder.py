"""A new finder is one file and one line in the registry."""

import sys

import numpy as np
import pytest

from edgefsl import InputError, Recognizer
from edgefsl_runtime.detection.finder import FINDERS
from tests.pictures import save_photos, scene

HALVES = """
from edgefsl_runtime.detection.finder import Finder
from edgefsl_runtime.results.boxes import Detection

calls = []


class Halves(Finder):
    def __init__(self, embedder):
        calls.append(embedder.device)

    def find(self, image):
        calls.append("find")
        return [Detection((x, 0, x + 64, 64), 0.75) for x in range(0, image.shape[1], 64)]

    def close(self):
        calls.append("close")
"""
PAIR = np.hstack([scene(1), scene(2)])


@pytest.fixture
def calls(tmp_path, monkeypatch):
    (tmp_path / "halves.py").write_text(HALVES)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(FINDERS, "halves", "halves:Halves")
    yield __import__("halves").calls
    del sys.modules["halves"]


def test_a_finder_of_boxes_teaches_names_and_tracks(calls, tiny_model):
    with Recognizer(tiny_model, device="cpu", finder="halves") as recognizer:
        recognizer.enroll("left", scene(1))
        assert calls == []
        recognizer.enroll("right", [[scene(2)] * 2], find=True)
        *_, result = recognizer.stream([PAIR] * 3, find=True, reuse=False)
        seen = [(each.candidates[0].label, each.track, each.detection.objectness) for each in result.predictions]
        assert seen == [("left", 1, 0.75), ("right", 2, 0.75)]
        [inside] = recognizer.predict_regions(PAIR, roi=[(64, 0, 128, 64)] * 2, find=True)
        assert inside.box == (64, 0, 128, 64)
        assert "detection" not in inside.to_dict()
    assert [each for each in calls if each != "find"] == ["cpu", "close"]


def test_the_command_line_takes_its_name_and_searches_once(calls, tiny, edgefsl, tmp_path):
    tiny.enroll("left", PAIR[:, :67])  # the box, with its margin
    [photo] = save_photos(tmp_path / "photos", [PAIR])
    [record] = edgefsl("predict", photo, "--find", "--finder", "halves", "--explain", "--json").records
    assert record["predictions"][0]["views"][0]["score"] > 0.99
    assert calls == ["cpu", "find", "close"]


def test_an_unknown_finder_is_refused_at_once(tiny_model, edgefsl):
    with pytest.raises(InputError, match="auto, plain"):
        Recognizer(tiny_model, finder="plane")
    assert "auto, plain" in edgefsl("run", "0", "--finder", "plane", status=2).err
