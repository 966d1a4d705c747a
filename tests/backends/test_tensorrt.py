"""The engine cache and a folder's own engine, on stand-ins, and whether those are like the real bindings."""

import json
import logging
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import onnx
import pytest

from edgefsl import DeviceError
from edgefsl_export import convert_model, engines
from edgefsl_runtime.backends import gpus
from edgefsl_runtime.backends.tensorrt import backend
from edgefsl_runtime.backends.tensorrt.engine_builder import EngineSpec
from edgefsl_runtime.backends.tensorrt.engine_files import BuildKey, EngineFile, load_engine, trust_engine
from edgefsl_runtime.embedding.embedder import embedding_network
from edgefsl_runtime.embedding.loading import open_embedder
from edgefsl_runtime.embedding.selftest import random_head
from edgefsl_runtime.model.folder import Model
from tests.backends import stand_ins
from tests.pictures import scene
from tests.tiny import make_tiny_model


def start(model, **options):
    with open_embedder(model, "tensorrt", **options) as embedder:
        return embedder.precision


def test_an_engine_is_built_once_and_says_so(model, host_tensorrt, caplog):
    with caplog.at_level(logging.INFO, "edgefsl_runtime"):
        assert start(model) == start(model) == start(model, top=1) == "fp16"
    assert len(host_tensorrt.builds) == caplog.text.count("Building an engine") == 1
    assert host_tensorrt.driver.captures == 3
    assert not host_tensorrt.driver.memory


def test_any_thread_frees_the_memory_and_none_is_left_pointing_at_the_gpu(model, host_tensorrt):
    embedder = open_embedder(model, "tensorrt")
    assert not host_tensorrt.driver.current
    with ThreadPoolExecutor(1) as other:
        other.submit(embedder.close).result()
    assert not host_tensorrt.driver.memory


def test_scratch_memory_follows_the_gallery(model, host_tensorrt):
    with open_embedder(model, "tensorrt") as embedder:
        sizes = []
        for classes in (10, 5000, 20):
            embedder.rank([scene(0, 32)], random_head(48, classes))
            sizes.append(embedder.backend._scratch.shape[0])
    assert sizes[0] < sizes[1] == sizes[2]


def test_a_build_for_a_newer_driver_is_named(model, host_tensorrt, driver, monkeypatch):
    def fail(logger):
        raise TypeError("pybind11::init(): factory function returned nullptr")

    host_tensorrt.library.module.Runtime, driver.version = fail, 12080
    monkeypatch.setattr(backend, "installed_version", {"tensorrt_cu13_libs": "11.4"}.get)
    with pytest.raises(DeviceError, match=r"TensorRT needs CUDA 13.*install tensorrt_cu12"):
        start(model)


def test_two_starts_at_once_build_once(model, host_tensorrt, caplog):
    library, recipe, waiting = (
        host_tensorrt.library,
        EngineSpec.of(embedding_network(model), half=True),
        threading.Event(),
    )
    build = library.build
    library.build = lambda recipe: waiting.wait(30) and build(recipe)
    caplog.handler.addFilter(lambda record: "Waiting" in record.getMessage() and waiting.set())
    with caplog.at_level(logging.INFO, "edgefsl_runtime"), ThreadPoolExecutor(2) as pool:
        loaded = list(pool.map(lambda _: load_engine(library, recipe, "Test GPU", len)[0], range(2)))
    caplog.handler.filters.clear()
    assert loaded == [len(recipe.graph)] * 2
    assert len(host_tensorrt.builds) == 1


def test_the_cache_is_keyed_by_content_shapes_version_and_gpu(tmp_path, host_tensorrt):
    model = Model.load(make_tiny_model(tmp_path / "model"))
    start(model)
    start(Model.load(shutil.copytree(model.folder, tmp_path / "copy")))
    assert len(host_tensorrt.builds) == 1
    shutil.rmtree(model.folder)
    start(model := Model.load(make_tiny_model(tmp_path / "model", seed=1)))
    start(model, top=100)
    host_tensorrt.library.version = "TensorRT 11.4.0"
    start(model)
    host_tensorrt.driver.name = b"Another GPU"
    start(model)
    assert len(host_tensorrt.builds) == 5
    assert (
        EngineSpec.of(embedding_network(model), half=True).digest
        != EngineSpec.of(embedding_network(model), half=False).digest
    )


@pytest.mark.parametrize("damage", ["cut", "no label", "garbled label", "nested label", "refused"])
def test_a_bad_entry_is_rebuilt(model, host_tensorrt, cache, damage):
    start(model)
    (path,), (label,) = cache.glob("*.engine"), cache.glob("*.json")
    if damage == "cut":
        path.write_bytes(path.read_bytes()[:100])
    elif damage == "refused":
        EngineFile(path).write(b"refused", BuildKey(host_tensorrt.builds[0].digest, "TensorRT 10.3.0", "Test GPU"))
    else:
        label.unlink() if damage == "no label" else label.write_text("[1" if "garbled" in damage else "[" * 10**5)
    assert start(model) == start(model) == "fp16"
    assert len(host_tensorrt.builds) == 2


