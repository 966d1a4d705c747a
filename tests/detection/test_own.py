"""A user's own detector, played by graphs that box the one white square in their input."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from edgefsl import ModelError, Recognizer
from edgefsl_runtime.model.finders.building import GraphWriter
from tests.backends.devices import cache, device, host_cuda, host_tensorrt  # noqa: F401
from tests.pictures import save_photos

SIDE = 64
PHOTO = np.zeros((100, 200, 3), np.uint8)
PHOTO[25:75, 125:175] = 0, 0, 255
# From x1, y1, x2, y2 and a score of 0.9 to one row, and the shape of the whole output.
CENTRED = np.array([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]], np.float32)
FORMS = {
    "v8": (CENTRED, [0.2, 0.9], 40, [0, 2, 1]),
    "v5": (CENTRED, [0.9, 0.1, 1, 0], 40, [0, 1, 2]),
    "finished": (np.eye(4, dtype=np.float32), [0.9, 3], 10, [0, 1, 2]),
    "classifier": (CENTRED, [], 2, [0, 1, 2]),
}


def detector(path, form, shape=(1, 3, SIDE, SIDE)):
    """It looks for red, so the channels' order, their scale and the letterbox all count."""
    to_row, scores, rows, order = FORMS[form]
    node = GraphWriter()
    node.model.graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, shape))
    red = node("Floor", node("Add", node("Gather", "x", np.array(0), axis=1), 0.4))
    spans = [node("ReduceMax", red, [axis], keepdims=0) for axis in (1, 2)]
    ends = [node("ArgMax", span, axis=1, select_last_index=last) for last in (0, 1) for span in spans]
    corners = node("Add", node("Cast", node("Concat", *ends, axis=1), to=TensorProto.FLOAT), np.float32([0, 0, 1, 1]))
    row = node("Concat", node("MatMul", corners, to_row), np.float32([scores]), axis=1)
    node("Transpose", node("Pad", node("Unsqueeze", row, [1]), [0, 0, 0, 0, rows - 1, 0]), perm=order, name="y")
    node.model.graph.output.append(helper.make_tensor_value_info("y", TensorProto.FLOAT, None))
    onnx.save(onnx.shape_inference.infer_shapes(node.model), path)
    return path


def boxes(model, finder, device="cpu"):  # noqa: F811
    with Recognizer(model, device=device, finder=finder) as recognizer:
        return [
            (each.box, round(each.detection.objectness, 2)) for each in recognizer.predict_regions(PHOTO, find=True)
        ]


def test_it_runs_on_every_backend(tiny_model, tmp_path, device):  # noqa: F811
    assert boxes(tiny_model, detector(tmp_path / "own.onnx", "v8"), device) == [((125, 25, 175, 75), 0.9)]


@pytest.mark.parametrize(("form", "shape"), [("v5", (1, 3, SIDE, SIDE)), ("finished", ("n", 3, "h", "w"))])
def test_other_forms_are_read_by_the_command(edgefsl, tiny_model, tmp_path, form, shape):
    options = "--find", "--finder", detector(tmp_path / "own.onnx", form, shape), "--model", tiny_model, "--json"
    [record] = edgefsl("predict", *save_photos(tmp_path / "photos", [PHOTO]), *options).records
    assert [each["box"] for each in record["predictions"]] == [[125, 25, 175, 75]]


def test_what_is_no_detector_is_refused(tiny_model, tmp_path):
    (tmp_path / "junk.onnx").write_text("junk")
    refusals = {
        tmp_path / "junk.onnx": "damaged",
        tiny_model / "model.onnx": "float32",
        detector(tmp_path / "own.onnx", "classifier"): "output of shape",
        tmp_path: "models pull",
    }
    for finder, words in refusals.items():
        with pytest.raises(ModelError, match=words):
            boxes(tiny_model, finder)
