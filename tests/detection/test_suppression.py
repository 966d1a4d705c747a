import numpy as np
import pytest

from edgefsl_runtime.detection.suppression import distinct, non_maximum, reunited, survivors
from edgefsl_runtime.results.boxes import Detection
from edgefsl_runtime.results.predictions import Candidate, Prediction

WHOLE, PART, BESIDE, ACROSS = (0, 0, 100, 100), (10, 10, 50, 50), (100, 0, 200, 100), (45, 0, 145, 100)


def named(rows, outline=None):
    """Each row is a box, its objectness, its best name and the confidence in that."""
    found = [Detection(box, objectness, outline) for box, objectness, *_ in rows]
    predictions = [
        Prediction(name if sure > 0.7 else None, 0.5, box, (Candidate(name, 0.5),), confidence=sure, status="unknown")
        for box, _, name, sure in rows
    ]
    return found, predictions


def kept(*rows, outline=None):
    return [rows[at][0] for at in survivors(*named(rows, outline))]


def test_pieces_with_one_name_get_a_box_round_them():
    rows = [(WHOLE, 0.6, "can", 0.6), (ACROSS, 0.8, "can", 0.5), ((140, 0, 300, 100), 0.9, "mug", 0.9)]
    assert [(each.box, each.objectness) for each in reunited(*named(rows))] == [((0, 0, 145, 100), 0.8)]
    assert reunited(*named([(WHOLE, 0.9, "can", 0.9), (BESIDE, 0.9, "can", 0.9)])) == []


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(PART, 0.9, "mug", 0.15), (WHOLE, 0.4, "can", 0.9)], [WHOLE]),
        ([(WHOLE, 0.9, "can", 0.9), (BESIDE, 0.9, "can", 0.8)], [WHOLE, BESIDE]),
        ([(WHOLE, 0.9, "can", 0.9), (ACROSS, 0.9, "mug", 0.8)], [WHOLE, ACROSS]),
        ([(WHOLE, 0.9, "can", 0.9), (ACROSS, 0.2, "can", 0.3)], [WHOLE]),
        ([(WHOLE, 0.9, "can", 0.0), (PART, 0.7, "can", 0.0), (BESIDE, 0.2, "can", 0.01)], [WHOLE]),
        ([(WHOLE, 0.9, "can", 0.9), (PART, 0.9, "mug", 0.8)], [WHOLE, PART]),
        ([], []),
    ],
    ids=[
        "names decide",
        "two of a kind",
        "two that overlap",
        "a stray copy",
        "untaught, and clutter",
        "one on another",
        "nothing",
    ],
)
def test_each_object_is_reported_once(rows, expected):
    assert kept(*rows) == expected


def test_an_outlined_object_may_lie_in_anothers_box():
    assert kept((WHOLE, 1, "hook", 0.9), (PART, 1, "nut", 0.9), outline=np.zeros((3, 2))) == [WHOLE, PART]


def test_without_names_objectness_decides():
    found = [Detection(PART, 0.7), Detection(WHOLE, 0.9), Detection(BESIDE, 0.3)]
    assert distinct(found) == [found[1]]
    boxes = np.array([WHOLE, (2, 2, 99, 99), BESIDE, PART])
    assert non_maximum(boxes, np.array([0.5, 0.9, 0.7, 0.1]), 0.5, 2) == [1, 2]
