"""A taught recogniser as one ONNX file."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

from edgefsl import ModelError, Recognizer, export_recognizer
from edgefsl_export.standalone import decision
from edgefsl_runtime.backends import gpus
from edgefsl_runtime.backends.ort.session import cpu_session
from edgefsl_runtime.classifier import head
from tests.pictures import scene

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = ["苹果", "b", 'M6 "long"', "a", "c", "d", "e"]
QUERIES = np.stack([np.roll(scene(seed % 12, 32), seed // 12, axis=1) for seed in range(72)])


def teach(model, path, count=7):
    with Recognizer(model, path) as recognizer:
        views = {
            name: [scene(seed, 32), np.roll(scene(seed, 32), 2, axis=0)] for seed, name in enumerate(NAMES[:count])
        }
        recognizer.enroll_many(views)
        recognizer.enroll_negative(NAMES[0], QUERIES[48])
        recognizer.enroll_negative(None, scene(11, 32))
        recognizer.gallery.set_fields({NAMES[0]: {"sku": "00123"}})
    return path


def expected(path, **options):
    with Recognizer(gallery=path, **options) as recognizer:
        return recognizer.predict_batch(QUERIES)


def answers(file, images=QUERIES):
    graph = onnx.load(file)
    onnx.checker.check_model(graph, full_check=True)
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    names, (labels, confidences, scores) = (
        json.loads(metadata["names"]),
        cpu_session(graph).run(None, {"images": images}),
    )
    assert (labels.dtype, labels.shape, scores.shape) == (np.int64, (len(images),), (len(images), len(names)))
    return [None if label < 0 else names[label] for label in labels], confidences, scores, metadata


@pytest.fixture(scope="module")
def shop(tiny_model, tmp_path_factory):
    return teach(tiny_model, tmp_path_factory.mktemp("shop") / "shop.db")


@pytest.mark.parametrize(
    ("model", "count", "options"),
    [
        ("tiny_model", 1, {"strictness": 0.1}),
        ("tiny_model", 2, {"strictness": 0.1}),
        ("tiny_model", 7, {}),
        ("tiny_model", 7, {"threshold": 0.6, "turns": False}),
        ("tiny_cascade", 7, {}),
    ],
)
def test_the_file_answers_as_the_runtime_does(request, tmp_path, model, count, options):
    gallery = teach(request.getfixturevalue(model), tmp_path / "shop.db", count)
    export_recognizer(gallery, tmp_path / "shop.onnx", **options)
    (labels, confidences, scores, metadata), ours = answers(tmp_path / "shop.onnx"), expected(gallery, **options)
    assert labels == [each.label for each in ours] and {None, NAMES[0]} <= set(labels)
    assert confidences == pytest.approx([each.confidence for each in ours], abs=1e-3)
    assert scores.max(axis=1) == pytest.approx([each.score for each in ours], abs=1e-4)
    assert json.loads(metadata["names"]) == sorted(NAMES[:count]) and json.loads(metadata["data"])[-1] == {
        "sku": "00123"
    }


@pytest.mark.parametrize("model", ["tiny_model", "tiny_cascade"])
def test_a_gallery_with_many_corrections_is_exported(request, tmp_path, model):
    with Recognizer(gallery=teach(request.getfixturevalue(model), tmp_path / "shop.db")) as recognizer:
        for own, name in enumerate(NAMES[1:5], 1):
            recognizer.enroll_negative(name, [np.roll(scene(seed, 32), 5, axis=0) for seed in range(12) if seed != own])
    assert export_recognizer(tmp_path / "shop.db", tmp_path / "shop.onnx").agreement == 100


def test_a_cascades_confidences_do_not_depend_on_the_operating_point(tiny_cascade, tmp_path, monkeypatch):
    for module in (head, decision):
        monkeypatch.setattr(module, "DOUBT", (0.05, 0.75))
    gallery = teach(tiny_cascade, tmp_path / "shop.db")
    usual = [each.confidence for each in expected(gallery)]
    assert [each.confidence for each in expected(gallery, strictness=1)] == usual
    file = export_recognizer(gallery, tmp_path / "shop.onnx", strictness=1).file
    assert answers(file)[1] == pytest.approx(usual, abs=1e-3)


def test_a_fixed_batch_takes_float_planes(edgefsl, shop, tmp_path):
    (report,) = edgefsl("export", shop, "--out", tmp_path / "npu.onnx", "--batch", 72, "--json").records
    planes = np.ascontiguousarray(QUERIES[..., ::-1].transpose(0, 3, 1, 2), np.float32)
    assert answers(report["file"], planes)[0] == [each.label for each in expected(shop)]


def test_the_command_takes_the_rule_and_can_hide_base_classes(edgefsl, tmp_path):
    old = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format-1", tmp_path / "old")
    options = ("--model", old / "model", "--weights", "attention", "--no-base-classes")
    edgefsl("export", old / "gallery.db", "--out", tmp_path / "own.onnx", *options)
    metadata = {entry.key: entry.value for entry in onnx.load(tmp_path / "own.onnx").metadata_props}
    assert json.loads(metadata["names"]) == ["mug", "苹果"]


@pytest.mark.skipif(cv2.__version__.startswith("4."), reason="needs OpenCV 5")
def test_the_default_model_runs_in_opencv(tmp_path):
    file = export_recognizer(teach("default", tmp_path / "shop.db", 2), tmp_path / "shop.onnx").file
    network, images = cv2.dnn.readNetFromONNX(file), np.stack([scene(seed, 192) for seed in range(3)])
    network.setInput(images)
    assert network.forward("confidence").ravel() == pytest.approx(answers(file, images)[1], abs=1e-3)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_lower_precision_builds_an_engine_and_leaves_the_gallery(
    cnn_report, photos, tmp_path, monkeypatch, precision
):
    pytest.importorskip("tensorrt_rtx")
    monkeypatch.setattr(gpus, "count_gpus", lambda: 0)
    before = (gallery := teach(cnn_report.folder, tmp_path / "shop.db")).read_bytes()
    report = export_recognizer(gallery, tmp_path / "shop.onnx", precision=precision, format="engine", photos=photos)
    same = [ours.label == label for ours, label in zip(expected(gallery), answers(report.file)[0], strict=True)]
    assert np.mean(same) > 0.85 and report.precision == precision
    assert Path(report.engine).stat().st_size > 1000 and gallery.read_bytes() == before


def test_a_file_that_differs_is_not_written(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(decision, "CLEAR_LEAD", 2)
    (tmp_path / "shop.onnx").write_text("earlier")
    with pytest.raises(ModelError, match="differs from the runtime"):
        export_recognizer(shop, tmp_path / "shop.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_slips_are_named(edgefsl, shop, tmp_path):
    assert "ends in .onnx" in edgefsl("export", shop, "--out", shop, status=1).err
    assert "There is no file" in edgefsl("export", tmp_path / "none.db", "--out", tmp_path / "a.onnx", status=1).err
    assert "does not apply" in edgefsl("export", shop, "--out", tmp_path / "a.onnx", "--size", 64, status=2).err
    assert "edgefsl export" in edgefsl("gallery", "export", tmp_path / "a.onnx", "--gallery", shop, status=1).err


@pytest.mark.parametrize("language", ["c++", "javascript"])
def test_the_examples_run(shop, tmp_path, language):
    if language == "javascript":
        if not (shutil.which("node") and (EXAMPLES / "node_modules").is_dir()):
            pytest.skip("needs `npm install` in examples/")
        command = ["node", EXAMPLES / "recognise.mjs"]
    else:
        if not (prefix := os.environ.get("ONNXRUNTIME_PREFIX")):
            pytest.skip("needs ONNXRUNTIME_PREFIX, with conda-forge's onnxruntime-cpp and nlohmann_json")
        headers = [f"-I{folder.parent}" for folder in Path(prefix).glob("include/**/onnxruntime_cxx_api.h")]
        paths = [*headers, f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
        command = [tmp_path / "recognise"]
        subprocess.run(
            ["g++", "-std=c++17", EXAMPLES / "recognise.cpp", *paths, "-lonnxruntime", "-o", *command], check=True
        )
    file = export_recognizer(shop, tmp_path / "shop.onnx").file
    output = subprocess.run([*command, file], input=QUERIES.tobytes(), stdout=subprocess.PIPE, check=True).stdout
    lines = [json.loads(line) for line in output.splitlines()]
    assert [line["label"] for line in lines] == [each.label for each in expected(shop)]
    assert lines[0]["data"] == {"sku": "00123"}