def test_a_cache_that_cannot_be_written_fails_before_the_build(model, host_tensorrt, cache):
    cache.parent.write_text("a file where the folder should be")
    with pytest.raises(DeviceError, match="EDGEFSL_CACHE"):
        start(model)
    assert not host_tensorrt.builds


@pytest.fixture
def export_engine(tiny_model, host_tensorrt, tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "import_tensorrt", lambda without_gpu: host_tensorrt.library)
    return lambda: convert_model(tiny_model, tmp_path / "out", format="engine")


def test_an_export_on_a_gpu_verifies_its_engine_or_fails(export_engine, host_tensorrt, tmp_path):
    assert export_engine().engine_verified_on == "Test GPU"
    shutil.rmtree(tmp_path / "out")
    other = EngineSpec.of(embedding_network(Model.load(make_tiny_model(tmp_path / "other", seed=1))), half=False)
    host_tensorrt.library.build = lambda recipe: other.graph
    with pytest.raises(DeviceError, match="is wrong"):
        export_engine()
    assert not (tmp_path / "out").exists()


def test_a_folders_engine_is_unverified_until_a_device_runs_it(export_engine, host_tensorrt, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(gpus, "count_gpus", lambda: 0)
        report = export_engine()
    assert "unverified" in str(report)
    assert start(Model.load(report.folder)) == "fp32"
    assert len(host_tensorrt.builds) == 1
    assert json.loads((report.folder / "model.engine.json").read_text())["verified_on"] == "Test GPU"
    host_tensorrt.library.version = "TensorRT 11.4.0"
    start(Model.load(report.folder))
    assert len(host_tensorrt.builds) == 2


@pytest.fixture
def foreign(tiny_model, host_tensorrt, tmp_path):
    """A folder whose engine this account did not build, with a label that fits. Loading an engine is recorded."""
    model = Model.load(shutil.copytree(tiny_model, tmp_path / "foreign"))
    recipe, loaded = EngineSpec.of(embedding_network(model), half=False), []
    plan = recipe.graph + onnx.ModelProto(doc_string=str(tmp_path)).SerializeToString()
    EngineFile(model.folder / "model.engine").write(plan, BuildKey(recipe.digest, "TensorRT 10.3.0", "Test GPU"))
    module = host_tensorrt.library.module
    load = module.Runtime(None).deserialize_cuda_engine
    module.Runtime = lambda logger: SimpleNamespace(deserialize_cuda_engine=lambda it: loaded.append(it) or load(it))
    return SimpleNamespace(model=model, folder=model.folder, was_run=lambda: plan in loaded)


def test_an_engine_from_elsewhere_is_not_run_until_it_is_trusted(foreign, edgefsl, tiny_model):
    assert "models trust" in edgefsl("doctor", "--model", foreign.folder, "--device", "tensorrt").err
    assert not foreign.was_run()
    assert "has no model.engine" in edgefsl("models", "trust", tiny_model, status=1).err
    edgefsl("models", "trust", foreign.folder)
    start(foreign.model)
    assert foreign.was_run()


@pytest.mark.skipif(os.name == "nt", reason="needs links and FIFOs")
@pytest.mark.parametrize("name", ["model.engine", "model.engine.json"])
@pytest.mark.parametrize("kind", ["link", "fifo"])
def test_an_engine_or_label_outside_the_folder_is_neither_read_nor_written(foreign, tmp_path, name, kind):
    trust_engine(foreign.folder)
    before = (outside := (foreign.folder / name).rename(tmp_path / name)).read_bytes()
    (foreign.folder / name).symlink_to(outside) if kind == "link" else os.mkfifo(foreign.folder / name)
    start(foreign.model)
    assert not foreign.was_run()
    assert outside.read_bytes() == before


def test_tensorrt_needs_neither_torch_nor_onnxruntime(tiny_model):
    pytest.importorskip("tensorrt_rtx")
    script = (
        "import sys, pathlib; sys.modules.update(torch=None, onnxruntime=None);"
        "from edgefsl import Recognizer;"
        "from edgefsl_runtime.backends.tensorrt.engine_builder import EngineSpec, import_tensorrt;"
        "from edgefsl_runtime.embedding.embedder import embedding_network;"
        "from edgefsl_runtime.model.folder import Model;"
        "recipe = EngineSpec.of(embedding_network(Model.load(pathlib.Path(sys.argv[1]))), half=True);"
        "print(len(import_tensorrt(without_gpu=True).build(recipe)))"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script, tiny_model])) > 1000


def test_the_stand_ins_offer_only_what_the_real_bindings_do():
    trt, driver = pytest.importorskip("tensorrt_rtx"), pytest.importorskip("cuda.bindings.driver")
    pairs = [
        (stand_ins.Driver, driver),
        (stand_ins.Context, trt.IExecutionContext),
        (stand_ins.Engine, trt.ICudaEngine),
        (stand_ins.tensorrt_module(None), trt),
    ]
    for stand_in, real in pairs:
        assert [name for name in vars(stand_in) if name[0] != "_" and not hasattr(real, name)] == []
    for name in ("CUresult", "CUstream_flags", "CUstreamCaptureMode"):
        assert getattr(stand_ins.Driver, name).__members__.keys() <= getattr(driver, name).__members__.keys()
