"""What may be concluded from two models' answers."""

import numpy as np
import pytest

from edgefsl.training.assessment.verdict import Comparison, conclude


def comparison(trained, preset, *, same=False, shots=None):
    """Each class has 100 photos, of which so many are named rightly."""
    hits = (np.concatenate([np.arange(100) < right for right in each]) for each in (trained, preset))
    labels = np.repeat(range(len(trained)), 100)
    return Comparison.of(*hits, labels=labels, same=np.full(len(labels), same), shots=shots)


@pytest.mark.parametrize(
    ("trained", "preset", "verdict"),
    [
        ([80, 75, 90, 85], [70, 68, 80, 80], "better"),
        ([70, 68, 80, 80], [80, 75, 90, 85], "worse"),
        ([100] * 4, [100] * 4, "unclear"),
        ([100, 70, 70, 70], [10, 70, 70, 70], "unclear"),  # one class, however many frames it has
        ([100, 100], [0, 0], "unclear"),
    ],
)
def test_a_difference_counts_only_if_it_holds_over_the_classes(trained, preset, verdict):
    assert comparison(trained, preset).verdict == verdict


def test_a_perfect_score_that_the_preset_matches_is_no_help():
    text = " ".join(conclude([comparison([100] * 4, [100] * 4, same=True)], "default"))
    for part in ("did not measurably help", "--model default", "New classes were not measured", "far too high"):
        assert part in text


def test_a_gain_does_not_hide_a_loss():
    results = [comparison([90] * 3, [80] * 3), comparison([60] * 3, [70] * 3, shots=5)]
    assert conclude(results, "default") == [
        "Training helped with the trained classes.",
        "It did harm with new classes from 5 shots.",
    ]
