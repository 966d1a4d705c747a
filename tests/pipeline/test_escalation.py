"""When a cascade asks its large network, for photos and in streams."""

import itertools
from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import pytest

from edgefsl import Recognizer
from edgefsl_runtime.classifier.confidence import Match
from edgefsl_runtime.detection.regions import Crops
from edgefsl_runtime.pipeline.escalation import LONGEST_WAIT, Escalator
from edgefsl_runtime.sources.source import Kind, Source
from tests.cascades import OBJECTS, LargeNetwork, doubt_everything
from tests.pictures import photos, save_clip, save_photos, scene
from tests.pipeline.test_smoothing import HEAD

SURE, STRANGER = Match([0, 1], [0.95, 0.1], -1.0), Match([0, 1], [0.5, 0.1], 0.9)
DOUBTFUL, OTHER = Match([0, 1], [0.5, 0.35], -1.0), Match([2, 3], [0.5, 0.35], -1.0)
VERDICT = Match([1, 0], [0.9, 0.2], -1.0, stage="joined")


def done(value):
    (future := Future()).set_result(value)
    return future


class Stream:
    """An escalator whose large network answers when the test says so, or with a `verdict` at once."""

    def __init__(self, *, live=True, verdict=None, joined=None):
        self.head, self.asked, self._verdict = replace(HEAD, joined=joined or done(HEAD)), [], verdict
        self._escalator = Escalator(self, self.head, live=live)

    def match_later(self, image, joined):
        self.asked.append(done([self._verdict]) if self._verdict else Future())
        return self.asked[-1]

    def show(self, match, time, picture=0):
        (answer,) = self._escalator.update(Crops([(0, 0, 64, 64)], [scene(picture)]), [match], time)
        status = self.head.decide(answer).status
        return self.head.names[answer.classes[0]] if status == "named" else status


def test_a_sure_name_and_a_plain_stranger_cost_nothing():
    stream = Stream()
    assert (stream.show(SURE, 0), stream.show(STRANGER, 1), stream.asked) == ("a", "unknown", [])


def test_a_doubtful_name_is_held_back_until_the_verdict_which_then_stays():
    stream = Stream()
    assert HEAD.decide(DOUBTFUL).status == "named"
    assert [stream.show(DOUBTFUL, frame / 30, frame) for frame in range(5)] == ["ambiguous"] * 5
    stream.asked[0].set_result([VERDICT])
    assert {stream.show(DOUBTFUL, frame / 30, frame) for frame in range(5, 50)} == {"b"} and len(stream.asked) == 1


def test_the_small_networks_name_stands_if_the_large_one_is_slow_or_not_ready():
    slow, unready = Stream(), Stream(joined=Future())
    assert (slow.show(DOUBTFUL, 0), slow.show(DOUBTFUL, LONGEST_WAIT)) == ("ambiguous", "a")
    assert (unready.show(DOUBTFUL, 0), unready.asked) == ("a", [])


def test_a_verdict_never_goes_to_the_next_object():
    stream = Stream()
    stream.show(DOUBTFUL, 0)
    stream.show(OTHER, 0.1)
    assert stream.asked[0].cancelled()
    stream.asked[1].set_result([VERDICT])
    assert (stream.show(OTHER, 0.2), stream.show(DOUBTFUL, 0.3)) == ("b", "ambiguous")


@pytest.mark.parametrize(("moves", "passes"), [(False, 1), (True, 5)])
def test_what_stays_unnamed_is_asked_about_ever_more_seldom_and_only_if_it_moves(moves, passes):
    stream = Stream(live=False, verdict=STRANGER._replace(stage="joined"))
    assert {stream.show(DOUBTFUL, 0, frame % 7 * moves) for frame in range(150)} == {"unknown"}
    assert len(stream.asked) == passes


@pytest.fixture
def cascade(tiny_cascade):
    with Recognizer(tiny_cascade, device="cpu") as recognizer:
        recognizer.enroll_many(OBJECTS)
        recognizer.wait_for_large_network()
        yield recognizer


def test_only_doubtful_photos_go_on_and_every_way_in_agrees(cascade, tiny, tmp_path):
    tiny.enroll_many(OBJECTS)
    images = [image for name in (*OBJECTS, "gear", None) for image in photos(name, 4, seed=3)]
    large = LargeNetwork(cascade)
    answers = cascade.predict_batch(images)
    changed = sum(each != alone for each, alone in zip(answers, tiny.predict_batch(images), strict=True))
    assert 0 < large.pictures == changed < len(images)
    save_photos(tmp_path / "photos", images)
    from_folder = [result.predictions[0] for result in cascade.stream(tmp_path / "photos")]
    assert from_folder == list(map(cascade.predict, images)) == answers


def test_a_file_gives_the_same_answers_at_every_run(cascade, tmp_path, monkeypatch):
    doubt_everything(monkeypatch)
    frames = [np.roll(OBJECTS[name][0], step, axis=1) for name in ("can", "orange") for step in range(10)]
    clip, large = save_clip(tmp_path / "clip.mp4", frames), LargeNetwork(cascade)
    first, second = ([result.predictions for result in cascade.stream(clip)] for _ in range(2))
    assert first == second and 4 <= large.pictures <= 8


def test_no_live_frame_waits_and_a_still_scene_gets_the_verdict(cascade, monkeypatch):
    doubt_everything(monkeypatch)
    image, large = OBJECTS["can"][0], LargeNetwork(cascade)
    verdict = cascade.predict(image)
    large.free.clear()
    results = cascade.stream(Source(Kind.MEMORY, "", "camera", itertools.repeat(image), live=True))
    assert verdict not in [next(results).predictions[0] for _ in range(10)]
    large.free.set()
    assert any(result.predictions == [verdict] for result in itertools.islice(results, 5000))
    results.close()
    assert large.pictures == 2
