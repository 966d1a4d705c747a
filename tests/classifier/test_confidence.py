"""The confidence and the status of a prediction."""

import cv2
import numpy as np
import pytest

from edgefsl import Recognizer
from edgefsl_runtime.classifier.confidence import QUERY_FEATURES, Decider, Match, shipped_coefficients
from edgefsl_runtime.classifier.open_set import CLASS_FEATURES, ClassStatistics
from tests.pictures import photos, save_photos


def decider(*, metric=True, strictness=0.5, classes=10):
    features = np.tile([1, classes**-0.5, 0.5, 0.5 * classes**-0.5, 0.06, 0.3, 0.1], (classes, 1))
    statistics = ClassStatistics(np.zeros(classes), np.ones(classes), features, np.zeros(classes))
    coefficients = shipped_coefficients(metric=metric)
    return Decider(
        np.eye(classes), statistics, coefficients, least_confidence=coefficients.least_confidence_at(strictness)
    )


@pytest.mark.parametrize("metric", [True, False])
def test_more_evidence_never_lowers_the_confidence(metric):
    def confidence(score, rival=0.1, negative=-1.0):
        return decider(metric=metric).decide(Match([0, 1], [score, rival], negative)).confidence

    assert set(shipped_coefficients(metric=metric).weights) == {*CLASS_FEATURES, *QUERY_FEATURES}
    assert 0 < confidence(0.15) < 0.5 and confidence(0.15) < confidence(0.5) < confidence(0.9) < 1
    assert confidence(0.7, rival=0.6) < confidence(0.7, rival=0.4) < confidence(0.7)
    assert confidence(0.7, negative=0.71) == 0 < confidence(0.7, negative=0.6) < confidence(0.7)


@pytest.mark.parametrize("strictness", [0, 0.5, 1])
def test_a_near_tie_is_ambiguous_at_any_strictness(strictness):
    assert decider(strictness=strictness).decide(Match([0, 1], [0.9, 0.895], -1.0)).status == "ambiguous"
    assert decider(strictness=strictness).decide(Match([0, 1], [0.05, 0.045], -1.0)).status == "unknown"


def test_twins_are_ambiguous_and_others_keep_their_answers(edgefsl, tmp_path):
    for name, shown in {"orange": "orange", "can": "can", "tin": "can"}.items():
        save_photos(tmp_path / "taught" / name, photos(shown, 4))
    edgefsl("enroll", "--folders", tmp_path / "taught")
    asked = save_photos(tmp_path / "asked", [photos(name, 1, seed=5)[0] for name in ("orange", "can", "gear")])
    answers = [record["predictions"][0] for record in edgefsl("predict", *asked, "--json").records]
    assert [(each["label"], each["status"]) for each in answers] == [
        ("orange", "named"),
        (None, "ambiguous"),
        (None, "unknown"),
    ]
    assert answers[0]["confidence"] > 0.9 > 0.5 >= answers[1]["confidence"] > answers[2]["confidence"]
    assert {each["label"] for each in answers[1]["candidates"][:2]} == {"can", "tin"}
    lines = edgefsl("predict", *asked).out.splitlines()
    assert "% sure)" in lines[0] and "ambiguous (" in lines[1] and " or " in lines[1] and "unknown" in lines[2]


def test_the_confidence_does_not_depend_on_the_candidates_asked_for(tmp_path):
    confidences = []
    for candidates in (1, 20):
        with Recognizer(gallery=tmp_path / "g.db", candidates=candidates) as recognizer:
            recognizer.enroll_many({name: photos(name, 2) for name in ("orange", "can", "dice")})
            confidences.append(recognizer.predict(photos("can", 1, seed=9)[0]).confidence)
    assert confidences[0] == pytest.approx(confidences[1], abs=1e-6)


def letter(seed, *, turn=0, mirrored=False):
    """A red F on grey, a little out of place."""
    rng, image = np.random.default_rng(seed), np.full((256, 256, 3), 170, np.uint8)
    cv2.polylines(
        image, [np.array([[90, 210], [90, 50], [180, 50], [90, 50], [90, 125], [155, 125]])], False, (30, 30, 200), 22
    )
    matrix = cv2.getRotationMatrix2D((128, 128), turn + rng.uniform(-5, 5), rng.uniform(0.85, 1))
    image = cv2.warpAffine(image, matrix + [[0, 0, rng.uniform(-10, 10)]] * 2, (256, 256), borderValue=(170,) * 3)
    return cv2.flip(image, 1) if mirrored else image


@pytest.mark.parametrize("turn", [40, 90, 150, 180, 270])
def test_a_turned_object_is_named(recognizer, turn):
    recognizer.enroll_many({"F": [letter(seed) for seed in range(4)], "can": photos("can"), "dice": photos("dice")})
    assert recognizer.predict(letter(9, turn=turn)).label == "F"


@pytest.mark.parametrize(
    ("teaching", "asking", "change"),
    [
        ([], ["--no-turns"], {"turn": 180}),
        (["--model", "oriented"], [], {"turn": 180}),
        (["--model", "oriented"], [], {"mirrored": True}),
    ],
)
def test_orientation_can_be_an_objects_identity(edgefsl, tmp_path, teaching, asking, change):
    for name, how in {"one": {}, "other": change}.items():
        save_photos(tmp_path / "taught" / name, [letter(seed, **how) for seed in range(5)])
    edgefsl("enroll", "--folders", tmp_path / "taught", *teaching)
    asked = save_photos(tmp_path / "asked", [letter(8), letter(9), letter(8, **change), letter(9, **change)])
    labels = [record["predictions"][0]["label"] for record in edgefsl("predict", *asked, "--json", *asking).records]
    assert labels == ["one", "one", "other", "other"]
