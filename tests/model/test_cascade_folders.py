"""A model folder that holds two networks."""

import json
import shutil

import pytest

from edgefsl import ModelError, Recognizer
from edgefsl_export.exporter import convert_model
from edgefsl_runtime.model.folder import Model, check_replaceable, join_stages
from tests.pictures import scene
from tests.tiny import make_tiny_model


@pytest.fixture
def folder(tiny_cascade, tmp_path):
    return shutil.copytree(tiny_cascade, tmp_path / "model")


def test_only_a_cascade_takes_the_new_format(folder):
    outer, inner = (json.loads((each / "manifest.json").read_text()) for each in (folder, folder / "large"))
    assert (outer["format"], inner["format"], "cascade" in inner) == (2, 1, False)


def test_a_large_network_that_does_not_fit_is_refused(folder, tmp_path):
    join_stages(folder / "large")
    with pytest.raises(ModelError, match="one large network"):
        Model.load(folder)
    shutil.rmtree(folder / "large")
    with pytest.raises(ModelError, match="large is not a model folder"):
        Model.load(folder)
    (folder / "large").symlink_to(make_tiny_model(tmp_path / "wide", size=64))
    with pytest.raises(ModelError, match="ordinary folder"):
        Model.load(folder)
    (folder / "large").unlink()
    (tmp_path / "wide").rename(folder / "large")
    with pytest.raises(ModelError, match="one size"):
        Model.load(folder)


def test_a_cascade_is_replaced_unless_it_holds_other_files(folder):
    check_replaceable(folder)
    (folder / "large" / "notes.txt").touch()
    with pytest.raises(ModelError, match="other files"):
        check_replaceable(folder)


def test_both_networks_take_a_lower_precision(folder, tmp_path):
    convert_model(folder, tmp_path / "half", precision="fp16")
    with Recognizer(folder) as full, Recognizer(tmp_path / "half") as half:
        assert half.model.manifest.precision == half.model.large.manifest.precision == "fp16"
        assert half.embed([scene(0)]) == pytest.approx(full.embed([scene(0)]), abs=2e-3)
