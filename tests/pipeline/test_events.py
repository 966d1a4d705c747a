import itertools

import numpy as np
import pytest

from edgefsl import Candidate, Event, InputError, Notice, Prediction, Result
from edgefsl.demo import belt
from edgefsl_runtime.pipeline.events import EventDebouncer
from edgefsl_runtime.sources.source import Kind, Source
from tests.pictures import photos, save_clip, save_photos

CAMERAS = [Source(Kind.CAMERA, "0", "front"), Source(Kind.CAMERA, "1", "back")]
IMAGE = np.zeros((10, 10, 3), np.uint8)


def answer(letter, *, track=None, box=(0, 0, 10, 10)):
    """A capital is that object, its small letter a near miss of it, and a dot nothing like any object."""
    best = Candidate(
        "A" if letter == "." else letter.upper(), 0.9 if letter.isupper() else 0.6 if letter != "." else 0.1
    )
    label, status = (letter, "named") if letter.isupper() else (None, "unknown")
    return Prediction(label, best.score, box, (best,), track, confidence=best.score, status=status)


def follow(frames, *, fps=30, **options):
    debouncer = EventDebouncer(CAMERAS, **options)
    results = (
        Result("front", index, index / fps, [answer(frame)] if isinstance(frame, str) else frame, IMAGE)
        for index, frame in enumerate(frames)
    )
    return [event for result in results for event in debouncer.update(result)] + debouncer.finish()


def story(events):
    return " ".join({"appeared": "+", "left": "-"}.get(each.kind, each.kind) + (each.label or "") for each in events)


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ("." * 60, ""),
        ("." * 20 + "AAA" + "." * 20, ""),
        ("A.." * 30, ""),
        ("AB" * 40, ""),
        ("A" * 60, "+A -A"),
        ("AAAA." * 20, "+A -A"),
        ("A" * 30 + "." * 12 + "A" * 30, "+A -A"),
        ("A" * 30 + "BBBB" + "A" * 30, "+A -A"),
        ("A" * 30 + "a" * 75 + "A" * 30, "+A -A"),
        ("A" * 30 + "a" * 150 + "A" * 30, "+A -A +A -A"),
        ("A" * 30 + "." * 25 + "A" * 30, "+A -A +A -A"),
        ("A" * 15 + "B" * 15 + "C" * 15, "+A -A +B -B +C -C"),
    ],
)
def test_each_presentation_gives_one_pair(frames, expected):
    assert story(follow(frames)) == expected


@pytest.mark.parametrize("fps", [5, 30, 240])
def test_timing_is_in_seconds_at_any_frame_rate(fps):
    appeared, left = follow("." * fps + "A" * 2 * fps + "." * 2 * fps, fps=fps)
    assert 1.15 <= appeared.time <= 1.45
    assert 3.55 <= left.time <= 3.85
    assert appeared.presentation == left.presentation


def test_one_frame_of_a_slow_camera_decides_nothing():
    assert story(follow("..A..AA.AA..", fps=0.5)) == "+A -A"


def test_a_stray_frame_does_not_keep_an_object_for_ever():
    assert follow("A" * 30 + "..........A" * 20)[1].time < 3


def test_settle_and_linger_can_be_set():
    assert story(follow("AAA....AAA....", settle=0.06, linger=0.1)) == "+A -A +A -A"
    with pytest.raises(InputError, match="more than 0"):
        EventDebouncer(CAMERAS, settle=float("nan"))


def test_regions_are_followed_apart():
    events = follow([[answer("A"), answer(".")]] * 30 + [[answer("A"), answer("A")]] * 30)
    assert [(each.kind, each.region) for each in events] == [("appeared", 0), ("appeared", 1), ("left", 0), ("left", 1)]


def test_an_object_found_again_under_a_new_track_has_not_appeared_again():
    first, again, other = answer("A", track=1), answer("A", track=2), answer("A", track=3, box=(50, 0, 60, 10))
    events = follow([[first]] * 30 + [[]] * 5 + [[again]] * 30 + [[again, other]] * 30 + [[]] * 30)
    assert [each.track for each in events if each.kind == "appeared"] == [1, 3]
    assert story(events) == "+A +A -A -A"


def test_tracks_that_have_gone_are_not_remembered():
    debouncer = EventDebouncer(CAMERAS)
    for index in range(3000):
        found = answer("A", track=index // 20, box=(index // 20 * 20, 0, index // 20 * 20 + 10, 10))
        debouncer.update(Result("front", index, index / 30, [found], IMAGE))
    assert len(debouncer._states[0]) <= 3


def test_a_camera_that_goes_offline_takes_only_its_own_objects_along():
    debouncer = EventDebouncer(CAMERAS)
    for index, lane in itertools.product(range(30), (0, 1)):
        debouncer.update(Result(CAMERAS[lane].name, index, index / 30, [answer("AB"[lane])], IMAGE, lane))
    assert story(debouncer.update(Notice("back", "offline", "It broke."))) == "-B offline"
    assert debouncer.update(Notice("back", "online", "It is back.")) == [
        Event("online", "back", 29, 29 / 30, message="It is back.", lane=1)
    ]
    assert story(debouncer.finish()) == "-A"


def test_python_hears_the_same_object_twice_when_it_passes_twice(recognizer):
    recognizer.enroll_many({"can": photos("can"), "dice": photos("dice")})
    frames = [frame for _, frame in itertools.islice(belt.passing(["can", "can", "gear", "dice"]), 0, None, 3)]
    events = recognizer.events(frames, settle=0.1, linger=0.1)  # only every third frame is shown, with brief gaps
    assert story(events) == "+can -can +can -can +dice -dice"


def test_run_prints_events_in_place_of_frames(edgefsl, tmp_path):
    can, dice = photos("can", 1), photos("dice", 1)
    for name, images in (("can", can), ("苹果", dice)):
        edgefsl("enroll", name, *save_photos(tmp_path / "taught" / name, images))
    clip = save_clip(tmp_path / "clip.mp4", can * 20 + dice * 20)
    records = edgefsl("run", clip, "--events", "--json").records
    assert [f"{each['event']} {each['label']}" for each in records] == [
        "appeared can",
        "left can",
        "appeared 苹果",
        "left 苹果",
    ]
    assert records[0]["box"] == [0, 0, belt.WIDTH, belt.HEIGHT]
    lines = edgefsl("run", tmp_path / "taught", "--events").out.splitlines()
    assert [line.split(" s  ")[1] for line in lines] == ["appeared can", "left can", "appeared 苹果", "left 苹果"]
