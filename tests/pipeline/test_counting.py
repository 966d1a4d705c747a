from dataclasses import replace

import numpy as np
import pytest

from edgefsl import Candidate, InputError, Notice, ObjectCounter, Prediction, Result
from edgefsl_runtime.pipeline.events import EventDebouncer
from edgefsl_runtime.results.boxes import Detection
from edgefsl_runtime.sources.source import Kind, Source
from tests.detection.scenery import laid, shown
from tests.pictures import save_clip, save_photos

CAMERA = Source(Kind.CAMERA, "0", "belt")
IMAGE = np.zeros((200, 600, 3), np.uint8)
MIDDLE = (300, 0, 300, 200)


def thing(letter, x=None, track=1):
    """A capital is that object, a question mark ambiguous and a dot unknown. With no `x`, it is a fixed region."""
    label, status = (letter, "named") if letter.isupper() else (None, {"?": "ambiguous", ".": "unknown"}[letter])
    best = Candidate(label or "A", 0.1 if letter == "." else 0.9)
    if x is None:
        return Prediction(label, best.score, (0, 0, 600, 200), (best,), confidence=0.5, status=status)
    box = (max(0, int(x) - 30), 70, min(600, int(x) + 30), 130)
    found = Detection(box, truncated=box[0] == 0 or box[2] == 600)
    return Prediction(label, best.score, box, (best,), track, found, confidence=0.5, status=status)


def passing(letters, *stops):
    """One object, with a letter for each frame, that goes from stop to stop."""
    stops = stops or (0, 600)
    xs = np.interp(np.linspace(0, len(stops) - 1, len(letters)), range(len(stops)), stops)
    return [[] if letter == " " else [thing(letter, x)] for letter, x in zip(letters, xs, strict=True)]


class Run:
    def __init__(self, frames, line=None):
        self.counter, self.events, self._frame = ObjectCounter(line), [], 0
        self.debouncer = EventDebouncer([CAMERA], counter=self.counter)
        self.go_on(frames)

    def go_on(self, frames):
        for predictions in frames:
            self.events += self.debouncer.update(Result("belt", self._frame, self._frame / 30, predictions, IMAGE))
            self._frame += 1
        return self

    def end(self):
        self.go_on([[]] * 30).events += self.debouncer.finish()
        return self.counter.describe()

    @property
    def story(self):
        return " ".join(each.kind + {None: "", 1: ">", -1: "<"}[each.direction] for each in self.events)


@pytest.mark.parametrize("line", [None, MIDDLE])
@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("A" * 90, "1 A"),
        ("A" * 5, "1 A"),
        ("." * 5, "1 unknown"),
        ("." * 90, "1 unknown"),
        ("?" * 90, "1 unknown"),
        ("." * 70 + "A" * 20, "1 A"),
        ("A" * 30 + "." * 170, "1 A"),
        ("." * 40 + "AA" + "." * 40, "1 unknown"),
        ("B" * 12 + "A" * 288, "1 A"),
        ("A" * 30 + " " * 14 + "A" * 30, "1 A"),
        ("AAB" * 30, "1 A"),
    ],
)
def test_an_object_that_passes_counts_once_under_its_best_name(letters, expected, line):
    assert Run(passing(letters), line).end() == expected


@pytest.mark.parametrize(
    ("stops", "expected", "story"),
    [
        ((0, 600), "1 A", "appeared crossed> left"),
        ((600, 0), "1 A", "appeared crossed< left"),
        ((0, 250, 0), "nothing", "appeared left"),
        ((0, 303, 296, 304, 297, 303, 600), "1 A", "appeared crossed> left"),
        ((0, 400, 200, 600), "1 A", "appeared crossed> crossed< crossed> left"),
        ((0, 400, 0), "nothing", "appeared crossed> crossed< left"),
        ((400, 600), "nothing", "appeared left"),
    ],
)
def test_only_what_ends_up_across_the_line_counts(stops, expected, story):
    run = Run(passing("A" * 150, *stops), MIDDLE)
    assert (run.end(), run.story) == (expected, story)


@pytest.mark.parametrize(
    ("line", "expected"),
    [((300, 0, 300, 60), "nothing"), ((5, 0, 5, 200), "1 A"), ((595, 0, 595, 200), "1 A"), ((0, 0, 600, 200), "1 A")],
)
def test_the_line_has_ends_and_may_be_anywhere(line, expected):
    assert Run([[], *passing("A" * 40)], line).end() == expected


