import numpy as np
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

from edgefsl import DeviceError, InputError, Recognizer
from edgefsl_runtime.backends import gpus, registry
from edgefsl_runtime.backends.contract import Backend
from edgefsl_runtime.backends.ort import cuda
from edgefsl_runtime.backends.registry import parse_device
from edgefsl_runtime.embedding.loading import open_embedder
from tests.pictures import scene


@pytest.mark.parametrize(
    ("text", "parsed"), [("auto", ("auto", 0)), ("CUDA:1", ("cuda", 1)), ("tensorrt", ("tensorrt", 0))]
)
def test_devices_are_parsed(text, parsed):
    assert parse_device(text) == parsed


@pytest.mark.parametrize("text", ["gpu", "cpu:1", "cuda:", "tensorrt:-1", ""])
def test_other_devices_are_refused(text):
    with pytest.raises(InputError, match=r"tensorrt\[:N\]"):
        parse_device(text)


@pytest.mark.parametrize(("count", "device"), [(0, "cuda"), (0, "tensorrt"), (1, "cuda:1")])
def test_a_named_gpu_that_is_missing_is_an_error(model, monkeypatch, count, device):
    monkeypatch.setattr(gpus, "count_gpus", lambda: count)
    with pytest.raises(DeviceError, match="nvidia-smi"):
        open_embedder(model, device)


@pytest.fixture
def provider_that_does_not_load(monkeypatch):
    if gpus.count_gpus() or "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("needs onnxruntime-gpu on a machine with no GPU")
    monkeypatch.setattr(gpus, "count_gpus", lambda: 1)
    monkeypatch.setattr(gpus, "has_tensorrt", lambda: False)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("a complaint"), raising=False)


def test_a_provider_that_is_listed_but_does_not_load(provider_that_does_not_load, edgefsl, tiny_model, tmp_path):
    (photo := tmp_path / "photo.ppm").write_bytes(b"P6 1 1 255 abc")
    named = edgefsl("predict", photo, "--model", tiny_model, "--device", "cuda", "--json", status=1)
    assert "`cuda` extra" in named.err
    assert not named.out
    auto = edgefsl("predict", photo, "--model", tiny_model, "--device", "auto", "--json")
    assert "Using the CPU, although there is a GPU" in auto.err
    assert "on cpu (fp32)" in auto.err
    assert len(auto.records) == 1


@pytest.mark.parametrize(
    ("version", "capability", "cause"),
    [(12080, (9, 0), r"needs CUDA 13.*Update the driver"), (13000, (6, 1), r"capability 7.5, and this one has 6.1")],
)
def test_a_driver_or_gpu_too_old_for_this_onnxruntime_is_named(
    provider_that_does_not_load, driver, model, monkeypatch, version, capability, cause
):
    monkeypatch.setattr(onnxruntime, "cuda_version", "13.0", raising=False)
    driver.version, driver.capability = version, capability
    with pytest.raises(DeviceError, match=cause):
        open_embedder(model, "cuda")


@pytest.mark.parametrize(("code", "warnings"), [(801, 1), (100, 0)])
def test_auto_warns_of_a_driver_that_fails_but_not_of_one_with_no_gpu(model, driver, caplog, code, warnings):
    driver.code = code
    with open_embedder(model) as embedder:
        assert embedder.device == "cpu"
    assert caplog.text.count(f"CUDA error {code}") == caplog.text.count("Using the CPU") == warnings


class ReferenceBackend(Backend):
    """All that a new backend has to be."""

    device = "reference"

    def __init__(self, network):
        super().__init__(network)
        self._evaluator = ReferenceEvaluator(network.graph(half=False))

    def run(self, items, outputs, residents):
        return self._evaluator.run(outputs, {self.network.input.name: np.stack(items)})

    def close(self):
        self._evaluator = None


def test_a_new_backend_is_one_class_and_one_line(edgefsl, tiny_model, tiny, monkeypatch):
    monkeypatch.setattr(registry, "BACKENDS", {"reference": ReferenceBackend, **registry.BACKENDS})
    tiny.enroll_many({str(number): scene(number) for number in range(3)})
    for device in ("reference", "auto"):
        with Recognizer(tiny_model, tiny.gallery.path, device) as recognizer:
            assert recognizer.device == "reference"
            assert recognizer.predict(scene(1)).label == "1"
            assert recognizer.predict(scene(1)).score == pytest.approx(tiny.predict(scene(1)).score, abs=1e-4)
    found = {each["subject"]: each["detail"] for each in edgefsl("doctor", "--device", "auto", "--json").records}
    assert "passes" in found["reference"]
    assert found["auto"] == "uses reference"
    with pytest.raises(InputError, match=r"cuda\[:N\], reference or"):
        parse_device("reference:1")


def test_starting_on_cuda_makes_one_session(model, host_cuda, monkeypatch):
    batches, new_session = [], cuda.CudaBackend._new_session
    monkeypatch.setattr(cuda.CudaBackend, "_new_session", lambda self, n: batches.append(n) or new_session(self, n))
    open_embedder(model, "cuda").close()
    assert batches == [1]


def test_auto_takes_cuda_and_then_tensorrt(tiny_model, host_cuda, host_tensorrt, monkeypatch):
    with Recognizer(tiny_model) as recognizer:
        assert recognizer.device == "cuda:0"
    monkeypatch.setattr(cuda.CudaBackend, "provider", "NoSuchProvider")
    with Recognizer(tiny_model) as recognizer:
        assert recognizer.device == "tensorrt:0"


@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_a_model_that_fails_in_fp16_runs_in_fp32_and_says_so(model, request, monkeypatch, caplog, device):
    def ruin(graph):
        graph.graph.initializer[0].raw_data = graph.graph.initializer[0].raw_data[::-1]

    request.getfixturevalue(f"host_{device}")
    monkeypatch.setattr("edgefsl_runtime.model.graph.half.convert_to_half", ruin)
    with open_embedder(model, device) as backend:
        assert backend.precision == "fp32"
    assert f"Running on {device}:0 in FP32" in caplog.text


def test_doctor_tests_every_backend(edgefsl, tiny_model, host_cuda, host_tensorrt, monkeypatch):
    def findings(device, status):
        records = edgefsl("doctor", "--model", tiny_model, "--device", device, "--json", status=status).records
        return {record["subject"]: (record["status"], record["detail"]) for record in records}

    host_tensorrt.library.build = lambda recipe: b"refused"
    assert findings("auto", 0)["tensorrt"][0] == "note"
    assert findings("tensorrt", 1)["tensorrt"][0] == "problem"
    host_tensorrt.library.build = lambda recipe: recipe.graph
    found = findings("auto", 0)
    assert all("head swaps, growth" in found[name][1] for name in ("cpu", "cuda", "tensorrt"))
    assert found["auto"] == ("ok", "uses cuda")
    monkeypatch.setattr(cuda.CudaBackend, "provider", "NoSuchProvider")  # as on a Jetson with pip's onnxruntime
    assert findings("auto", 0)["auto"] == ("ok", "uses tensorrt")
    monkeypatch.setattr(gpus, "has_tensorrt", lambda: False)
    assert "install onnxruntime-gpu" in findings("auto", 1)["cuda"][1]
