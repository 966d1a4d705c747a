from types import SimpleNamespace

import pytest

from edgefsl_runtime.backends import gpus
from tests.backends.devices import cache, device, host_cuda, host_tensorrt, model  # noqa: F401
from tests.export.networks import vit_model  # noqa: F401


@pytest.fixture
def driver(monkeypatch):
    """NVIDIA's driver library as ctypes sees it, with one GPU. Tests change its `code`, `version` and `capability`."""

    def answer(pointer, value):
        pointer._obj.value = value
        return 0

    driver = SimpleNamespace(code=0, version=13000, capability=(9, 0))
    driver.cuInit = lambda flags: driver.code
    driver.cuDeviceGetCount = lambda pointer: answer(pointer, 1)
    driver.cuDriverGetVersion = lambda pointer: answer(pointer, driver.version)
    driver.cuDeviceGetAttribute = lambda pointer, number, index: answer(pointer, driver.capability[number - 75])
    monkeypatch.setattr(gpus, "_load_driver", lambda: driver)
    return driver
