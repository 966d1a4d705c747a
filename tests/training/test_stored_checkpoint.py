"""What `edgefsl train` wrote in release 0.1.0, which every later release has to use. It is never written again.

The archive holds a checkpoint, an unfinished run that starts from it, and their generated photos. All but six of the
network's channels are zero, so that it packs small.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from edgefsl import Recognizer
from edgefsl.evaluation.deployed import RuntimeLearner
from edgefsl.evaluation.run import evaluate
from edgefsl.training.deploy import export_checkpoint
from edgefsl.training.learner import CheckpointLearner
from edgefsl.training.recipe import Recipe
from edgefsl.training.run import train

CLASSES = ("Käse", "bolt", "nut", "苹果")
SCALE = 9.3181
LOGITS = [6.0522, 1.9805, 4.1198, 6.2803, 4.6459, 1.9974]  # of a cup: the base classes, then a cup and a mug


@pytest.fixture(autouse=True)
def _unpacked(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures/format-1/checkpoint.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def scores(learner):
    paths = [Path("novel", name) for name in ("cup/000.png", "mug/000.png", "cup/001.png")]
    return learner.show(paths)(np.array([[[0], [1]]]), np.array([[2]]), with_base=True)[0, 0]


def test_it_evaluates_as_it_did():
    learner = CheckpointLearner(Path("model.pt"), device="cpu")
    assert learner.base_names == CLASSES
    assert scores(learner) == pytest.approx(LOGITS, abs=1e-3)
    assert evaluate(learner, Path("photos"), shots=[1], episodes=20).results[0].accuracy.mean == 100


def test_it_exports_with_its_classes_and_generator():
    with Recognizer(export_checkpoint("model.pt", "model").folder) as recognizer:
        assert recognizer.model.manifest.scale == pytest.approx(SCALE, abs=1e-3)
        assert recognizer.predict("photos/苹果/000.png").candidates[0].label == "苹果"
        assert SCALE * scores(RuntimeLearner(recognizer, weights="attention")) == pytest.approx(LOGITS, abs=1e-3)


def test_its_unfinished_run_resumes():
    recipe = Recipe(backbone="conv4", size=16, augment="none", epochs=2, generator_epochs=1, mixed_precision=False)
    epochs = []
    options = {"start_from": Path("model.pt"), "device": "cpu", "on_epoch": epochs.append}
    assert train(Path("photos"), Path("tuned.pt"), recipe, **options).classes == CLASSES
    assert [(epoch.stage, epoch.number) for epoch in epochs] == [("classifier", 2), ("generator", 1)]
    assert epochs[0].loss < 0.05
