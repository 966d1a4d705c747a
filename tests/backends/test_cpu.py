"""The CPU backend's start, and its cache of graphs."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from edgefsl import Recognizer
from edgefsl_runtime.embedding.loading import open_embedder
from tests.pictures import scene
from tests.tiny import make_tiny_model


def test_a_second_start_needs_no_onnx_and_a_damaged_entry_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEFSL_CACHE", str(tmp_path))
    tiny_model = make_tiny_model(tmp_path / "model")
    Recognizer(tiny_model, device="cpu").close()
    script = "import sys, edgefsl; edgefsl.Recognizer(sys.argv[1], device='cpu'); assert 'onnx' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, tiny_model], check=True)
    (entry,) = (tmp_path / "graphs").iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-9])
    Recognizer(tiny_model, device="cpu").close()
    assert entry.read_bytes() == whole


@pytest.mark.parametrize("moment", ["checked", "written"])
def test_another_process_may_clear_out_an_entry_as_soon_as_it_is(moment, model, cache, monkeypatch):
    def then_clear_out(step):
        def wrapped(path, *arguments):
            outcome = step(path, *arguments)
            if graphs in path.parents:
                cleared.extend(entry.unlink() for entry in list(graphs.glob("*.onnx")))
            return outcome

        return wrapped

    graphs, cleared = cache.with_name("graphs").resolve(), []
    if moment == "checked":
        open_embedder(model, "cpu").close()
    step = "read_bytes" if moment == "checked" else "replace"
    monkeypatch.setattr(Path, step, then_clear_out(getattr(Path, step)))
    with open_embedder(model, "cpu") as embedder:
        assert embedder.check() > 0.999
    assert cleared
    assert all(entry.stat().st_size for entry in graphs.iterdir())


def test_two_models_written_in_turn_to_one_path_do_not_share_an_entry(tmp_path):
    embeddings = []
    for gain in (1, -1):  # their manifests are the same
        shutil.rmtree(tmp_path / "model", ignore_errors=True)
        with Recognizer(make_tiny_model(tmp_path / "model", gain=gain), device="cpu") as recognizer:
            embeddings.append(recognizer.embed([scene(0)]))
    assert not np.allclose(*embeddings)


def test_another_scale_or_number_of_candidates_is_another_entry(model, cache):
    for scale, top in ((None, 1), (None, 5), (None, 6), (10.0, 5), (20.0, 5)):
        open_embedder(replace(model, manifest=replace(model.manifest, scale=scale)), "cpu", top=top).close()
    assert len(list(cache.with_name("graphs").iterdir())) == 4


def test_onnxruntime_keeps_no_device_number_to_report(tiny_model, tmp_path):
    script = "import sys, edgefsl; edgefsl.Recognizer(sys.argv[1], device='cpu').close()"
    settings = {key: value for key, value in os.environ.items() if not key.startswith(("ORT_", "XDG_", "CI"))}
    settings |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": os.pathsep.join(sys.path)}
    (tmp_path / "home").mkdir()
    subprocess.run([sys.executable, "-c", script, tiny_model], check=True, env=settings)
    assert not list((tmp_path / "home").iterdir())


@pytest.mark.parametrize("cache_name", ["file", "x" * 300], ids=["unwritable", "unreadable"])  # even for root
def test_the_cache_need_not_be_usable(tiny_model, tmp_path, monkeypatch, cache_name):
    (tmp_path / "file").touch()
    monkeypatch.setenv("EDGEFSL_CACHE", str(tmp_path / cache_name))
    with Recognizer(tiny_model, device="cpu") as recognizer:
        assert recognizer.embed([scene(0)]).shape == (1, 48)
