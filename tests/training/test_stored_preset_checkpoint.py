"""A checkpoint of format 2, which every later release has to use. It is never written again.

It starts from the preset `mobilenetv4-176`, with constants in place of the publisher's weights, so only the colour cue
tells its generated photos apart.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.learner import CheckpointLearner

LOGITS = [9.8406, -4.9925, -4.7460, 4.9769, -9.7952]  # of a lime: the base classes, then a lime and a plum


def test_it_evaluates_as_it_did(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures/format-2/checkpoint.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    checkpoint = Checkpoint.load(Path("model.pt"))
    assert checkpoint.classes == ("lime", "plum", "tomato")
    assert checkpoint.evidence["background"].shape == (1, 4)
    assert [(each.trained, each.verdict) for each in checkpoint.comparisons] == [(100, "unclear")]
    paths = [Path("photos", name) for name in ("lime/000.png", "plum/000.png", "lime/001.png")]
    scorer = CheckpointLearner(Path("model.pt"), device="cpu").show(paths)
    assert scorer(np.array([[[0], [1]]]), np.array([[2]]), with_base=True)[0, 0] == pytest.approx(LOGITS, abs=1e-2)
