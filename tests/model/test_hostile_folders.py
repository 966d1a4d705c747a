"""A damaged or hostile model folder is refused with one clear error, whatever is wrong with it."""

import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import safetensors.numpy

from edgefsl import DeviceError, ModelError, Recognizer
from edgefsl_runtime.backends.ort import trial
from tests.pictures import scene

FILES = ("manifest.json", "arrays.safetensors", "model.onnx")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A trained model: base classes, a generator and a learnt scale."""
    monkeypatch.setenv("EDGEFSL_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format-1" / "model", tmp_path / "model")


def use(folder, **options):
    with Recognizer(folder, device="cpu", **options) as recognizer:
        recognizer.enroll("mug", scene(0))
        assert np.isfinite(recognizer.predict(scene(0)).score)
        return recognizer.labels


def assert_refused(folder, reason):
    with pytest.raises(ModelError, match=reason) as refusal:
        use(folder)
    assert str(refusal.value).isprintable()
    assert len(str(refusal.value).replace(str(folder), "")) < 450


def edit_manifest(folder, *, encoding="utf-8", **fields):
    described = json.loads((folder / "manifest.json").read_bytes()) | fields
    text = json.dumps(described, ensure_ascii=encoding == "utf-8", indent=2).replace("\n", "\r\n")
    (folder / "manifest.json").write_bytes(text.encode(encoding))


def edit_arrays(folder, change):
    arrays = safetensors.numpy.load_file(folder / "arrays.safetensors")
    (folder / "arrays.safetensors").write_bytes(safetensors.numpy.save(arrays | change(arrays)))


def edit_graph(folder, body, *, external=None):
    """Add `extra`, which `body` computes from `embeddings`, to the result. The answers stay right if it is zero."""
    graph = onnx.load(folder / "model.onnx")
    text = f"g () => () {{ {body.replace('embeddings', 'before')} embeddings = Add (before, extra) }}"
    graph.graph.node[-1].output[0] = "before"
    graph.graph.node.extend(onnx.parser.parse_graph(text).node)
    if external:
        graph.graph.initializer.add(name="stored", data_type=onnx.TensorProto.FLOAT, dims=[1], **external)
    (folder / "model.onnx").write_bytes(graph.SerializeToString())


@pytest.mark.skipif(os.name == "nt", reason="needs links and FIFOs")
@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path, moved: None, "it has no"),
        (lambda path, moved: path.symlink_to(moved), "leads out of the folder"),
        (lambda path, moved: path.symlink_to(os.devnull), "leads out of the folder"),
        (lambda path, moved: path.symlink_to(path), "symbolic links"),
        (lambda path, moved: os.mkfifo(path), "not an ordinary file"),
        (lambda path, moved: path.mkdir(), "not an ordinary file"),
        (lambda path, moved: path.touch() or os.truncate(path, 2**32), "larger than"),
        (lambda path, moved: path.touch(), "damaged|not JSON"),
    ],
)
def test_what_is_not_a_file_of_the_folder_is_not_read(folder, name, make, reason):
    make(folder / name, (folder / name).rename(folder.with_name(name)))
    assert_refused(folder, reason)


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_links_to_the_folder_and_within_it_are_followed(folder):
    (folder / "model.onnx").rename(folder / "v2.onnx")
    (folder / "model.onnx").symlink_to("v2.onnx")
    folder.with_name("current").symlink_to(folder)
    assert "mug" in use(folder.with_name("current"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_that_notepad_has_saved_opens(folder, encoding):
    edit_manifest(folder, encoding=encoding, base_classes=["Ka\u0308se ", "<b>x</b>"])
    assert use(folder) == ["<b>x</b>", "Käse", "mug"]
    edit_manifest(folder, encoding="cp1252", base_classes=["Käse", "nut"])
    assert_refused(folder, "UTF-8")


@pytest.mark.parametrize("text", ["[" * 10**5, "[]", '"format"', "{", '{"format": ' + "9" * 5000 + "}"], ids=len)
def test_what_is_no_manifest_is_refused(folder, text):
    (folder / "manifest.json").write_text(text)
    assert_refused(folder, "manifest")


ODD_FIELDS = {
    "format": [3, None],
    "name": ["\x1b[2J", "\ud800", "x" * 10**6, 3],
    "size": [10**6, 64, 32.0],
    "dimension": [10**9, 0, 47],
    "mean": [[[0]] * 3, None],
    "licence": [{}],
    "precision": ["fp64", []],
    "scale": [1e38, 10**400, float("nan"), "10"],
    "base_classes": ["ab", ["a"], ["a", "a "], ["a", ""], ["a", "b\nc"], ["a", "\ud800"], ["a", "b" * 10**6], ["a", 1]],
    "\x1b[2Jrun": ["anything"],
}


@pytest.mark.parametrize("field", ODD_FIELDS, ids=ascii)
def test_odd_fields_are_refused(folder, field):
    whole = (folder / "manifest.json").read_bytes()
    for value in ODD_FIELDS[field]:
        (folder / "manifest.json").write_bytes(whole)
        edit_manifest(folder, **{field: value})
        assert_refused(folder, "manifest|format|base class")


def test_a_few_megabytes_cannot_ask_for_a_metric_of_terabytes(folder):
    edit_manifest(folder, dimension=10**6, base_classes=[], preferred_weights="imprint")
    rows = np.zeros((4, 10**6), np.float16)
    safetensors.numpy.save_file({"reference": rows, "background": rows[:1]}, folder / "arrays.safetensors")
    assert_refused(folder, "memory")


@pytest.mark.parametrize(
    "change",
    [
        lambda array: array[..., None, None],
        lambda array: array.ravel()[:1].reshape(()),
        lambda array: array[:0],
        lambda array: array.astype(np.float32) * np.float32(1e30) + 1e30,
        lambda array: array.astype(np.float32) + np.nan,
        lambda array: array.astype(bool),
        lambda array: np.repeat(array, 5000, axis=0),
    ],
)
def test_an_odd_array_is_refused_or_harmless(folder, change):
    whole, refused = (folder / "arrays.safetensors").read_bytes(), 0
    for key in (keys := safetensors.numpy.load(whole)):
        (folder / "arrays.safetensors").write_bytes(whole)
        edit_arrays(folder, lambda arrays, key=key: {key: np.array(change(np.atleast_1d(arrays[key])))})
        try:
            use(folder, weights="attention"), use(folder, weights="imprint")
        except ModelError:
            refused += 1
    assert refused >= len(keys) - 1


@pytest.mark.parametrize("name", FILES)
def test_random_damage_is_refused_or_harmless(folder, name, monkeypatch):
    monkeypatch.setattr(trial, "_find_fault", lambda model, size: None)  # a process for each would take a minute
    whole, rng, refused = (folder / name).read_bytes(), random.Random(name), 0
    for _ in range(40):
        data = bytearray(whole[: rng.choice([None, None, None, rng.randrange(1, len(whole))])])
        for _ in range(rng.choice([1, 1, 4])):
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        (folder / name).write_bytes(data)
        try:
            use(folder)
        except (ModelError, DeviceError):
            refused += 1
    assert refused > 10


@pytest.mark.parametrize(
    "external", [{"data_location": 1}, {"external_data": [{"key": "location", "value": "../secret"}]}], ids=list
)
def test_a_graph_may_not_name_other_files(folder, external):
    edit_graph(folder, "extra = Identity (stored)", external=external)
    assert_refused(folder, "refers to other files")


def test_a_graph_is_never_taken_for_onnxruntimes_own_format(folder, monkeypatch):
    monkeypatch.setattr(trial, "_find_fault", lambda model, size: None)
    graph = onnx.load(folder / "model.onnx")
    graph.producer_name = "ORTM"  # that format's mark, at its place
    assert graph.SerializeToString()[4:8] == b"ORTM"
    onnx.save(graph, folder / "model.onnx")
    assert "mug" in use(folder)


ZERO = "zero = Constant <value = float {0}> () "
BOMBS = {
    "memory": "n = Constant <value = int64[1] {200000000}> () first = ReduceMin <keepdims = 0> (embeddings) "
    "all = Expand (first, n) sum = ReduceSum <keepdims = 0> (all) extra = Mul (sum, zero)",
    "seconds": "n = Constant <value = int64 {9000000000000}> () yes = Constant <value = bool {1}> () "
    "extra = Loop (n, yes, zero) <body = b (int64 i, bool go, float x) "
    "=> (bool on, float y) { on = Identity (go) y = Identity (x) }>",
    "does not run": "extra = NoSuchOperator (zero)",
}


@pytest.mark.parametrize("reason", BOMBS)
def test_a_graph_that_would_hang_or_exhaust_memory_is_stopped(folder, reason, monkeypatch):
    monkeypatch.setattr(trial, *{"seconds": ("_LEAST_SECONDS", 0.2)}.get(reason, ("_LEAST_BYTES", 300e6)))
    edit_graph(folder, ZERO + BOMBS[reason])
    assert_refused(folder, reason)
    assert not folder.with_name("cache").exists()


def test_a_new_graph_is_tried_once_and_its_folder_is_never_imported_from(folder, monkeypatch):
    edit_graph(folder, ZERO + "extra = Identity (zero)")
    (folder / "numpy.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(folder)
    use(folder)
    assert not (folder / "ran").exists()
    assert len(list(folder.with_name("cache").glob("trusted/*"))) == 1
    monkeypatch.setattr(trial, "_find_fault", None)
    use(folder, candidates=2)
