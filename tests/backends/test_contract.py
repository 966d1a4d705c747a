"""What every backend has to do, on a graph that is no embedder. The `device` fixture runs each test on all of them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from edgefsl import DeviceError, ModelError
from edgefsl_runtime.backends.contract import Network, TensorSpec
from edgefsl_runtime.backends.registry import open_backend
from edgefsl_runtime.backends.tensorrt.engine_builder import EngineSpec, import_tensorrt
from tests.export.graphs import save_graph

ITEMS = np.random.default_rng(0).random((40, 3, 4, 4), np.float32)
OUTPUTS = (TensorSpec("boxes", (12, 4)), TensorSpec("best", (12,), np.int64))
BODY = "rows = Reshape (pixels, shape) boxes = Relu (rows) best = ArgMax <axis = 2, keepdims = 0> (boxes)"


def detector(folder, *, batch="batch", resident="", body=BODY, **described):
    """Float NCHW in, and outputs of two ranks and two types."""
    signature = f"(float[{batch}, 3, 4, 4] pixels{resident}) => (float[{batch}, 12, 4] boxes, int64[{batch}, 12] best)"
    file = save_graph(folder / "detector.onnx", signature, body, shape=np.int64([0, 12, 4]))
    return Network(file, TensorSpec("pixels", (3, 4, 4)), OUTPUTS, **described)


def start(network, device):
    return closing(open_backend(network, device, check=lambda backend: None))


def test_any_batch_gives_the_outputs_that_are_asked_for(tmp_path, device):
    with start(detector(tmp_path), device) as backend:
        assert backend.device.partition(":")[0] == device
        results = [backend.run(list(ITEMS[-count:]), ["best", "boxes"], {}) for count in (1, 2, 7, 7, 3, 40)]
        assert len(backend.run([ITEMS[0]], ["boxes"], {})) == 1
    for best, boxes in results:  # compared last, so that a reused buffer would show
        assert (best.dtype, boxes.dtype) == (np.int64, np.float32)
        np.testing.assert_allclose(boxes, ITEMS[-len(boxes) :].reshape(-1, 12, 4), atol=1e-3)
        assert (np.take_along_axis(boxes, best[..., None], 2)[..., 0] >= boxes.max(axis=2) - 1e-3).all()
    assert [len(best) for best, _ in results] == [1, 2, 7, 7, 3, 40]


def test_a_graph_with_a_fixed_batch_takes_many_items(tmp_path, device):
    with start(detector(tmp_path, batch=1, largest_batch=1), device) as backend:
        (boxes,) = backend.run(list(ITEMS[:3]), ["boxes"], {})
    np.testing.assert_allclose(boxes, ITEMS[:3].reshape(3, 12, 4), atol=1e-3)


def test_threads_with_different_resident_inputs_do_not_mix(tmp_path, device):
    body = BODY.replace("boxes = Relu (rows)", "total = ReduceSum (offsets) boxes = Add (rows, total)")
    network = detector(tmp_path, resident=", float[n] offsets", body=body, residents={"offsets": ((1,), (1,), (8,))})
    residents = [{"offsets": np.full(length, value, np.float32)} for length, value in ((1, 1), (1, 2), (3, 1), (8, 0))]
    with start(network, device) as backend, ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: backend.run([ITEMS[n]], ["boxes"], residents[n % 4])[0][0, 0, 0], range(40)))
    np.testing.assert_allclose(found, ITEMS[:, 0, 0, 0] + np.tile([1, 2, 3, 0], 10), atol=5e-3)


def test_tensorrt_builds_a_real_engine_for_it(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    assert b"boxes" in import_tensorrt(without_gpu=True).build(EngineSpec.of(detector(tmp_path), half=True))


def test_a_backend_that_fails_the_check_is_not_given_out(tmp_path, device):
    def refuse(backend):
        raise DeviceError("wrong boxes")

    with pytest.raises(DeviceError, match="wrong boxes"):
        open_backend(detector(tmp_path), device, check=refuse)


def test_a_graph_from_elsewhere_has_to_pass_a_trial_run(tmp_path, device):
    network = detector(tmp_path, body=BODY.replace("Relu", "NoSuchOperator"))
    with pytest.raises(ModelError, match="does not run"):
        start(network, device)
    with pytest.raises(ModelError, match="damaged"):
        network.file.write_text("no graph")
        start(replace(network), device)
