"""The protocols, against scorers whose accuracy is known."""

import numpy as np
import pytest

from edgefsl.evaluation.episodes import Sampler
from edgefsl.evaluation.protocols import Accuracy, all_classes, few_shot, novel_base_both
from edgefsl.evaluation.report import Confusion, most_confused

LABELS = np.repeat(np.arange(12), 20)
BASE = 4


def oracle(*, base_bonus=0.0, seen_as=None):
    """Knows every photo's class, but may favour base classes, or see some classes as others."""
    looks = np.array([(seen_as or {}).get(label, label) for label in LABELS])

    def score(support, query, *, with_base=False):
        novel = looks[query][:, :, None] == LABELS[support[:, None, :, 0]]
        base = (looks[query][:, :, None] == np.arange(BASE)) + base_bonus
        return np.concatenate([base, novel], axis=-1) if with_base else novel

    return score


def test_episodes_are_seeded_and_never_repeat_a_class_or_a_photo():
    episodes = Sampler(LABELS, 3).episodes(50, ways=5, photos=20)
    assert np.array_equal(episodes, Sampler(LABELS, 3).episodes(50, ways=5, photos=20))
    assert not np.array_equal(episodes, Sampler(LABELS, 4).episodes(50, ways=5, photos=20))
    assert all(len(np.unique(episode)) == 100 for episode in episodes)
    assert (LABELS[episodes] == LABELS[episodes[:, :, :1]]).all()


def test_a_pass_draws_rare_classes_as_often_as_common_ones():
    labels = np.array([0] * 30 + [1] * 2)
    photos = Sampler(labels, 0).balanced_pass(32)
    assert np.bincount(labels[photos]).tolist() == [16, 16]
    assert len(np.unique(photos)) == 18


def test_the_interval_is_taken_over_episodes():
    accuracy = Accuracy.of(np.array([0.4, 0.8] * 50))
    assert (accuracy.mean, accuracy.ci95) == pytest.approx((60, 1.96 * 20 / 10))


@pytest.mark.parametrize("ways", [2, 5, 10])
def test_few_shot_gives_an_oracle_everything_and_a_guesser_chance(ways):
    options = {"ways": ways, "shots": 3, "queries": 15, "episodes": 230, "seed": 0}
    rng = np.random.default_rng(0)

    def guesser(support, query, *, with_base):
        assert not any(np.intersect1d(*episode).size for episode in zip(support, query, strict=True))
        return rng.random((*query.shape, ways))

    assert few_shot(oracle(), LABELS, **options).accuracy == Accuracy(100, 0)
    assert few_shot(guesser, LABELS, **options).accuracy.mean == pytest.approx(100 / ways, abs=2)


@pytest.mark.parametrize(("base_bonus", "both"), [(0, 100), (5, 50), (-5, 50)])
def test_only_both_suffers_when_base_and_novel_scores_do_not_compare(base_bonus, both):
    scorer = oracle(base_bonus=base_bonus)
    result = novel_base_both(scorer, LABELS, base=BASE, ways=5, shots=1, queries=15, episodes=20, seed=0)
    assert {name: part.mean for name, part in result.parts.items()} == {"novel": 100, "base": 100, "both": both}
    assert result.truth.shape == (20, 150)


def test_in_qis_protocol_novel_classes_compete_with_base_ones():
    support = np.arange(240).reshape(12, 20)[BASE:, :2]
    query = np.setdiff1d(np.arange(240), np.arange(240).reshape(12, 20)[:, :2])
    result = all_classes(oracle(seen_as={7: 1}), LABELS, base=BASE, support=support, query=query)
    assert (result.ways, result.shots) == (12, 2)
    assert (result.parts["base"].mean, result.parts["novel"].mean) == (100, 87.5)
    assert result.accuracy.mean == pytest.approx(100 * 11 / 12)
    assert most_confused(result, "abcdefghijkl") == [Confusion("h", "b", 100)]
