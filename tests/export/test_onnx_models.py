import numpy as np
import pytest

from edgefsl import ModelError, Recognizer
from edgefsl_export import export_onnx
from edgefsl_runtime.common.vectors import dot, unit
from tests.export.graphs import FILTERS, save_graph
from tests.pictures import scene

MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)
SCALING = ["--mean", "0.5,0.4,0.3", "--std", "0.2,0.25,0.3"]
CONV = "maps = Conv <strides = [8, 8]> ({}, filters) "
PLAIN = CONV.format("x") + "y = Flatten (maps)"
LAST = "t = Transpose <perm = [0, 3, 1, 2]> ({}) " + CONV.format("t") + "y = Flatten (maps)"
NCHW = "(float[N, 3, 32, 32] x) => (float[N, 128] y)"
ONE = "(float[1, 3, 32, 32] x) => (float[1, 128] y)"
TOKENS = (
    CONV.format("x") + "rows = Reshape (maps, tokens) all = Concat <axis = 1> (token, rows) "
    "kept = Slice (all, one, end, one) y = Reshape (kept, flat)"
)
SHAPES = {"tokens": [1, 8, 16], "token": np.ones((1, 1, 16), np.float32), "one": [1], "end": [9], "flat": [1, -1]}

CASES = {
    "plain": (NCHW, PLAIN, {}, SCALING),
    "opset 8, with weights as inputs": (NCHW, PLAIN, {"opset": 8, "ir": 3}, SCALING),
    "opset 21": (NCHW, PLAIN, {"opset": 21, "ir": 10}, SCALING),
    "a batch of one": (ONE, CONV.format("x") + "y = Reshape (maps, flat)", {"opset": 11, "flat": [1, 128]}, SCALING),
    "a batch of one with a class token": (ONE, TOKENS, {"opset": 13, **SHAPES}, SCALING),
    "a batch of four": (ONE.replace("[1,", "[4,"), PLAIN, {}, SCALING),
    "any size": ("(float[N, 3, H, W] x) => (float[N, D] y)", PLAIN, {}, [*SCALING, "--size", 32]),
    "channels last": ("(float[N, 32, 32, 3] x) => (float[N, 128] y)", LAST.format("x"), {}, SCALING),
    "bgr": (NCHW, PLAIN, {"filters": FILTERS[:, ::-1]}, [*SCALING, "--channels", "bgr"]),
    "fp16": (NCHW.replace("float", "float16"), PLAIN, {"filters": FILTERS.astype(np.float16)}, SCALING),
    "our own names": (
        "(float[N, 3, 32, 32] images) => (float[N, 8, 4, 4] maps, float[N, 128] embeddings)",
        CONV.format("images") + "embeddings = Flatten (maps)",
        {},
        [*SCALING, "--output", "embeddings"],
    ),
    "uint8": (
        "(uint8[N, 32, 32, 3] x) => (float[N, 128] y)",
        "f = Cast <to = 1> (x) c = Sub (f, mean) s = Div (c, std) " + LAST.format("s"),
        {"mean": 255 * np.float32(MEAN), "std": 255 * np.float32(STD)},
        [],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_wrapped_embedder_computes_what_it_did(edgefsl, tmp_path, case):
    signature, body, extras, options = CASES[case]
    edgefsl("export", save_graph(tmp_path / "own.onnx", signature, body, **extras), "--out", tmp_path / "out", *options)
    patches = ((scene(0, 32)[..., ::-1] / 255 - MEAN) / STD).reshape(4, 8, 4, 8, 3)
    expected = unit(np.einsum("yaxbc,ocab->oyx", patches, FILTERS).ravel())
    with Recognizer(tmp_path / "out", device="cpu") as recognizer:
        assert dot(recognizer.embed([scene(0, 32)])[0], expected) > 0.99999


@pytest.mark.parametrize(
    ("signature", "options", "message"),
    [
        (NCHW, [], "--mean 0.485,0.456,0.406"),
        (NCHW, [*SCALING, "--size", 64], "--size must match"),
        (NCHW, [*SCALING, "--output", "logits"], "is the embedding: y"),
        ("(float[N, 3, H, W] x) => (float[N, D] y)", SCALING, "Give --size"),
        ("(float[N, 3, 64, 32] x) => (float[N, D] y)", SCALING, "square"),
        ("(float[N, 3, 32, 32] x, float[N] text) => (float[N, D] y)", SCALING, "one input"),
    ],
)
def test_what_is_missing_is_asked_for(edgefsl, tmp_path, signature, options, message):
    path = save_graph(tmp_path / "own.onnx", signature, PLAIN)
    assert message in edgefsl("export", path, "--out", tmp_path / "out", *options, status=1).err


def test_an_operator_from_a_later_opset_is_kept_with_a_warning(tmp_path, caplog):
    path = save_graph(tmp_path / "own.onnx", NCHW, CONV.format("x") + "g = Gelu (maps) y = Flatten (g)", opset=20, ir=9)
    assert export_onnx(path, tmp_path / "out", mean=MEAN, std=STD, precision="fp16").lowest_cosine > 0.9999
    assert "stays at opset 20" in caplog.text


def test_a_damaged_file_is_named(tmp_path):
    (path := tmp_path / "own.onnx").write_bytes(b"not a model")
    with pytest.raises(ModelError, match=r"Cannot load .*own.onnx"):
        export_onnx(path, tmp_path / "out", mean=MEAN, std=STD)


def test_a_network_that_mixes_the_images_of_a_batch_is_refused(tmp_path):
    body = CONV.format("x") + "peak = ReduceMax (maps, first) both = Add (maps, peak) y = Flatten (both)"
    path = save_graph(tmp_path / "own.onnx", ONE, body, first=[0])
    with pytest.raises(ModelError, match="batch of 2"):
        export_onnx(path, tmp_path / "out", mean=MEAN, std=STD)
    assert not (tmp_path / "out").exists()
