"""Fixtures that run a test on every backend."""

import pytest

from edgefsl import DeviceError
from edgefsl_runtime.backends import gpus
from edgefsl_runtime.backends.tensorrt import backend as tensorrt
from edgefsl_runtime.embedding.embedder import embedding_network
from edgefsl_runtime.model.folder import Model
from tests.backends.stand_ins import run_cuda_on_host, run_tensorrt_on_host


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("EDGEFSL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "engines"


@pytest.fixture
def model(tiny_model):
    return Model.load(tiny_model)


@pytest.fixture
def host_cuda(monkeypatch):
    run_cuda_on_host(monkeypatch)


@pytest.fixture
def host_tensorrt(monkeypatch):
    return run_tensorrt_on_host(monkeypatch)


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
