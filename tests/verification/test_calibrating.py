import pytest

from edgefsl import GalleryError, InputError, Recognizer, reembed
from tests.pictures import photos, save_photos

NEW = {name: photos(name, 4, seed=1) for name in ("can", "dice")}


def make_strict(recognizer):
    """A calibration as one on doubtful photos would leave it."""
    recognizer.calibrate(NEW, max_wrong=30)
    stored = recognizer.gallery.settings()["calibration"]
    recognizer.gallery.set_setting("calibration", {**stored, "least_confidence": 1})


def test_the_command_calibrates_shows_and_removes(shop, edgefsl, tmp_path):
    for name, images in NEW.items():
        save_photos(tmp_path / "new" / name, images)
    refusal = edgefsl("gallery", "calibrate", tmp_path / "new", "--max-wrong", 5, status=1).err
    assert "8 photos are too few" in refusal and "About 45" in refusal and "bound of 26%" in refusal
    assert shop.calibration is None
    [made] = edgefsl("gallery", "calibrate", tmp_path / "new", "--max-wrong", 30, "--json").records
    assert (made["named"], made["wrong"], shop.calibration.least_confidence) == (8, 0, made["least_confidence"])
    assert "Calibrated for at most 30%" in edgefsl("gallery", "calibrate").out
    edgefsl("gallery", "calibrate", tmp_path / "new", status=2)
    edgefsl("gallery", "calibrate", "--remove")
    assert shop.calibration is None


def test_a_running_recogniser_follows_it_unless_it_was_given_a_strictness(shop):
    [can] = photos("can", 1, seed=2)
    with Recognizer(gallery=shop.gallery.path) as running, Recognizer(gallery=shop.gallery.path, strictness=0.5) as own:
        assert running.predict(can).label == "can"
        make_strict(shop)
        assert (running.predict(can).label, next(running.stream([can])).predictions[0].label) == (None, None)
        assert (own.predict(can).label, own.calibration.overridden) == ("can", True)
        with pytest.raises(InputError, match="without them"):
            own.calibrate(NEW, max_wrong=30)
        assert shop.remove_calibration()
        assert running.predict(can).label == "can"


def test_predict_does_not_advise_overriding_it(shop, edgefsl, tmp_path):
    make_strict(shop)
    save_photos(tmp_path / "cans", NEW["can"] * 3)
    advice = edgefsl("predict", tmp_path / "cans").err
    assert "12 of 12 got no name" in advice and "--strictness" not in advice


def test_teaching_makes_it_stale_until_it_is_undone(shop, caplog):
    make_strict(shop)
    shop.rename("dice", "die")
    assert shop.calibration.stale is None
    shop.enroll("gear", photos("gear", 1))
    assert "views have changed" in shop.calibration.stale and caplog.text.count("is stale") == 1
    assert shop.predict(photos("can", 1, seed=2)[0]).label is None
    shop.undo()
    assert shop.calibration.stale is None


def test_a_stale_calibration_is_never_more_lenient_than_none(shop):
    usual = shop._head().decider.least_confidence
    assert shop.calibrate(NEW, max_wrong=30).least_confidence == shop._head().decider.least_confidence < usual
    shop.enroll_negative(None, photos(None, 1))
    assert shop._head().decider.least_confidence == usual


def test_another_rule_or_model_makes_it_stale(shop, tiny_model):
    shop.calibrate(NEW, max_wrong=30)
    with Recognizer(gallery=shop.gallery.path, metric=False) as other:
        assert "other options" in other.calibration.stale
    reembed(shop.gallery, tiny_model, device="cpu")
    with Recognizer(gallery=shop.gallery.path) as other:
        assert "another model" in other.calibration.stale


def test_taught_photos_and_wrong_answers_prove_nothing(shop):
    with pytest.raises(InputError, match="these very photos"):
        shop.calibrate({name: photos(name, 4) for name in NEW}, max_wrong=30)
    with pytest.raises(InputError, match="cannot show"):
        shop.calibrate({"can": NEW["dice"], "dice": NEW["can"]}, max_wrong=30)
    with pytest.raises(InputError, match="in percent"):
        shop.calibrate(NEW, max_wrong=float("nan"))
    made = shop.calibrate({**NEW, "can": [*NEW["can"], *photos("can", 2)]}, max_wrong=30)
    assert made.photos == 8 and "Left out 2" in made.notes[0]


def test_a_damaged_calibration_is_reported_and_can_be_removed(shop, recognizer, edgefsl):
    shop.gallery.set_setting("calibration", {"max_wrong": "five"})
    with pytest.raises(GalleryError, match="--remove"):
        shop.predict(NEW["can"][0])
    with pytest.raises(GalleryError, match="--remove"):
        recognizer.import_gallery(shop.gallery.path)
    assert recognizer.labels == []
    edgefsl("gallery", "calibrate", "--remove")
    assert shop.predict(NEW["can"][0]).label == "can"


def test_an_empty_gallery_takes_it_along_with_an_import_and_another_does_not(shop, recognizer, tmp_path, caplog):
    make_strict(shop)
    shop.export_gallery(tmp_path / "moved.db")
    recognizer.import_gallery(tmp_path / "moved.db")
    assert recognizer.calibration == shop.calibration and "calibration" not in caplog.text
    assert recognizer.predict(NEW["can"][0]).label is None
    recognizer.remove_calibration()
    recognizer.import_gallery(tmp_path / "moved.db")
    assert recognizer.calibration is None and "calibration was left out" in caplog.text
