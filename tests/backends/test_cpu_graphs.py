"""The CPU's rewrites and their cache."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from edgefsl import Recognizer
from edgefsl_runtime.backends.ort.cpu_tuning import tune_for_cpu
from edgefsl_runtime.backends.ort.session import cpu_session
from edgefsl_runtime.model.presets import load_model
from edgefsl_runtime.model.reference import reference_images
from tests.pictures import scene
from tests.tiny import make_tiny_model


@pytest.mark.parametrize("block", [1, 8, 16])
def test_the_rewrites_change_no_embedding(block):
    model = load_model("default")
    tune_for_cpu(graph := model.read_graph(), block=block)
    embeddings = cpu_session(graph, optimise=False).run(None, {"images": reference_images(model.manifest.size)})[0]
    np.testing.assert_allclose(embeddings, model.reference, atol=1e-5)
    assert all(tensor.dims[0] % block == 0 for tensor in graph.graph.initializer if len(tensor.dims) == 4)


def test_a_second_start_needs_no_onnx_and_a_damaged_entry_is_rebuilt(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEFSL_CACHE", str(tmp_path))
    Recognizer(tiny_model, device="cpu").close()
    script = "import sys, edgefsl; edgefsl.Recognizer(sys.argv[1], device='cpu'); assert 'onnx' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, tiny_model], check=True)
    (entry,) = (tmp_path / "graphs").iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-9])
    Recognizer(tiny_model, device="cpu").close()
    assert entry.read_bytes() == whole


def test_two_models_written_in_turn_to_one_path_do_not_share_an_entry(tmp_path):
    embeddings = []
    for gain in (1, -1):  # their manifests are the same
        shutil.rmtree(tmp_path / "model", ignore_errors=True)
        with Recognizer(make_tiny_model(tmp_path / "model", gain=gain), device="cpu") as recognizer:
            embeddings.append(recognizer.embed([scene(0)]))
    assert not np.allclose(*embeddings)


def test_onnxruntime_keeps_no_device_number_to_report(tiny_model, tmp_path):
    script = "import sys, edgefsl; edgefsl.Recognizer(sys.argv[1], device='cpu').close()"
    settings = {key: value for key, value in os.environ.items() if not key.startswith(("ORT_", "XDG_", "CI"))}
    settings |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": os.pathsep.join(sys.path)}
    (tmp_path / "home").mkdir()
    subprocess.run([sys.executable, "-c", script, tiny_model], check=True, env=settings)
    assert not list((tmp_path / "home").iterdir())


def test_the_cache_need_not_be_writable(tiny_model, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("EDGEFSL_CACHE", str(tmp_path / "file"))
    with Recognizer(tiny_model, device="cpu") as recognizer:
        assert recognizer.embed([scene(0)]).shape == (1, 48)
