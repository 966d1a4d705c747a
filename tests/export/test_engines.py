"""Real engines, which TensorRT for RTX builds without a GPU."""

import hashlib
import json

import pytest

from edgefsl import DeviceError
from edgefsl_export import convert_model
from edgefsl_runtime.backends import gpus
from edgefsl_runtime.backends.tensorrt import engine_builder
from tests.export.graphs import export_graph


@pytest.fixture(autouse=True)
def _no_gpu(monkeypatch):
    pytest.importorskip("tensorrt_rtx")
    monkeypatch.setattr(gpus, "count_gpus", lambda: 0)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("network", ["cnn", "vit"])
def test_an_engine_is_built_and_marked_unverified(edgefsl, cnn_report, vit_model, photos, tmp_path, network, precision):
    source, out = (cnn_report if network == "cnn" else vit_model).folder, tmp_path / "out"
    outcome = edgefsl(
        "export", source, "--out", out, "--format", "engine", "--precision", precision, "--photos", photos
    )
    assert "Building an engine" in outcome.err
    assert "unverified" in outcome.out
    plan, label = (out / "model.engine").read_bytes(), json.loads((out / "model.engine.json").read_text())
    assert b"head_rows" in plan
    assert (label["sha256"], label["verified_on"]) == (hashlib.sha256(plan).hexdigest(), None)


def test_exporting_again_leaves_no_stale_engine(tiny_model, cnn_report, tmp_path):
    out = convert_model(tiny_model, tmp_path / "out").folder
    assert convert_model(out, out, format="engine").engine.startswith("TensorRT for RTX")
    convert_model(cnn_report.folder, out)
    assert sorted(path.name for path in out.iterdir()) == ["arrays.safetensors", "manifest.json", "model.onnx"]


def test_an_operator_that_tensorrt_lacks_is_named(tmp_path):
    source = export_graph(tmp_path, "y = Det (maps)").folder
    with pytest.raises(DeviceError, match="cannot read the model"):
        convert_model(source, tmp_path / "out", format="engine")
    assert not (tmp_path / "out").exists()


def test_without_tensorrt_the_remedy_comes_before_any_work(edgefsl, tmp_path, monkeypatch):
    monkeypatch.setattr(engine_builder, "_RTX", "not_installed")
    outcome = edgefsl("export", "timm:resnet18", "--out", tmp_path / "out", "--format", "engine", status=1)
    assert "pip install tensorrt-rtx-cu13" in outcome.err