def test_an_untaught_object_has_its_own_event_and_a_speck_has_none():
    run = Run(passing("?" * 90), MIDDLE)
    assert (run.end(), run.story) == ("1 unknown", "unknown crossed>")
    assert [(each.to_dict()["status"], each.label, each.track) for each in run.events] == [("ambiguous", None, 1)] * 2
    for specks in (passing("...", 200, 205), passing("." * 90, 590, 590)):
        run = Run(specks)
        assert (run.end(), run.story) == ("nothing", "")


@pytest.mark.parametrize(("letter", "expected"), [(".", "nothing"), ("A", "1 A")])
def test_a_doubtful_box_counts_only_with_a_name(letter, expected):
    frames = [[replace(each, detection=replace(each.detection, objectness=0.2))] for (each,) in passing(letter * 60)]
    assert Run(frames).end() == Run(frames, MIDDLE).end() == expected


@pytest.mark.parametrize(("top", "expected"), [(134, "1 A"), (170, "1 A, 1 unknown")])
def test_a_nameless_scrap_at_an_objects_side_is_a_piece_of_it(top, expected):
    frames = [
        [each, replace(thing(".", 300, track=2), box=(each.box[0], top, each.box[0] + 20, top + 20))]
        for (each,) in passing("A" * 60)
    ]
    assert Run(frames).end() == expected


def test_an_object_that_is_swapped_in_place_is_another():
    assert Run(passing("A" * 40 + "B" * 40, 200, 200)).end() == "1 A, 1 B"


def test_a_fixed_region_counts_presentations_and_not_its_emptiness():
    letters = "".join(30 * each for each in "..A.AB..??.?B")  # a second each
    assert Run([[thing(letter)] for letter in letters]).end() == "2 A, 2 B, 1 unknown"


def test_a_reset_gives_the_totals_so_far_and_does_not_count_what_is_in_view_again():
    frames = passing("." * 50 + "A" * 40)
    run = Run(frames[:45])
    assert run.counter.reset() == {"counts": {}, "unknown": 1}
    assert run.go_on(frames[45:]).end() == "nothing"
    assert run.go_on(frames).end() == "1 A"


def test_drawing_a_line_neither_loses_nor_repeats_what_is_in_view():
    frames = passing("A" * 90)
    run = Run(frames[:30])
    run.counter.set_line(MIDDLE)
    assert run.go_on(frames[30:]).end() == "1 A"


def test_an_outage_loses_no_object_that_was_passing():
    run = Run(passing("A" * 5, 100, 400))
    run.debouncer.update(Notice("belt", "offline", "It broke."))
    assert run.counter.counts == {"A": 1}


@pytest.mark.parametrize("line", [(1, 2, 3), (5, 5, 5, 5), (0.5, 0, 0.5, 1), (0, 0, float("nan"), 9), "middle"])
def test_a_bad_line_is_refused(line):
    with pytest.raises(InputError, match="line"):
        ObjectCounter(line)


def test_a_belt_is_counted_from_python_and_the_command_line(edgefsl, recognizer, tmp_path):
    order = ["can", "gear", "can", "orange"]
    frames = [
        laid("steel", *[(name, 75 * at - 260 * place - 80, 200) for place, name in enumerate(order)], seed=at)[0]
        for at in range(22)
    ]
    clip, totals = save_clip(tmp_path / "belt.mp4", frames), {"counts": {"can": 2, "orange": 1}, "unknown": 1}
    for name in ("can", "orange"):
        recognizer.enroll(name, shown(name, "steel"), find=True)
        edgefsl("enroll", name, "--find", *save_photos(tmp_path / name, shown(name, "steel")))
    assert recognizer.count(frames, find=True).to_dict() == totals
    assert recognizer.count(clip, line=(0, 20, 640, 20)).to_dict() == {"counts": {}, "unknown": 0}
    *results, last = edgefsl("run", clip, "--count", "--find", "--json").records
    assert (len(results), last) == (22, totals)
    *events, last = edgefsl("run", clip, "--line", "320,0,320,400", "--events", "--json").records
    assert [each.get("label") for each in events if each["event"] == "crossed"] == ["can", None, "can", "orange"]
    assert last == totals
    assert edgefsl("run", tmp_path / "can", "--count", "--find").out.endswith("Counted 3 can.\n")
    assert "four numbers" in edgefsl("run", clip, "--line", "1,2,x", status=2).err
    assert "outside the 640×400 frame" in edgefsl("run", clip, "--line", "900,0,900,400", status=1).err
