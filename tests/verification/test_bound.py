import math

import numpy as np
import pytest

from edgefsl_runtime.verification.bound import RISK, THRESHOLDS, Tally, binomial_tail, fewest_names


def sample(size, wrong=0, confidence=0.995):
    return Tally.of(np.full(size, confidence), np.arange(size) < wrong, size)


@pytest.mark.parametrize(("count", "trials"), [(0, 0), (0, 45), (3, 200), (40, 40)])
def test_the_tail_is_exact(count, trials):
    exact = sum(math.comb(trials, each) * 0.05**each * 0.95 ** (trials - each) for each in range(count + 1))
    assert binomial_tail(count, trials, 0.05) == pytest.approx(exact)


def test_the_tail_of_a_large_sample_does_not_underflow():
    assert binomial_tail(5_000, 100_000, 0.05) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    "chance_wrong",
    [lambda c: 0.055 + 0 * c, lambda c: 0.35 * (1 - c), lambda c: np.where(c > 0.93, 0.09, 0.04)],
    ids=["just too many", "calibrated", "wrong when surest"],
)
def test_the_bound_holds_nine_times_in_ten(chance_wrong):
    rng, everything = np.random.default_rng(0), np.linspace(0.5, 1, 5001)
    true_shares = [chance_wrong(everything[everything >= each]).mean() for each in THRESHOLDS]
    broken = 0
    for _ in range(400):
        confidences = rng.uniform(0.5, 1, 500)
        index = Tally.of(confidences, rng.random(500) < chance_wrong(confidences), 500).certify(5)
        broken += index is not None and true_shares[index] > 0.05
    assert broken <= 400 * RISK


def test_the_threshold_stops_above_the_wrong_answers():
    confidences = np.repeat([0.97, 0.755], 300)
    assert THRESHOLDS[Tally.of(confidences, confidences < 0.9, 600).certify(5)] == 0.76


def test_too_few_photos_are_told_how_many_would_do():
    assert (fewest_names(5), sample(44).certify(5), sample(10).size_needed(5)) == (45, None, 45)
    assert sample(45).certify(5) is not None
    needed = sample(50, wrong=1).size_needed(5)
    assert sample(needed, wrong=needed // 50).certify(5) is not None
    assert (sample(100, wrong=6).size_needed(5), sample(100, confidence=0.5).tightest_bound()) == (None, None)
