"""An object with few views, in the adapted metric, against base classes whose means are exact."""

from dataclasses import replace

import numpy as np
import pytest

from edgefsl_export.base_classes import measure_base_classes
from edgefsl_runtime.classifier.fitting import fit_head
from edgefsl_runtime.classifier.metric import MetricSettings, denoise
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.classifier.support_set import SupportSet
from edgefsl_runtime.classifier.view import ROWS_PER_VIEW
from edgefsl_runtime.common.vectors import unit
from edgefsl_runtime.model.folder import Model

BASE = NOVEL = 12
UNTREATED = Rule(metric=MetricSettings(views_to_trust=1e-9))


@pytest.fixture
def shop(tiny_model):
    """A model with base classes, and (classes, 60, D) views. Classes differ mostly in the same few directions."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(BASE + NOVEL, 1, 48)) * np.where(np.arange(48) < 6, 2, 0.2)
    views = unit(centres + 0.8 * rng.normal(size=(BASE + NOVEL, 60, 48))).astype(np.float32)
    names = tuple("abcdefghijkl")
    trained, held_out = (part.reshape(-1, 48) for part in np.split(views[:BASE], 2, axis=1))
    labels = np.repeat(np.arange(BASE), 30)
    base = measure_base_classes(names, views[:BASE, 0], trained, labels, held_out, labels)
    model = Model.load(tiny_model)
    model = replace(model, manifest=replace(model.manifest, base_classes=names), base=base)
    return replace(model, background=unit(rng.normal(size=(200, 48))).astype(np.float32)), np.roll(views, NOVEL, 0)


def fit(model, shots, rule):
    taught = {str(index): np.repeat(each[:, None], ROWS_PER_VIEW, axis=1) for index, each in enumerate(shots)}
    return fit_head(SupportSet.of(taught), model, rule)


def test_one_shot_wins_back_its_queries_and_takes_few_from_the_base_classes(shop):
    model, views = shop

    def novel_and_base(rule):
        guesses = fit(model, views[:NOVEL, :1], rule).head.score(views[:, 30:].reshape(-1, 48)).argmax(axis=1)
        return (guesses == np.repeat(np.arange(len(views)), 30)).reshape(2, -1).mean(axis=1)

    gained, kept = novel_and_base(Rule()) - novel_and_base(UNTREATED)
    assert gained > 0.08
    assert gained + kept > 0.02


def test_held_out_scores_stay_near_those_of_a_real_refit(shop):
    model, views = shop
    shots = views[:NOVEL, :4]
    estimated = fit(model, shots, Rule()).evidence.own_scores[: 4 * NOVEL : 4]
    refitted = [
        fit(model, [each[int(other == index) :] for other, each in enumerate(shots)], Rule()).head.score(view)[0, index]
        for index, view in enumerate(shots[:, :1])
    ]
    assert np.abs(estimated - refitted).mean() < 0.04


def test_a_mean_is_kept_if_it_has_many_views_or_is_far_from_all_base_classes():
    base_means, usual = 30 * np.eye(2, 20), np.array([9.0, 9.0, *[1.0] * 18])
    means = np.array([usual, usual, 20 * usual])
    kept = denoise(means, np.array([1, 500, 1]), base_means, 1.0, MetricSettings())[0] / means
    assert kept[0, 2:] == pytest.approx(0.25)
    assert min(kept[0, :2].min(), kept[1:].min()) > 0.99
