import json

import huggingface_hub
import onnx
import pytest

from edgefsl import ModelError, Recognizer
from edgefsl_runtime.embedding.loading import pull_preset
from edgefsl_runtime.model import presets


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEFSL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "models"


def offline(*arguments, **options):
    raise ConnectionError


@pytest.mark.parametrize("name", sorted(folder.name for folder in presets.PRESET_FOLDER.iterdir()))
def test_each_preset_assembles_and_matches_its_reference_vectors(name):
    with Recognizer(name, device="cpu") as recognizer:
        assert recognizer.embedder.check() > 0.9999  # opening has checked a cascade's large network


def test_the_cascades_small_network_is_the_default():
    small, default = (presets.PRESET_FOLDER / presets.PRESETS[name] for name in ("accurate", "default"))
    for file in ("model.onnx", "arrays.safetensors", "weights.json"):
        assert (small / file).read_bytes() == (default / file).read_bytes()


@pytest.mark.parametrize(
    "folder", sorted(each.parent for each in presets.PRESET_FOLDER.rglob("model.onnx")), ids=lambda folder: folder.name
)
def test_the_package_holds_no_weights(folder):
    assert sum(len(tensor.raw_data) for tensor in onnx.load(folder / "model.onnx").graph.initializer) < 20_000
    assert json.loads((folder / "manifest.json").read_text())["licence"] == "apache-2.0"


def test_first_use_fetches_and_later_use_is_offline(empty_cache, monkeypatch, tmp_path):
    presets.load_model("default")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    copy = pull_preset("default", tmp_path / "copy")
    with Recognizer("default", tmp_path / "g.db") as first, Recognizer(copy) as second:
        assert (first.model.reference == second.model.reference).all()


def test_no_network_leaves_no_model_and_doctor_says_the_same(empty_cache, monkeypatch, edgefsl):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", offline)
    with pytest.raises(ModelError, match="models pull") as refusal:
        presets.load_model("default")
    assert str(refusal.value) in edgefsl("doctor", status=1).out
    assert [path for path in empty_cache.iterdir() if path.is_dir()] == []


def test_what_a_killed_first_use_left_is_cleared(empty_cache):
    (empty_cache / f".{presets.PRESETS['fast']}.x1" / "new").mkdir(parents=True)
    presets.load_model("fast")
    assert [path.name for path in empty_cache.iterdir() if path.is_dir()] == [presets.PRESETS["fast"]]


def test_an_unwritable_cache_names_the_setting(empty_cache):
    empty_cache.parent.touch()
    with pytest.raises(ModelError, match="EDGEFSL_CACHE"):
        presets.load_model("default")


def test_pull_mends_a_damaged_cache_and_spares_other_files(empty_cache, tmp_path):
    graph = pull_preset("default") / "model.onnx"
    graph.write_bytes(graph.read_bytes()[:1000])
    with pytest.raises(ModelError, match="pull the model again"):
        Recognizer("default")
    assert pull_preset("default").joinpath("model.onnx").stat().st_size > 10**6
    with pytest.raises(ModelError, match="other files"):
        pull_preset("default", tmp_path)
