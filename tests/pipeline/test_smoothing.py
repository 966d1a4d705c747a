"""Evidence over the frames of a presentation."""

import cv2
import numpy as np
import pytest

from edgefsl import Recognizer
from edgefsl_runtime.classifier.confidence import Match
from edgefsl_runtime.classifier.head import Head, Space
from edgefsl_runtime.pipeline.smoothing import ScoreSmoother
from tests.classifier.test_confidence import decider
from tests.pictures import photos, save_photos

HEAD = Head(tuple("abcdefghij"), Space.plain(10), np.eye(10), np.zeros((0, 10)), decider=decider())


def answers(*frames, period=1 / 30):
    """The letter named, or ? or -, for each frame's scores of a and b."""
    smoother, text = ScoreSmoother(HEAD), ""
    for number, (a, b) in enumerate(frames):
        match = Match([0, 1], [a, b], -1.0) if a >= b else Match([1, 0], [b, a], -1.0)
        (mean,) = smoother.update([match], None, number * period)
        text += {"named": "ab"[mean.classes[0]], "ambiguous": "?", "unknown": "-"}[HEAD.decide(mean).status]
    return text


def test_a_poor_frame_keeps_the_name_that_it_alone_would_lose():
    good, poor = (0.7, 0.4), (0.55, 0.55)
    assert answers(poor) == "?" and answers(good, good, good, poor, good) == "aaaaa"
    assert answers(good, good, poor, period=5) == "aa?"


def test_a_lucky_frame_does_not_name_a_stranger():
    usual, lucky = (0.28, 0.15), (0.44, 0.15)
    assert answers(lucky) == "a" and answers(usual, usual, usual, lucky, usual) == "-----"


def test_a_doubtful_view_does_not_become_sure_by_waiting():
    assert set(answers(*[(0.6, 0.58)] * 200)) == {"?"}


@pytest.mark.parametrize(("then", "answer"), [((0.55, 0.8), "b"), ((0.2, 0.1), "-")])
def test_another_thing_is_answered_for_in_its_first_frame(then, answer):
    assert answers(*[(0.8, 0.55)] * 30, then) == "a" * 30 + answer


def test_each_track_has_its_own_evidence():
    smoother, first, second = ScoreSmoother(HEAD), Match([0], [0.8], -1.0), Match([0], [0.6], -1.0)
    smoother.update([first, second], [7, 8], 0)
    assert smoother.update([second, first, second], [8, 7, 9], 0.1) == [second, first, second]


def test_a_stream_averages_and_photos_do_not(edgefsl, tmp_path):
    sharp = photos("can", 1, seed=3)[0]
    frames = [sharp, cv2.GaussianBlur(sharp, (0, 0), 1.5)]
    scores = {}
    for smooth in (True, False):
        with Recognizer(gallery=tmp_path / "gallery.db", smooth=smooth) as recognizer:
            recognizer.enroll_many({name: photos(name) for name in ("can", "dice")})
            scores[smooth] = [result.predictions[0].score for result in recognizer.stream(frames, reuse=False)]
    assert scores[False][0] != pytest.approx(scores[False][1], abs=1e-3)
    assert scores[True] == pytest.approx([scores[False][0], np.mean(scores[False])], abs=1e-5)
    records = edgefsl("run", save_photos(tmp_path / "photos", frames)[0].parent, "--json").records
    assert [each["predictions"][0]["score"] for each in records] == pytest.approx(scores[False], abs=1e-5)
