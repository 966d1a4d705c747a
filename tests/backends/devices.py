"""Fixtures that run a test on every backend."""

import sys
from types import SimpleNamespace

import pytest

from edgefsl import DeviceError
from edgefsl_runtime.backends import gpus
from edgefsl_runtime.backends.ort import cuda
from edgefsl_runtime.backends.tensorrt import backend as tensorrt
from edgefsl_runtime.backends.tensorrt import engine_builder
from edgefsl_runtime.embedding.embedder import embedding_network
from edgefsl_runtime.model.folder import Model
from tests.backends.stand_ins import Driver, tensorrt_module


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("EDGEFSL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "engines"


@pytest.fixture
def model(tiny_model):
    return Model.load(tiny_model)


@pytest.fixture
def host_cuda(monkeypatch):
    """Makes `cuda` run all of its own code, on onnxruntime's CPU provider."""
    monkeypatch.setattr(gpus, "count_gpus", lambda: 1)
    monkeypatch.setattr(cuda.CudaBackend, "provider", "CPUExecutionProvider")
    monkeypatch.setattr(cuda.CudaBackend, "memory", "cpu")
    monkeypatch.setattr(gpus, "has_tensorrt", lambda: False)


@pytest.fixture
def host_tensorrt(monkeypatch):
    """Makes `tensorrt` run all of its own code, on stand-ins. `builds` lists the recipes that were built."""
    driver, builds = Driver(), []
    library = engine_builder.TensorRt(tensorrt_module(driver))
    library.build = lambda recipe: builds.append(recipe) or recipe.graph
    monkeypatch.setattr(gpus, "count_gpus", lambda: 1)
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", driver)
    monkeypatch.setattr(tensorrt, "import_tensorrt", lambda: library)
    monkeypatch.setattr(gpus, "has_tensorrt", lambda: True)
    return SimpleNamespace(driver=driver, library=library, builds=builds)


@pytest.fixture(params=["cpu", "host_cuda", "host_tensorrt", "cuda", "tensorrt"])
def device(request, tiny_model):
    """Each backend in turn, as `--device` spells it."""
    if request.param.startswith("host_"):
        request.getfixturevalue(request.param)
    elif request.param != "cpu" and not gpus.count_gpus():
        pytest.skip("no NVIDIA GPU")
    elif request.param == "tensorrt":
        try:
            tensorrt.TensorRtBackend(embedding_network(Model.load(tiny_model))).close()
        except DeviceError as error:
            pytest.skip(f"no TensorRT for this GPU: {error}")
    return request.param.removeprefix("host_")
