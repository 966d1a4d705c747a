"""The latest word on a picture wins, or the report says what blocks it."""

import cv2
import numpy as np
import pytest

from edgefsl import InputError
from tests.detection.scenery import laid, shown
from tests.pictures import photos, save_photos, scene


def again(image):
    """The next frame of the same scene: another picture, and the same embedding."""
    return cv2.add(image, np.ones_like(image))


@pytest.fixture
def shop(recognizer):
    recognizer.enroll_many({name: photos(name) for name in ("can", "dice")})
    return recognizer


def test_a_mislabelled_photo_moves_in_one_step(shop, tmp_path):
    [path] = save_photos(tmp_path, [cv2.resize(photos("gear", 1)[0], (2400, 1500))], ".jpg")
    shop.enroll("can", path)
    before = shop.gallery.pairings()
    report = shop.correct(path, "gear")
    assert (shop.predict(path).label, report.blocked, len(shop.gallery.pictures("can"))) == ("gear", None, 3)
    assert "no longer a view of can" in str(report)
    shop.undo()
    assert shop.gallery.pairings() == before
    shop.redo()
    assert shop.predict(path).label == "gear"


@pytest.mark.parametrize("owner", ["can", "gear"])
def test_none_of_my_objects_on_a_picture_that_was_taught(shop, owner):
    [gear] = photos("gear", 1)
    shop.enroll(owner, gear)
    report = shop.correct(gear, None)
    assert (shop.predict(gear).label, report.blocked, shop.labels) == (None, None, ["can", "dice"])
    assert shop.predict(photos("can")[0]).label == "can"


def test_each_correction_overrules_the_last(shop):
    [can] = photos("can", 1, seed=5)
    for name in (None, "can", None, "can"):
        report = shop.correct(can, name)
        assert (shop.predict(can).label, report.blocked) == (name, None)


def test_where_a_view_is_not_enough_the_wrong_name_goes_and_the_report_says_so(shop):
    [can] = photos("can", 1, seed=5)
    shop.enroll("dice", photos("dice", 20, seed=1))
    before = shop.gallery.pairings()
    report = shop.correct(can, "dice")
    assert shop.predict(can).label is None
    assert "what is not can" in report.notes[0] and "can" in report.blocked
    shop.undo()
    assert shop.gallery.pairings() == before


@pytest.mark.parametrize("owner", ["can", None])
def test_teaching_a_picture_that_a_negative_covers_names_the_negative(shop, owner):
    [other_side] = photos("orange", 1)
    [negative] = shop.enroll_negative(owner, other_side).kept
    report = shop.enroll("can", again(other_side))
    assert shop.predict(again(other_side)).label is None
    assert negative[:8] in report.blocked and report.blocked in str(report)
    assert shop.enroll("can", other_side).blocked is None
    assert shop.predict(other_side).label == "can"


def test_a_negative_that_changes_nothing_says_so(recognizer):
    [can] = photos("can", 1)
    recognizer.enroll("can", can)
    assert recognizer.enroll_negative("can", photos("gear", 1)).blocked is None
    assert "still named can" in recognizer.enroll_negative("can", again(can)).blocked
    assert recognizer.predict(again(can)).label == "can"


def test_with_find_the_object_is_corrected_and_not_its_table(recognizer):
    recognizer.enroll("can", shown("can", "wood"), find=True)
    recognizer.correct(laid("wood", ("gear", 300, 200))[0], "gear", find=True)
    assert [each.label for each in recognizer.predict_regions(laid("steel", ("gear", 400, 200))[0], find=True)] == [
        "gear"
    ]


def test_bad_input_changes_nothing(tiny):
    assert tiny.correct(scene(1), None).views == 0
    tiny.enroll("mug", scene(1))
    for name, options in ((" ", {}), ("mug", {"wrong": "mug"}), (None, {"wrong": "mugs"}), ("cup", {"roi": []})):
        with pytest.raises(InputError):
            tiny.correct(scene(2), name, **options)
    assert tiny.undo() == "enroll mug"
