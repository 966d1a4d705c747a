"""Videos as training data, and keeping whole occasions out of training."""

import numpy as np
import pytest

from edgefsl.evaluation.folders import ClassPhotos
from edgefsl.training.assessment.trial import Trial
from edgefsl.training.data.holding_out import hold_out_occasions
from edgefsl.training.data.loading import load_data
from edgefsl.training.data.videos import MOST_FRAMES, sample_frames
from edgefsl.training.run import train
from edgefsl_runtime.display.recorder import Recorder
from edgefsl_runtime.errors import SourceError
from tests.training.generated import SIZE, small, write_classes


def write_video(path, levels):
    path.parent.mkdir(parents=True, exist_ok=True)
    with Recorder(path) as recorder:
        for number, level in enumerate(levels):
            recorder.write(np.full((32, 48, 3), level, np.uint8), number / 30)
    return path


def load(folder, *, by_occasion=False):
    found = ClassPhotos.find(folder, videos=True)
    return load_data(found, None, gallery=None, size=SIZE, rotations=False, by_occasion=by_occasion, seed=0)


@pytest.mark.parametrize(
    ("sizes", "held"),
    [
        ([20], [18, 19]),
        ([8, 8], range(8, 16)),
        ([10, 3, 10], [10, 11, 12]),
        ([1] * 20, [18, 19]),
        ([5, 5], [9]),  # five photos would be too few to train on
    ],
)
def test_the_smallest_occasions_are_held_out_whole(sizes, held):
    occasions = np.repeat(range(len(sizes)), sizes)
    assert sorted(hold_out_occasions(np.zeros_like(occasions), occasions)) == list(held)


def test_a_long_video_gives_evenly_spaced_frames_and_no_black_ones(tmp_path):
    frames = sample_frames(write_video(tmp_path / "long.mp4", [0] * 10 + list(range(40, 240))), SIZE)
    levels = np.array([frame.mean() for frame in frames])
    assert MOST_FRAMES // 2 < len(levels) <= MOST_FRAMES
    assert np.abs(levels - np.linspace(40, 235, len(levels))).max() < 10


def test_classes_may_hold_videos_photos_or_both_and_no_video_is_on_both_sides(tmp_path):
    for name, level in {"a/1.mp4": 50, "a/later/2.MP4": 90, "b/1.mp4": 130}.items():
        write_video(tmp_path / "data" / name, [level] * 8)
    data = load(write_classes(tmp_path / "data", ["b", "c"], photos=10))
    labels, occasions = data.base.labels, data.base.occasions
    assert np.bincount(labels).tolist() == [16, 18, 10]
    assert np.bincount(labels[data.held_out]).tolist() == [8, 8, 1]
    assert set(labels[data.held_out[np.isin(occasions[data.held_out], occasions[data.trained])]]) == {2}
    assert train(tmp_path / "data", tmp_path / "model.pt", small(epochs=1)).classes == ("a", "b", "c")


@pytest.mark.parametrize("spoil", [lambda path: write_video(path, [0] * 3), lambda path: path.write_bytes(b"junk")])
def test_a_useless_video_is_named(spoil, tmp_path):
    spoil(write_classes(tmp_path, ["a", "b"], photos=5) / "a" / "clip.mp4")
    with pytest.raises(SourceError, match=r"clip\.mp4"):
        load(tmp_path)


def test_a_trial_teaches_on_one_occasion_and_asks_on_the_others(tmp_path):
    write_classes(tmp_path, [f"{name}/{day}" for name in "abcdef" for day in "123"], photos=6)
    data = load(tmp_path, by_occasion=True)
    trial = Trial.draw(data, shots=5)
    assert (trial.support.shape, len(trial.query), len(trial.kept)) == ((2, 5), 24, 4)
    assert not set(data.base.occasions[trial.support].ravel()) & set(data.base.occasions[trial.query])
    assert not trial.same_occasion.any()
    assert not set(data.only(trial.kept).trained) & {*trial.query, *trial.support.ravel()}


def test_more_shots_than_any_class_has_do_not_cost_a_finished_run_its_checkpoint(tmp_path):
    photos = write_classes(tmp_path / "data", ["a", "b", "c"], photos=4)
    assert train(photos, tmp_path / "model.pt", small(method="imprint", epochs=1, shots=9)).classes == ("a", "b", "c")
