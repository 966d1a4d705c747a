import json

import pytest
from PIL import Image

from edgefsl import InputError, Prediction, Recognizer, SourceError
from edgefsl_runtime.results.predictions import Candidate
from edgefsl_runtime.verification.matching import Scene, average_precision, match_scene
from tests.detection.scenery import laid, shown
from tests.pictures import photos, save_photos


def test_the_figures_the_confusions_and_the_failed_photos(shop, edgefsl, tmp_path):
    save_photos(tmp_path / "new" / "Can", photos("can", 3, seed=1))
    stray, *_ = save_photos(tmp_path / "new" / "dice", [*photos("can", 1, seed=2), *photos("dice", 4, seed=1)])
    save_photos(tmp_path / "new" / "dices", photos(None, 1))
    (tmp_path / "new" / "dice" / "broken.jpg").write_bytes(b"no photo")

    outcome = edgefsl("gallery", "test", tmp_path / "new", "--json", "--plot", tmp_path / "plot.png")

    mistake, figures = outcome.records
    expected = {"top1": 87.5, "top3": 100, "right": 87.5, "misnamed": 12.5, "untaught_named": 0, "photos": 9}
    assert figures.items() >= {**expected, "wrong_among_named": 12.5, "ap50": None}.items()
    assert figures["confusions"] == [{"truth": "dice", "label": "can", "count": 1}]
    assert (mistake["source"], mistake["label"]) == (str(stray), "can")
    for said in ("'Can' counts as the object 'can'", "If it is 'dice', rename it", "broken.jpg"):
        assert said in outcome.err
    with Image.open(tmp_path / "plot.png") as plot:
        assert (220, 90, 30) in {colour for _, colour in plot.getcolors(2**24)}
    assert str(stray) in edgefsl("gallery", "test", tmp_path / "new").out


def test_taught_photos_and_copies_are_noticed(shop):
    [new] = photos("can", 1, seed=1)
    report = shop.test({"can": [*photos("can", 2), new, new]})
    assert report.photos == 3
    assert "taught from 2 of the photos" in " ".join(report.notes) and "a copy" in report.notes[0]
    assert "taught from 1 of" in " ".join(shop.test({"can": photos("can", 1)}, find=True).notes)


def test_one_candidate_gives_no_figure_for_the_best_three(shop):
    with Recognizer(gallery=shop.gallery.path, candidates=1) as narrow:
        report = narrow.test({"dice": photos("can", 1, seed=1)})
    assert (report.top1, report.top3) == (0, None)


def test_bad_input_is_explained(shop, recognizer, tmp_path):
    save_photos(tmp_path / "flat", photos("can", 1))
    shop.enroll("CAN", photos("gear", 1), allow_twin=True)
    for given, options, words in (
        (tmp_path / "flat", {}, "no subfolders"),
        (tmp_path / "absent", {}, "not a folder"),
        ({}, {}, "no photos"),
        ({"dice": [tmp_path / "absent.jpg"]}, {}, "None of the photos"),
        ({"Can": photos("can", 1)}, {}, "Spell it"),
        ({"dice": photos("dice", 1)}, {"plot": "plot.txt"}, ".png"),
    ):
        with pytest.raises((InputError, SourceError), match=words):
            shop.test(given, **options)
    with pytest.raises(InputError, match="empty"):
        recognizer.test({"can": photos("can", 1)})


def test_with_find_boxes_are_scored(recognizer, tmp_path):
    recognizer.enroll_many({name: shown(name, "wood") for name in ("can", "gear")}, find=True)
    image = laid("steel", ("can", 150, 200), ("gear", 450, 200))[0]
    [path] = save_photos(tmp_path, [image])
    x1, y1, x2, y2 = recognizer.predict_regions(image, find=True)[0].box
    boxes = [(1, [x1, y1, x2 - x1, y2 - y1]), (2, [0, 0, 30, 30])]
    coco = {
        "images": [{"id": 1, "file_name": path.name}],
        "categories": [{"id": 1, "name": "can"}, {"id": 2, "name": "gear"}],
        "annotations": [{"image_id": 1, "category_id": name, "bbox": box} for name, box in boxes],
    }
    (tmp_path / "annotations.json").write_text(json.dumps(coco))
    report = recognizer.test(tmp_path, find=True)
    assert (report.ap50, report.top1) == (50, 50)
    assert ("gear", "missed") in {(each.truth, each.status) for each in report.mistakes}
    recognizer.undo()
    recognizer.enroll_many(tmp_path)
    with pytest.raises(InputError, match="these very photos"):
        recognizer.calibrate(tmp_path, max_wrong=30, find=True)


def test_average_precision_ranks_by_confidence_and_counts_an_object_once():
    def found(left, confidence):
        return Prediction("a", 1, (left, 0, left + 10, 10), (Candidate("a", 1),), confidence=confidence, status="named")

    objects = [("a", (0, 0, 10, 10)), ("a", (50, 0, 60, 10)), ("untaught", (90, 0, 100, 10))]
    scene = Scene("scene", objects, [found(50, 0.7), found(0, 0.9), found(1, 0.8)])
    assert average_precision([scene], {"a"}) == pytest.approx(100 * (51 + 50 * 2 / 3) / 101)
    assert [each.truth for each in match_scene(scene, {"a"}, False)] == ["a", None, "a", "untaught"]
