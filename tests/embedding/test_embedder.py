"""Embedding and scoring. The `device` fixture runs each test on every backend."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from edgefsl import DeviceError, Recognizer
from edgefsl_export import convert_model
from edgefsl_runtime.backends.fixed_shapes import FixedShapeBackend
from edgefsl_runtime.backends.ort.cpu import CpuBackend
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.common.vectors import dot, unit
from edgefsl_runtime.embedding import scoring
from edgefsl_runtime.embedding.loading import open_embedder
from edgefsl_runtime.embedding.selftest import random_head, self_test
from edgefsl_runtime.model.folder import Model
from tests.pictures import save_photos, scene
from tests.tiny import make_tiny_model

IMAGES = [scene(seed, 32) for seed in range(40)]


def test_the_self_test_passes(model, device):
    with open_embedder(model, device) as embedder:
        assert embedder.device.partition(":")[0] == device
        assert "passes" in self_test(embedder)


def test_any_batch_gives_the_vectors_of_the_cpu(model, device):
    with open_embedder(model, "cpu") as cpu, open_embedder(model, device) as embedder:
        expected = cpu.embed(IMAGES)
        batches = [embedder.embed(IMAGES[-count:]) for count in (1, 2, 7, 7, 3, 40)]
    for batch in batches:  # compared last, so that a reused buffer would show
        assert batch.dtype == np.float32
        assert dot(batch, expected[-len(batch) :]).min() > 0.9999


@pytest.mark.parametrize("classes", [1, 64, 65, 3000])
def test_ranking_is_what_numpy_computes(tmp_path, device, classes):
    model = Model.load(make_tiny_model(tmp_path / "scaled", scale=200.0))  # exp(200) overflows float32
    head = random_head(48, classes, width=20)
    with open_embedder(model, device, top=5) as embedder:
        embeddings, ranking = embedder.embed(IMAGES[:3]), embedder.rank(IMAGES[:3], head)
    scores, shown = head.score(embeddings), min(5, classes)
    assert ranking.classes.dtype == np.int64
    assert (ranking.classes[:, :shown] == np.argsort(-scores)[:, :shown]).all()
    np.testing.assert_allclose(ranking.scores[:, :shown], -np.sort(-scores)[:, :shown], atol=1e-4)
    np.testing.assert_allclose(ranking.log_total[:, 0], np.logaddexp.reduce(200.0 * scores, axis=1), atol=0.02)
    assert (ranking.scores[:, shown:] < -1).all()
    in_numpy = head.rank(embeddings, top=5, scale=200.0)
    assert (in_numpy.classes[:, :shown] == ranking.classes[:, :shown]).all()
    np.testing.assert_allclose(in_numpy.scores, ranking.scores, atol=1e-4)
    np.testing.assert_allclose(in_numpy.negative_scores.clip(0), ranking.negative_scores.clip(0), atol=1e-4)
    np.testing.assert_allclose(in_numpy.log_total, ranking.log_total, atol=0.02)


def test_the_self_test_sees_a_total_that_leaves_out_the_scale(tmp_path, device, monkeypatch):
    model = Model.load(make_tiny_model(tmp_path / "scaled", scale=10.0))
    with open_embedder(model, device) as embedder:
        assert "passes" in self_test(embedder)
    monkeypatch.setattr(scoring, "_LOG_TOTAL", scoring._LOG_TOTAL.replace("{scale:.9e}", "1.0"))
    with open_embedder(model, device) as embedder, pytest.raises(DeviceError, match="is wrong"):
        self_test(embedder)


def test_the_nearest_negative_is_found(model, device):
    head = random_head(48, 3)
    with open_embedder(model, device) as embedder:
        head.negatives[3] = unit(head.space.project(embedder.embed(IMAGES[:1])))[0]
        ranking = embedder.rank(IMAGES[:1], head)
        assert Head.empty(48).matches(embedder.rank(IMAGES[:1], Head.empty(48)))[0].classes == []
    assert ranking.negatives[0, 0] == 3
    assert ranking.negative_scores[0, 0] == pytest.approx(1, abs=1e-4)


def test_threads_with_different_heads_do_not_mix(model, device):
    heads = [random_head(48, 10, seed=seed) for seed in range(4)]
    with open_embedder(model, device) as embedder, ThreadPoolExecutor(4) as pool:
        embeddings = embedder.embed(IMAGES)
        best = list(pool.map(lambda n: embedder.rank([IMAGES[n]], heads[n % 4]).scores[0, 0], range(40)))
    np.testing.assert_allclose(best, [heads[n % 4].score(embeddings)[n].max() for n in range(40)], atol=2e-3)


def test_a_gallery_moves_between_devices(tiny_model, tiny, tmp_path, device):
    tiny.enroll_many({str(number): IMAGES[number] for number in range(3)})
    with Recognizer(tiny_model, tmp_path / "gallery.db", device) as recognizer:
        recognizer.enroll("3", IMAGES[3])
        assert [prediction.label for prediction in recognizer.predict_batch(IMAGES[:4])] == ["0", "1", "2", "3"]


def test_features_near_300_do_not_overflow(tmp_path, device):
    model = Model.load(make_tiny_model(tmp_path / "large", gain=300))
    with open_embedder(model, device) as embedder:
        assert embedder.precision == ("fp32" if device == "cpu" else "fp16")
        assert embedder.check() > 0.9999


FAULTS = {
    "nan": lambda rows: rows * np.nan,
    "zeros": np.zeros_like,
    "constant": lambda rows: unit(np.ones_like(rows)),
    "unrelated": lambda rows: unit(np.random.default_rng(0).standard_normal(rows.shape, np.float32)),
}


def spoil(monkeypatch, fault):
    for kind in (CpuBackend, FixedShapeBackend):
        monkeypatch.setattr(kind, "run", lambda *arguments, run=kind.run: list(map(fault, run(*arguments))))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_backend_that_computes_wrongly_does_not_start(model, device, monkeypatch, fault):
    spoil(monkeypatch, FAULTS[fault])
    with pytest.raises(DeviceError, match=r"reference vectors|not finite"):
        open_embedder(model, device)


def test_nothing_that_is_not_finite_is_stored(tiny_model, device, monkeypatch):
    with Recognizer(tiny_model, device=device) as recognizer:
        spoil(monkeypatch, FAULTS["nan"])
        for work in (lambda: recognizer.enroll("mug", IMAGES[0]), lambda: recognizer.predict(IMAGES[0])):
            with pytest.raises(DeviceError, match="not finite"):
                work()
        assert not recognizer.gallery.objects()


def test_another_models_graph_is_refused(model, device, tmp_path):
    with pytest.raises(DeviceError, match="reference vectors"):
        open_embedder(replace(model, folder=make_tiny_model(tmp_path / "other", seed=1)), device)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_folder_of_lower_precision_runs(lower_precision, device, precision, caplog):
    with open_embedder(lower_precision[precision], device) as embedder:
        assert embedder.precision == precision
        assert embedder.check() > 0.99
    assert "first choice failed" not in caplog.text


@pytest.fixture(scope="module")
def lower_precision(tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lower")
    save_photos(folder / "photos", IMAGES)
    return {
        name: Model.load(convert_model(tiny_model, folder / name, precision=name, photos=folder / "photos").folder)
        for name in ("fp16", "int8")
    }
