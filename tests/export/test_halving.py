import numpy as np
import pytest
from onnx import TensorProto

from edgefsl import ModelError, Recognizer
from edgefsl_export import convert_model
from edgefsl_export.precision import halving
from edgefsl_export.precision.halving import embed_rounded
from edgefsl_export.probing import cosines
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.graph.editing import infer_types
from edgefsl_runtime.model.graph.half import convert_to_half
from edgefsl_runtime.model.reference import reference_images
from tests.export.graphs import FILTERS, export_graph
from tests.pictures import scene

FLAT = "v = Flatten (maps) "
WAYS_TO_NORMALISE = {
    "ours alone": "y = Flatten (maps)",
    "a norm": FLAT + "n = ReduceL2 (v, last) c = Clip (n, tiny) y = Div (v, c)",
    "a power": FLAT + "s = Pow (v, two) m = ReduceMean (s, last) e = Add (m, tiny) r = Sqrt (e) y = Div (v, r)",
    "a product": FLAT + "s = Mul (v, v) m = ReduceSum (s, last) r = Sqrt (m) y = Div (v, r)",
    "after a resize": "big = Resize (maps, , scales) y = Flatten (big)",
    "in a branch": FLAT + "y = If (yes) <then_branch = a () => (float[N, D] p) { p = Relu (v) }, "
    "else_branch = b () => (float[N, D] q) { q = Mul (v, two) }>",
}
CONSTANTS = {"last": [1], "two": np.float32(2), "tiny": np.float32(1e-12), "scales": np.float32([1, 1, 2, 2])}


@pytest.mark.parametrize("way", WAYS_TO_NORMALISE)
def test_features_near_300_survive_the_conversion_that_a_gpu_makes(tmp_path, way):
    report = export_graph(tmp_path, WAYS_TO_NORMALISE[way], filters=150 * FILTERS, yes=True, **CONSTANTS)
    model = Model.load(report.folder)
    convert_to_half(graph := model.read_graph())
    assert TensorProto.FLOAT16 in {tensor.data_type for tensor in graph.graph.initializer}
    assert cosines(embed_rounded(graph, list(reference_images(32))), model.reference).min() > 0.9999


def test_the_cube_in_a_gelu_stays_fp32_until_its_tanh(tmp_path):
    body = "c = Pow (maps, three) m = Mul (c, small) s = Add (maps, m) t = Tanh (s) g = Mul (maps, t) y = Flatten (g)"
    report = export_graph(tmp_path, body, filters=150 * FILTERS, three=np.float32(3), small=np.float32(0.044715))
    convert_to_half(graph := Model.load(report.folder).read_graph())
    types = infer_types(graph)
    (tanh,) = (node for node in graph.graph.node if node.op_type == "Tanh")
    assert types[tanh.input[0]].elem_type == TensorProto.FLOAT
    assert TensorProto.FLOAT16 in {each.elem_type for each in types.values()}


def test_values_beyond_fp16_stay_fp32_and_the_check_would_see_them(tmp_path, monkeypatch):
    body, gain = "large = Mul (maps, gain) y = Flatten (large)", np.float32(50_000)
    assert export_graph(tmp_path, body, precision="fp16", gain=gain).lowest_cosine > 0.9999
    monkeypatch.setattr(halving, "_SAFE_PEAK", np.inf)
    monkeypatch.setattr(halving, "_EARLY_SHARES", [0])
    with pytest.raises(ModelError, match="FP16 export does not agree"):
        export_graph(tmp_path, body, precision="fp16", gain=gain)


def test_a_transformer_halves_in_size_and_agrees(vit_model, tmp_path):
    report = convert_model(vit_model.folder, tmp_path / "half", precision="fp16")
    assert 0.999 < report.lowest_cosine < 1
    assert report.megabytes * 1e6 < 0.65 * (vit_model.folder / "model.onnx").stat().st_size


def test_a_gallery_made_in_fp32_accepts_the_fp16_build(edgefsl, cnn_report, tmp_path):
    with Recognizer(cnn_report.folder, tmp_path / "shop.db", "cpu") as recognizer:
        recognizer.enroll_many({"a": scene(0), "b": scene(1)})
    edgefsl("export", cnn_report.folder, "--out", tmp_path / "half", "--precision", "fp16")
    with Recognizer(tmp_path / "half", tmp_path / "shop.db", "cpu") as recognizer:
        assert (recognizer.embedder.precision, recognizer.predict(scene(1)).label) == ("fp16", "b")
    again = edgefsl("export", tmp_path / "half", "--out", tmp_path / "full", "--precision", "fp32", status=1)
    assert "FP16 already" in again.err
