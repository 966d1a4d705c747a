"""Training that starts from a preset, and its account of whether it helped."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import normalize

from edgefsl import Recognizer
from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.data.decoding import decode
from edgefsl.training.deploy import export_checkpoint
from edgefsl.training.loop import Trainer
from edgefsl.training.networks.backbone import Backbone
from edgefsl.training.networks.presets import PresetTrunk
from edgefsl.training.recipe import PLAIN_BACKBONE, Recipe
from edgefsl.training.run import train
from edgefsl_export.presets import RECIPES
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.model.hub import Weights
from edgefsl_runtime.model.presets import PRESETS, load_model
from edgefsl_runtime.model.reference import agreement, reference_images
from tests.training.generated import BASE, write_classes


def quick(**options):
    return Recipe(**{"backbone": "fast", "epochs": 1, "shots": 1, "augment": "none", "dim": 64} | options)


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("few"), BASE[:7], photos=3)


@pytest.fixture(scope="module")
def frozen(few, tmp_path_factory):
    out = tmp_path_factory.mktemp("frozen") / "frozen.pt"
    train(few, out, quick(backbone="oriented", freeze=True, augment="photos"), compare_with_preset=False)
    return out


@pytest.mark.parametrize("name", ["fast", "default"])
@pytest.mark.parametrize(("precision", "least"), [(None, 0.9999), (torch.bfloat16, 0.98)])
def test_a_run_starts_from_the_presets_own_embeddings(name, precision, least):
    backbone = Backbone.create(Recipe(backbone=name), last_relu=False, maps=False).eval()
    backbone.precision = precision
    with torch.no_grad():
        ours = backbone.run_trunk(backbone.to_inputs(np.stack(reference_images(backbone.spec.size))))
    assert agreement(ours.numpy(), load_model(name).reference) > least


@pytest.mark.parametrize("name", RECIPES)
def test_every_preset_can_be_built_with_no_download(name, monkeypatch):
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *_, **__: pytest.fail("fetched"))
    with torch.device("meta"):
        trunk = PresetTrunk(name)
    assert len(list(trunk.fixed_parameters())) >= len(list(trunk.parameters())) // 2


@pytest.mark.parametrize(
    ("options", "backbone"),
    [
        ({}, PRESETS["default"]),
        ({"backbone": "accurate", "freeze": True}, "dinov2-mobilenetv3-224"),
        ({"size": 96}, PLAIN_BACKBONE),
        ({"pretrained": False}, PLAIN_BACKBONE),
        ({"method": "relation"}, PLAIN_BACKBONE),
    ],
)
def test_the_default_backbone_is_the_preset_wherever_that_can_serve(options, backbone):
    assert Recipe(**options).with_named_backbone().backbone == backbone


@pytest.mark.parametrize(
    ("options", "message"),
    [({"size": 96}, r"takes \d+ px"), ({"pretrained": False}, "--from-scratch"), ({"method": "maml"}, "--method maml")],
)
def test_what_a_preset_cannot_do_is_refused(options, message, few, tmp_path):
    with pytest.raises(InputError, match=message):
        train(few, tmp_path / "model.pt", quick(**options))


def test_a_preset_that_is_not_one_network_is_refused_with_those_that_are(few, tmp_path, monkeypatch):
    monkeypatch.delitem(RECIPES, PRESETS["fast"])
    with pytest.raises(InputError, match=f"cannot hold base classes.*{PRESETS['default']}"):
        train(few, tmp_path / "model.pt", quick())


def test_a_frozen_preset_exports_offline_with_base_classes_a_generator_and_its_background(
    frozen, few, tmp_path, monkeypatch
):
    monkeypatch.setattr(Weights, "fetch", lambda *_, **__: pytest.fail("fetched"))
    with Recognizer(export_checkpoint(frozen, tmp_path / "model").folder) as recognizer:
        assert [recognizer.predict(few / name / "000.png").candidates[0].label for name in BASE[:7]] == BASE[:7]
        assert recognizer.model.generator is not None
        assert recognizer.model.manifest.oriented
        assert Checkpoint.load(frozen).recipe.augment == "strokes"
        expected = Checkpoint.load(frozen).evidence["background"]
        np.testing.assert_allclose(recognizer.model.background, expected, atol=1e-3)


def test_new_classes_are_measured_by_a_run_that_never_saw_them(few, edgefsl, tmp_path, monkeypatch):
    seen, run = [], Trainer.run

    def spy(self, *arguments, **options):
        seen.append({BASE[picture // 3] for picture in self.data.trained})
        run(self, *arguments, **options)

    monkeypatch.setattr(Trainer, "run", spy)
    options = ["--backbone", "fast", "--epochs", 1, "--shots", 1, "--augment", "none", "--method", "imprint"]
    outcome = edgefsl("train", few, "--out", tmp_path / "model.pt", *options, "--json")
    record = json.loads(outcome.out)
    assert [(each["shots"], each["classes"]) for each in record["comparisons"]] == [(None, 7), (1, 3)]
    assert [len(names) for names in seen] == [7, 4]
    assert "share a folder or a video" in outcome.err
    trained = Checkpoint.load(tmp_path / "model.pt").method.backbone.trunk
    start = Backbone.create(quick(), last_relu=False, maps=False).trunk
    changed = [not torch.equal(*pair) for pair in zip(trained.parameters(), start.parameters(), strict=True)]
    assert any(changed)
    assert not any(changed[: len(changed) // 2])


def test_a_checkpoint_that_is_worse_than_its_preset_is_called_so(frozen, few, edgefsl, tmp_path):
    spoilt = Checkpoint.load(frozen)
    spoilt.method.backbone.neck.weight.data[1:] = 0
    spoilt.save(tmp_path / "spoilt.pt")
    colours = tmp_path / "colours"
    for index, name in enumerate("abcdefgh"):
        (colours / name).mkdir(parents=True)
        for photo in range(3):
            pixels = np.full((16, 16, 3), 40 + 10 * photo, np.uint8) + 150 * (np.array([1, 2, 4]) & index > 0)
            pixels[: 2 * index] //= 2
            Image.fromarray(pixels.astype(np.uint8)).save(colours / name / f"{photo}.png")
    options = ["--start-from", tmp_path / "spoilt.pt", "--freeze", "--epochs", 0, "--augment", "none"]
    out = edgefsl("train", colours, "--out", tmp_path / "model.pt", "--method", "imprint", *options).out
    assert "Training did not measurably help.\nIt did harm with the trained classes." in out
    assert "--model oriented" in out
    assert "New classes were not measured" in out


def test_validation_classes_are_compared_on_the_model_itself(few, tmp_path):
    recipe = quick(method="proto", freeze=True, queries=1)
    made = train(few, tmp_path / "model.pt", recipe, classes=BASE[:2], val_classes=BASE[2:5])
    assert [(each.shots, each.classes, each.photos) for each in made.comparisons] == [(None, 2, 2), (1, 3, 6)]


def test_held_out_photos_count_in_the_class_means_but_are_no_nearer_to_them(few, tmp_path):
    made = train(few, tmp_path / "model.pt", quick(method="imprint", freeze=True), compare_with_preset=False)
    backbone = made.method.backbone
    with torch.no_grad():
        photos = normalize(backbone(backbone.to_inputs(decode(sorted((few / BASE[0]).iterdir()), backbone.spec.size))))
    mean = made.evidence["embeddings"][made.evidence["labels"] == 0].mean(0)
    assert (mean - photos.mean(0)).norm() < 0.3 * (photos[:2].mean(0) - photos.mean(0)).norm()
    distance = (photos[2] - photos[:2].mean(0)).norm().item()
    assert (made.evidence["held_out"][0] - mean).norm().item() == pytest.approx(distance, rel=0.1)
