"""What imprinting and attention promise, for any views."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.classifier.view import DECOYS, PLAIN
from edgefsl_runtime.common.vectors import unit
from edgefsl_runtime.model.attention import Generator
from edgefsl_runtime.model.folder import Model
from tests.classifier.test_rules import fit, random_views

QI = Rule(metric=None, augment=False)
seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)
# Small enough that every view is sampled. Beyond that, a gallery sorts its views to choose the same ones.
galleries = st.builds(random_views, st.integers(1, 11), st.integers(1, 8), seed=st.integers(0, 2**16))
queries = unit(np.random.default_rng(0).standard_normal((10, 48), np.float32))


@pytest.fixture(scope="module")
def model(tiny_model):
    return Model.load(tiny_model)


@seeded
@given(views=galleries, rule=st.sampled_from([Rule(), QI]), copies=st.booleans())
def test_rows_are_unit_and_all_is_finite_even_if_every_view_is_the_same(model, views, rule, copies):
    head = fit(np.broadcast_to(views[:1, :1], views.shape) if copies else views, model, rule).head
    np.testing.assert_allclose(np.linalg.norm(head.rows, axis=1), 1, atol=1e-4)
    assert np.isfinite(head.decider.statistics.features).all() and np.abs(head.score(queries)).max() <= 1.0001


def test_every_object_of_a_large_gallery_has_its_decoys(model):
    views = random_views(200, 5)
    views[:, :, DECOYS] = unit(views[:, :, :1] + random_views(200, 1, seed=1)[:, :, :2])
    head = fit(views, model, Rule()).head
    matches = head.matches(head.rank(views[:, 0, DECOYS[0]], top=5))
    assert [head.decide(match) for match in matches] == [("unknown", 0)] * 200


@seeded
@given(views=galleries, rule=st.sampled_from([Rule(), QI]), seed=st.integers(0, 99))
def test_the_order_of_classes_and_of_views_changes_no_score(model, views, rule, seed):
    classes, shots = map(np.random.default_rng(seed).permutation, views.shape[:2])
    shuffled = fit(views[classes][:, shots], model, rule).head
    np.testing.assert_allclose(
        shuffled.score(queries), fit(views, model, rule).head.score(queries)[:, classes], atol=1e-4
    )


@seeded
@given(views=galleries)
def test_an_imprinted_weight_is_its_own_views_mean_whatever_else_is_taught(model, views):
    np.testing.assert_allclose(fit(views, model, QI).head.rows, unit(views[:, :, PLAIN].mean(axis=1)), atol=1e-6)


@seeded
@given(shots=st.integers(1, 8), bases=st.integers(1, 9), gamma=st.floats(0, 1e4), seed=st.integers(0, 2**16))
def test_a_generated_weight_ignores_order_repeats_and_the_base_weights_lengths(shots, bases, gamma, seed):
    def draw(*shape):
        return rng.standard_normal(shape, np.float32)

    rng = np.random.default_rng(seed)
    support, base, keys, order = unit(draw(shots, 16)), draw(bases, 16), draw(bases, 16), rng.permutation(bases)
    arrays = {"phi_avg": draw(16), "phi_att": draw(16), "phi_q": draw(16, 16), "query_bias": draw(16)}
    arrays["gamma"] = np.float32([gamma])
    weight = Generator(**arrays, keys=keys).generate(support, base)

    assert np.linalg.norm(weight) == pytest.approx(1, abs=1e-5)
    again = Generator(**arrays, keys=keys[order]).generate(np.vstack([support[::-1], support]), 7 * base[order])
    np.testing.assert_allclose(again, weight, atol=2e-3)
    averaging = Generator(**arrays | {"phi_avg": np.ones(16), "phi_att": np.zeros(16)}, keys=keys)
    np.testing.assert_allclose(averaging.generate(support, base), unit(support.mean(axis=0)), atol=1e-5)
