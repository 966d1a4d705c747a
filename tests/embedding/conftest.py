from tests.backends.devices import cache, device, host_cuda, host_tensorrt, model  # noqa: F401
