"""The shipped rules against their formulas, written out the slow way."""

from dataclasses import replace

import numpy as np
import pytest

from edgefsl import Recognizer
from edgefsl_export.base_classes import measure_base_classes
from edgefsl_runtime.classifier import metric
from edgefsl_runtime.classifier.fitting import fit_head
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.classifier.support_set import SAMPLED_VIEWS, SupportSet
from edgefsl_runtime.classifier.view import ROWS_PER_VIEW
from edgefsl_runtime.common.vectors import unit
from edgefsl_runtime.model.attention import Generator
from edgefsl_runtime.model.folder import Model
from tests.pictures import scene
from tests.tiny import make_tiny_model


def random_views(classes, shots, dimension=48, seed=0):
    """Classes that vary far more along a few shared directions than along the rest."""
    rng = np.random.default_rng(seed)
    spread = np.where(np.arange(dimension) < 4, 3.0, 0.25)
    centres = rng.normal(size=(classes, 1, 1, dimension))
    views = centres + spread * rng.normal(size=(classes, shots, 1, dimension))
    return unit(views + 0.1 * rng.normal(size=(classes, shots, ROWS_PER_VIEW, dimension))).astype(np.float32)


def fit(views, model, rule):
    return fit_head(SupportSet.of({str(index): each for index, each in enumerate(views)}), model, rule)


def test_without_the_metric_the_score_is_qis(tiny_model):
    shots, query = [scene(seed) for seed in range(3)], scene(9)
    with Recognizer(tiny_model, metric=False) as recognizer:
        recognizer.enroll_many({"a": shots, "b": scene(4)})
        weight = unit(recognizer.embed(shots).mean(axis=0))
        scores = {each.label: each.score for each in recognizer.predict(query).candidates}
        assert scores["a"] == pytest.approx(float(recognizer.embed([query])[0] @ weight), abs=1e-6)


@pytest.mark.parametrize("size", [1, 64, 65, 301])
def test_whitener_whitens(size):
    rows = np.random.default_rng(0).normal(size=(2 * size, size)).astype(np.float32)
    covariance = rows.T @ rows + np.eye(size, dtype=np.float32)
    whitener = metric.whitener(covariance)
    assert whitener.dtype == np.float32
    np.testing.assert_allclose(whitener.T @ covariance @ whitener, np.eye(size), atol=1e-4)


def test_the_metric_beats_the_plain_cosine_where_views_vary_in_shared_ways(tiny_model):
    views, model = random_views(20, 15), Model.load(tiny_model)
    queries, truth = views[:, 5:, 0].reshape(-1, 48), np.repeat(np.arange(20), 10)
    adapted, plain = (
        np.mean(fit(views[:, :5], model, rule).head.score(queries).argmax(axis=1) == truth)
        for rule in (Rule(), Rule(metric=None))
    )
    assert adapted > 0.98 > plain


def test_held_out_scores_are_near_those_of_a_real_refit(tiny_model):
    views, model = random_views(6, 5), Model.load(tiny_model)
    estimated = fit(views, model, Rule()).evidence.own_scores[::5]
    refitted = []
    for index in range(6):
        without = [each[1:] if other == index else each for other, each in enumerate(views)]
        refitted.append(fit(without, model, Rule()).head.score(views[index, :1, 0])[0, index])
    np.testing.assert_allclose(estimated, refitted, atol=0.04)


def test_a_large_gallery_is_fitted_on_a_sample_in_fewer_dimensions(tiny_model, monkeypatch):
    monkeypatch.setattr(metric, "FULL_WIDTH_UP_TO", 100)
    monkeypatch.setattr(metric, "NARROW_WIDTH", 32)
    views = random_views(400, 3)
    fitted = fit(views[:, :2], Model.load(tiny_model), Rule())
    assert fitted.head.rows.shape == (400, 32)
    assert len(fitted.evidence.probes) <= SAMPLED_VIEWS
    assert np.mean(fitted.head.score(views[:, 2, 0]).argmax(axis=1) == np.arange(400)) > 0.95


@pytest.fixture
def trained(tiny, tmp_path):
    """A model folder with three base classes and a generator."""
    rng = np.random.default_rng(0)
    embeddings = tiny.embed([scene(seed) + np.uint8(step) for seed in range(3) for step in range(4)])
    labels = np.repeat(np.arange(3), 4)
    base = measure_base_classes("xyz", embeddings[::4], embeddings, labels, embeddings[1::4], np.arange(3))
    shapes = [(48,), (48,), (48, 48), (48,), (3, 48), (1,)]
    generator = Generator(*(rng.uniform(0.5, 1, shape).astype(np.float32) for shape in shapes))
    generator = replace(generator, phi_att=generator.phi_att / 10)
    return make_tiny_model(
        tmp_path / "trained", base=base, generator=generator, scale=10.0, preferred_weights="attention"
    )


@pytest.mark.parametrize("weights", ["imprint", "attention"])
def test_base_and_enrolled_classes_share_one_table(trained, weights):
    with Recognizer(trained, weights=weights) as recognizer:
        assert recognizer.predict(scene(1)).label == "y"
        recognizer.enroll_many({"new": scene(7), "z": scene(8)})
        assert recognizer.labels == ["new", "x", "y", "z"]
        predictions = recognizer.predict_batch(map(scene, (0, 7, 8)))
    assert [prediction.candidates[0].label for prediction in predictions] == ["x", "new", "z"]
    exponentials = np.exp([10 * each.score for each in predictions[0].candidates])
    np.testing.assert_allclose(
        [each.probability for each in predictions[0].candidates], exponentials / exponentials.sum(), atol=1e-5
    )


def test_auto_takes_the_generator_where_the_model_prefers_it(trained):
    shots = [scene(7), scene(8)]
    with Recognizer(trained, base_classes=False) as recognizer:
        recognizer.enroll("new", shots)
        weight = recognizer.model.generator.generate(recognizer.embed(shots), recognizer.model.base.weights)
        (candidate,) = recognizer.predict(scene(9)).candidates
        assert candidate.score == pytest.approx(float(recognizer.embed([scene(9)])[0] @ weight), abs=1e-5)
