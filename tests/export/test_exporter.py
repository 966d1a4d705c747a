import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.torch
import timm
import torch
from torch import nn

from edgefsl import InputError, ModelError, Recognizer, export_model
from edgefsl.training.data.decoding import decode
from edgefsl_export import convert_model, timm_models
from edgefsl_export.tracing import TorchBackbone
from edgefsl_runtime.common.vectors import dot, unit
from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.model.folder import Model
from tests.export.graphs import export_graph
from tests.export.networks import MEAN, STD, cnn
from tests.pictures import save_photos, scene
from tests.tiny import tiny_backbone


def in_torch(module, rgb, mean=MEAN, std=STD):
    pixels = torch.from_numpy((np.asarray(rgb) / 255 - mean) / std).float().permute(2, 0, 1)
    return unit(module.eval()(pixels[None]).flatten(1).detach().numpy())


def test_the_report_gives_cosine_decisions_size_and_speed(cnn_report):
    report = json.loads(json.dumps(cnn_report.to_dict()))
    assert (report["images"], report["photos"], report["agreement"]) == (40, True, 1)
    assert 0.99999 < report["lowest_cosine"] <= report["mean_cosine"] <= 1
    assert report["megabytes"] == pytest.approx((cnn_report.folder / "model.onnx").stat().st_size / 1e6, abs=1e-3)
    assert min(report["milliseconds"], report["original_milliseconds"]) > 0
    assert all(word in str(cnn_report) for word in ("PyTorch", "40 photos", "cosine", "decisions", "MB", "ms"))


@pytest.mark.parametrize("period", [2, 3, 7])
def test_fine_stripes_embed_as_in_training_and_do_not_alias(cnn_report, period):
    striped = cv2.resize(scene(3), (1920, 1080), interpolation=cv2.INTER_CUBIC) // 2
    even = striped + 126 // period  # what the stripes look like from afar
    striped[:, ::period] += 126
    aliased = cv2.resize(striped, (32, 32), interpolation=cv2.INTER_NEAREST)
    with Recognizer(cnn_report.folder, device="cpu") as recognizer:
        ours, from_afar, careless = recognizer.embed([striped, even, aliased])
    assert dot(ours, in_torch(cnn(), resize(striped, 32)[..., ::-1])[0]) > 0.99999
    assert dot(ours, from_afar) > 0.999 > dot(careless, from_afar)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_training_and_the_runtime_see_a_photo_of_stripes_alike(cnn_report, tmp_path, suffix):
    striped = cv2.resize(scene(3), (1920, 1080), interpolation=cv2.INTER_CUBIC) // 2
    striped[:, ::3] += 126
    paths = save_photos(tmp_path, [striped], suffix)
    with Recognizer(cnn_report.folder, device="cpu") as recognizer:
        assert dot(recognizer.embed(paths), in_torch(cnn(), decode(paths, 32)[0, ..., ::-1]))[0] > 0.99999


def assert_batches_agree(folder, size):
    images = np.stack([scene(seed, size) for seed in range(7)])
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    one, two, seven = (session.run(None, {"images": images[:count]})[0] for count in (1, 2, 7))
    np.testing.assert_allclose(np.vstack([one, two]), seven[[0, 0, 1]], atol=1e-5)


def test_batches_of_1_2_and_7_give_the_same_vectors(cnn_report, vit_model):
    for folder in (cnn_report.folder, vit_model.folder):
        assert_batches_agree(folder, 32)


def test_the_folder_alone_loads_and_converts_offline_without_torch(cnn_report, tmp_path):
    folder = shutil.copytree(cnn_report.folder, tmp_path / "alone")
    graph = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(graph, full_check=True)
    assert {(entry.domain, entry.version) for entry in graph.opset_import} == {("", 18)}
    assert graph.ir_version <= 9
    assert b"networks.py" not in graph.SerializeToString()
    onnx.save(tiny_backbone(), tmp_path / "own.onnx")
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'timm', 'onnxscript', 'huggingface_hub']));"
        "import numpy, edgefsl, edgefsl_export as export;"
        "export.convert_model('alone', 'half', precision='fp16');"
        "export.export_onnx('own.onnx', 'wrapped', mean=[0] * 3, std=[1] * 3);"
        "print(edgefsl.Recognizer('alone', device='cpu').embed([numpy.zeros((9, 9, 3), 'uint8')]).shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "(1, 64)"


