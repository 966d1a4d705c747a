"""Batching across sources, and reusing answers for scenes that stand still."""

import numpy as np
import pytest

from edgefsl_runtime.imaging.preprocess import resize_to
from tests.pictures import scene

STILL = resize_to(scene(0, 256), 1280, 720)


@pytest.fixture
def seen(recognizer, monkeypatch):
    """The size of each batch that reaches the network."""
    batches, rank = [], recognizer.embedder.rank
    monkeypatch.setattr(
        recognizer.embedder, "rank", lambda images, head: batches.append(len(images)) or rank(images, head)
    )
    monkeypatch.setattr("edgefsl_runtime.pipeline.motion_gate.LONGEST_REUSE", 1e9)
    return batches


def noisy(image, seed, deviation=5):
    noise = np.random.default_rng(seed).standard_normal(image.shape, np.float32) * deviation
    return np.clip(image + noise + 0.5, 0, 255).astype(np.uint8)


def test_sensor_noise_reuses_the_answer_unless_that_is_turned_off(recognizer, seen):
    frames = [noisy(STILL, seed) for seed in range(8)]
    assert len(list(recognizer.stream(frames))) == 8
    assert sum(seen) == 1
    list(recognizer.stream(frames, reuse=False))
    assert sum(seen) == 9


@pytest.mark.parametrize("corner", [(0, 0), (355, 633), (709, 1269)])
def test_a_small_new_object_is_not_missed(recognizer, seen, corner):
    changed = STILL.copy()
    changed[corner[0] : corner[0] + 10, corner[1] : corner[1] + 10] ^= 128
    list(recognizer.stream([noisy(STILL, 0), noisy(STILL, 1), noisy(changed, 2)]))
    assert sum(seen) == 2


def test_slow_drift_and_long_stillness_are_looked_at_again(recognizer, seen):
    list(recognizer.stream(np.full((64, 64, 3), level, np.uint8) for level in range(20)))
    assert sum(seen) == 10
    seen.clear()
    list(recognizer.stream([scene(0)] * 63))
    assert sum(seen) == 3


def test_teaching_a_still_scene_changes_its_answer(tiny):
    results = tiny.stream([scene(0)] * 25)
    tiny.embedder.batch_size = 1
    assert next(results).predictions[0].label is None
    tiny.enroll("it", scene(0))
    assert next(results).predictions[0].label == "it"


def test_many_sources_keep_their_own_frames_in_order(tiny):
    tiny.enroll_many({str(lane): scene(lane) for lane in range(6)})
    results = list(tiny.stream([[scene(lane)] * (5 + lane) for lane in range(6)], reuse=False))
    assert len({result.source for result in results}) == 6
    for lane in range(6):
        own = [(each.frame, each.predictions[0].candidates[0].label) for each in results if each.lane == lane]
        assert own == [(index, str(lane)) for index in range(5 + lane)]
