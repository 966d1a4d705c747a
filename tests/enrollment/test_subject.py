import io

import cv2
import pytest

from edgefsl import EdgeFSLError
from edgefsl_runtime.imaging.outline import outline_of
from edgefsl_runtime.sources.photos import read_photo
from tests.detection.scenery import cluttered, laid, shown
from tests.detection.waved import waved
from tests.pictures import save_clip, save_photos


def labels(recognizer, surface, *things):
    return [each.label for each in recognizer.predict_regions(laid(surface, *things)[0], find=True)]


def test_the_label_follows_the_object_to_another_surface(recognizer):
    recognizer.enroll_many({"can": shown("can", "wood"), "gear": shown("gear", "steel")}, find=True)
    for surface in ("wood", "steel", "cloth"):
        things = ("can", 120, 200), ("orange", 320, 200), ("gear", 520, 200)
        assert labels(recognizer, surface, *things) == ["can", None, "gear"]
        assert labels(recognizer, surface) == []


def test_an_object_taught_from_a_box_is_named_when_found(recognizer):
    for name in ("can", "dice"):
        image, (box,) = laid("wood", (name, 300, 200))
        recognizer.enroll(name, image, roi=box)
    assert labels(recognizer, "wood", ("dice", 150, 120), ("can", 450, 250)) == ["dice", "can"]


def test_photos_without_a_main_object_are_skipped_and_named(tiny, tmp_path):
    rivals = laid("wood", ("orange", 200, 200), ("gear", 440, 200))[0]
    _, bare, crowded = save_photos(tmp_path / "photos", [*shown("can", "wood", 1), laid("wood")[0], rivals])
    report = tiny.enroll("can", tmp_path / "photos", find=True)
    assert report.views == 1
    assert [bare.name in report.skipped[0], crowded.name in report.skipped[1]] == [True, True]


@pytest.mark.parametrize("as_video", [False, True])
def test_with_nothing_found_nothing_changes(tiny, tmp_path, as_video):
    frames = [laid("wood")[0]] * 3
    material = save_clip(tmp_path / "bare.mp4", frames) if as_video else frames
    with pytest.raises(EdgeFSLError, match="--roi"):
        tiny.enroll_many({"can": shown("can", "wood", 1), "nothing": material}, find=True)
    assert tiny.labels == []


def test_the_main_object_is_learnt_and_never_a_different_one(recognizer):
    beside = laid("wood", ("can", 320, 200, 220), ("orange", 90, 80, 90))[0]
    dwarfed = laid("wood", ("orange", 320, 200, 220), ("can", 90, 90, 110))[0]
    report = recognizer.enroll("can", [dwarfed, beside, *shown("can", "wood", 1)], find=True)
    assert report.views == 2
    assert "image 1" in report.skipped[0]
    assert labels(recognizer, "steel", ("can", 150, 200), ("orange", 450, 200)) == ["can", None]


def test_a_video_teaches_what_is_brought_in_and_not_what_lay_there(recognizer, tmp_path):
    orange = ("orange", 90, 80, 90)
    frames = [laid("wood", orange)[0]] * 12 + [laid("wood", orange, ("gear", x, 220))[0] for x in range(300, 380, 10)]
    recognizer.enroll("gear", save_clip(tmp_path / "clip.mp4", frames), find=True)
    assert labels(recognizer, "wood", orange, ("gear", 450, 200)) == [None, "gear"]


def test_all_that_is_found_in_the_empty_scene_is_taught_as_negative(tiny):
    fixtures = laid("wood", ("dice", 150, 200), ("gear", 450, 200))[0]
    assert tiny.enroll_negative(None, fixtures, find=True).views == 2
    assert tiny.enroll_negative(None, laid("wood")[0], find=True).views == 1


def test_the_commands_find(edgefsl, tiny_model, tmp_path):
    save_photos(tmp_path / "can", shown("can", "wood"))
    save_photos(tmp_path / "scenes", [laid("steel", ("can", 150, 200), ("can", 450, 200))[0], laid("steel")[0]], ".jpg")
    edgefsl("enroll", "can", tmp_path / "can", "--find", "--model", tiny_model)
    two, none = edgefsl("predict", tmp_path / "scenes", "--find", "--json").records
    assert [each["box"][0] < 320 for each in two["predictions"]] == [True, False]
    assert none["predictions"] == []


def test_in_clutter_the_subject_is_learnt_or_else_the_whole_photo(recognizer):
    subject, ((x1, y1, x2, y2),) = cluttered(("orange", 330, 190, 260))
    crowd = cluttered(("gear", 160, 200), ("gear", 480, 200))[0]
    recognizer.enroll_many({"alone": subject, "crowd": crowd, "floor": cluttered()[0]}, find=True)
    shapes = {name: read_photo(io.BytesIO(recognizer.gallery.pictures(name)[0])).shape for name in recognizer.labels}
    aspects = {name: width / height for name, (height, width, _) in shapes.items()}
    assert aspects == pytest.approx({"alone": (x2 - x1) / (y2 - y1), "crowd": 1.6, "floor": 1.6}, rel=0.2)


def test_in_a_cluttered_clip_what_moves_is_learnt(tiny):
    tiny.enroll("ball", [waved("ball", scene=cv2.resize(cluttered()[0], (320, 240)))], find=True)
    assert all(outline_of(jpeg) is not None for jpeg in tiny.gallery.pictures("ball"))