def test_a_timm_model_with_own_weights_at_another_size(edgefsl, tmp_path):
    torch.manual_seed(0)
    module = timm.create_model("test_resnet", num_classes=3)
    safetensors.torch.save_file(module.state_dict(), weights := tmp_path / "own.safetensors")
    arguments = ["export", "timm:test_resnet", "--checkpoint", weights, "--size", 48, "--out", tmp_path / "out"]
    (report,) = edgefsl(*arguments, "--json").records
    assert (report["photos"], report["precision"]) == (False, "fp32")
    module.reset_classifier(0)
    expected = in_torch(module, scene(0, 48)[..., ::-1], module.pretrained_cfg["mean"], module.pretrained_cfg["std"])
    with Recognizer(tmp_path / "out", device="cpu") as recognizer:
        assert dot(recognizer.embed([scene(0, 48)]), expected)[0] > 0.99999
    assert_batches_agree(tmp_path / "out", 48)


def test_timm_asks_a_silent_network_only_once(edgefsl, tmp_path, monkeypatch):
    def silence(repository):
        raise TimeoutError("timed out")

    monkeypatch.setattr(timm_models, "is_downloaded", lambda repository: False)
    monkeypatch.setattr(timm_models, "require_answer", silence)
    assert "offline, give --checkpoint" in edgefsl("export", "timm:test_resnet", "--out", tmp_path / "x", status=1).err


def test_blank_or_few_photos_do_not_stand_for_everyday_scenes(tmp_path, caplog):
    save_photos(tmp_path / "photos", [scene(0), *[np.zeros((9, 9, 3), np.uint8)] * 20])
    given = Model.load(export_graph(tmp_path, "y = Flatten (maps)", photos=tmp_path / "photos").folder).background
    assert "Only 1 of the photos" in caplog.text
    np.testing.assert_array_equal(given, Model.load(export_graph(tmp_path, "y = Flatten (maps)").folder).background)


def test_a_failed_check_leaves_no_folder_and_spares_the_old_one(cnn_report, tmp_path, monkeypatch):
    monkeypatch.setattr(TorchBackbone, "trace", lambda self, keep_weights: tiny_backbone(dimension=64))
    old = shutil.copytree(cnn_report.folder, tmp_path / "models" / "old")
    for out in (old, old.with_name("new")):
        with pytest.raises(ModelError, match="does not agree with PyTorch"):
            export_model(cnn(), out, size=32, mean=MEAN, std=STD)
    assert list(old.parent.iterdir()) == [old]
    assert (old / "model.onnx").read_bytes() == (cnn_report.folder / "model.onnx").read_bytes()


class Quirky(nn.Module):
    def forward(self, x):
        x = x / 255 if x.max() > 100 else x
        return nn.functional.adaptive_avg_pool2d(x, 1).squeeze()


def test_a_module_that_branches_on_its_input_and_squeezes_its_output(tmp_path):
    assert export_model(Quirky(), tmp_path / "out", size=32, mean=MEAN, std=STD).lowest_cosine > 0.99999


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


@pytest.mark.parametrize(
    ("module", "options", "error", "message"),
    [
        (Applying(lambda x: (x, x)), {}, ModelError, "one tensor"),
        (Applying(lambda x: x.flatten(1).log()), {}, ModelError, "not finite"),
        (Applying(lambda x: torch.ones(len(x), 4)), {}, ModelError, "same features for every picture"),
        (nn.Linear(5, 5), {}, ModelError, "does not run on 32 px"),
        (nn.Flatten(), {"mean": (123, 116, 103)}, InputError, "scale of 0 to 1"),
        (nn.Flatten(), {"std": (1, 1, float("nan"))}, InputError, "scale of 0 to 1"),
        (nn.Flatten(), {"precision": "int4"}, InputError, "fp32, fp16, int8"),
    ],
)
def test_what_cannot_be_exported_is_explained(tmp_path, module, options, error, message):
    with pytest.raises(error, match=message):
        export_model(module, tmp_path / "out", **{"size": 32, "mean": MEAN, "std": STD} | options)
    assert not (tmp_path / "out").exists()


def test_no_export_replaces_other_files_or_its_own_source(cnn_report, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ModelError, match=r"notes.txt"):
        convert_model(cnn_report.folder, tmp_path)
    with pytest.raises(InputError, match="replace the FP32 model itself"):
        convert_model(cnn_report.folder, cnn_report.folder, precision="fp16")
    assert Model.load(cnn_report.folder).manifest.precision == "fp32"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["default", "--size", 64], 2, "--size does not apply to a preset"),
        (["timm:resnet18", "--mean", 0], 2, "--mean does not apply"),
        (["own.onnx", "--mean", "1,2"], 2, "one number, or three"),
        (["missing.onnx"], 1, "No such file"),
        (["timm:resnet18", "--photos", "nowhere"], 1, "not a folder with photos"),
        (["defualt"], 1, "Did you mean"),
        (["timm:resnet1B"], 1, "Did you mean"),
    ],
)
def test_the_command_explains_wrong_use(edgefsl, tmp_path, arguments, status, message):
    assert message in edgefsl("export", *arguments, "--out", tmp_path / "out", status=status).err
