"""A whole run: seeds, resuming, files, fine-tuning, and what is refused before training starts."""

import shutil

import huggingface_hub
import pytest
import timm
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.hardware import open_hardware
from edgefsl.training.recipe import OPTIMIZERS, PLAIN_BACKBONE
from edgefsl.training.run import train
from edgefsl_runtime.errors import DeviceError, EdgeFSLError, InputError
from tests.training.generated import BASE, TEST, VALIDATION, small, write_classes


def same_weights(first, second):
    other = second.method.state_dict()
    return all(torch.equal(value, other[name]) for name, value in first.method.state_dict().items())


def interrupt_at(stage, number):
    def on_epoch(epoch):
        if (epoch.stage, epoch.number) == (stage, number):
            raise KeyboardInterrupt

    return on_epoch


def test_the_seed_decides_the_weights(photos, tmp_path):
    first, again, other = (
        train(photos, tmp_path / f"{run}.pt", small(epochs=1, seed=seed, augment="photos"), classes=BASE, device="cpu")
        for run, seed in enumerate((1, 1, 2))
    )
    assert same_weights(first, again)
    assert not same_weights(first, other)


@pytest.mark.parametrize(("stage", "number"), [("classifier", 1), ("classifier", 2), ("generator", 1)])
def test_a_resumed_run_equals_an_unbroken_one(stage, number, photos, tmp_path):
    recipe, out, options = small(augment="photos"), tmp_path / "broken.pt", {"classes": BASE[:6], "device": "cpu"}
    unbroken = train(photos, tmp_path / "unbroken.pt", recipe, **options)
    with pytest.raises(KeyboardInterrupt):
        train(photos, out, recipe, on_epoch=interrupt_at(stage, number), **options)
    assert not out.exists()
    epochs = []
    resumed = train(photos, out, recipe, on_epoch=epochs.append, **options)
    assert same_weights(resumed, unbroken)
    assert len(epochs) == 4 - number - 2 * (stage == "generator")
    assert not list(tmp_path.glob("*.resume"))


def test_an_unfinished_run_is_not_lost_to_other_settings(photos, tmp_path):
    out = tmp_path / "model.pt"
    with pytest.raises(KeyboardInterrupt):
        train(photos, out, small(), classes=BASE, on_epoch=interrupt_at("classifier", 1))
    with pytest.raises(InputError, match="differs in seed, data"):
        train(photos, out, small(seed=5), classes=BASE[:3])
    assert (tmp_path / "model.pt.resume").exists()
    assert train(photos, out, small(seed=5), classes=BASE[:3], overwrite=True).classes == tuple(BASE[:3])


def test_a_finished_checkpoint_stays_until_its_replacement_is_whole(dynamic, photos, tmp_path):
    out = shutil.copy(dynamic, tmp_path / "model.pt")
    with pytest.raises(InputError, match="--overwrite"):
        train(photos, out, small())
    with pytest.raises(KeyboardInterrupt):
        train(photos, out, small(), overwrite=True, on_epoch=interrupt_at("classifier", 1))
    assert out.read_bytes() == dynamic.read_bytes()
    epochs = []
    train(photos, out, small(), overwrite=True, on_epoch=epochs.append)
    assert epochs[0].number == 2
    assert out.read_bytes() != dynamic.read_bytes()


def test_checkpoint_is_plain_data_with_curves_beside_it(dynamic):
    contents = torch.load(dynamic, weights_only=True)
    assert (contents["version"], contents["classes"]) == (2, tuple(BASE))
    curves = EventAccumulator(f"{dynamic}.logs").Reload()
    assert [point.step for point in curves.Scalars("generator/validation")] == [1, 2, 3]
    losses = [point.value for point in curves.Scalars("classifier/loss")]
    assert losses[-1] < losses[0] / 2


def test_the_best_epoch_on_validation_classes_is_kept_and_they_are_not_trained_on(photos, tmp_path):
    epochs = []
    recipe = small(method="imprint", epochs=3)
    checkpoint = train(photos, tmp_path / "model.pt", recipe, val_classes=VALIDATION, on_epoch=epochs.append)
    assert checkpoint.classes == tuple(BASE + TEST)
    assert checkpoint.validation["classifier"] == max(epoch.validation for epoch in epochs)
    torch.testing.assert_close(checkpoint.method.rows.norm(dim=1), torch.ones(len(BASE + TEST)))


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_every_optimizer_lowers_the_loss(optimizer, photos, tmp_path):
    epochs = []
    recipe = small(method="baseline", optimizer=optimizer, epochs=4, batch=32)
    train(photos, tmp_path / "model.pt", recipe, classes=BASE, on_epoch=epochs.append)
    assert epochs[-1].loss < 0.8 * epochs[0].loss


@pytest.mark.parametrize("freeze", [True, False])
def test_a_pretrained_trunk_keeps_its_statistics_and_with_freeze_its_weights(freeze, published, photos, tmp_path):
    def run(out, epochs):
        recipe = small(backbone=published, size=32, freeze=freeze, epochs=epochs, augment="photos")
        train(photos, tmp_path / out, recipe, classes=BASE[:4])
        return Checkpoint.load(tmp_path / out).method.state_dict()

    before, after = run("before.pt", 0), run("after.pt", 1)
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert "backbone.neck.weight" in changed
    assert not any("running" in name for name in changed)
    assert any(".trunk." in name for name in changed) != freeze


def test_a_backbone_that_its_checkpoint_could_not_rebuild_is_refused(photos, tmp_path):
    changes = {"stem_width": 8}
    timm.models._hub.save_for_hf(timm.create_model("test_resnet", **changes), tmp_path / "own", model_args=changes)
    with pytest.raises(EdgeFSLError, match="would not open"):
        train(photos, tmp_path / "model.pt", small(backbone=f"timm:local-dir:{tmp_path / 'own'}", size=32))


def test_a_silent_network_is_asked_only_once_for_published_weights(photos, tmp_path, monkeypatch):
    def silence(*arguments, **options):
        raise TimeoutError("no answer")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *arguments, **options: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", silence)
    monkeypatch.setattr(timm, "create_model", lambda *arguments, **options: pytest.fail("went on to download"))
    with pytest.raises(EdgeFSLError, match=r"no answer.*--from-scratch"):
        train(photos, tmp_path / "model.pt", small(backbone=PLAIN_BACKBONE))


def test_rotations_become_classes(photos, tmp_path):
    checkpoint = train(photos, tmp_path / "model.pt", small(rotations=True, epochs=1), classes=BASE[:2])
    assert len(set(checkpoint.classes)) == len(checkpoint.method.rows) == 8


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda data: (data / "bare").mkdir(), {}, "No photos in the class bare"),
        (lambda data: (data / "a" / "torn.jpg").write_bytes(b"\xff\xd8\xff"), {}, "torn.jpg"),
        (lambda data: write_classes(data, ["rare"], photos=2), {}, r"Too few photos in the class rare \(2\)"),
        (lambda data: write_classes(data, ["rare"], photos=3), {"method": "proto"}, "class rare"),
        (lambda data: None, {"method": "proto", "ways": 5}, "only 3"),
        (lambda data: None, {"ways": 3}, "--ways under 3"),
        (lambda data: [shutil.rmtree(data / name) for name in "ab"], {}, "two classes"),
        (lambda data: None, {"freeze": True}, "needs trained weights"),
        (lambda data: None, {"backbone": "timm:no_such_net"}, "no_such_net"),
        (lambda data: None, {"backbone": "vgg"}, "conv4, conv6"),
        (lambda data: None, {"method": "proto", "variant": "dot"}, "no variants"),
        (lambda data: None, {"epochs": -1}, "--epochs"),
        (lambda data: None, {"size": 30_000}, "at most 2048"),
        (lambda data: None, {"method": "matching", "size": 224}, "12,544 features are too many"),
        (lambda data: write_classes(data, ["x" * 201], photos=10), {}, "at most 200 characters"),
        (lambda data: write_classes(data, ["a 90°"], photos=10), {"rotations": True}, "one name"),
    ],
)
def test_problems_are_named_before_training_starts(spoil, options, message, tmp_path):
    data = write_classes(tmp_path / "data", ["a", "b", "c"], photos=10)
    spoil(data)
    with pytest.raises(EdgeFSLError, match=message):
        train(data, tmp_path / "model.pt", small(**options), on_epoch=lambda epoch: pytest.fail("trained"))
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


@pytest.mark.parametrize("method", ["dynamic", "proto"])
def test_defaults_fit_two_classes_of_five_photos(method, tmp_path):
    data = write_classes(tmp_path / "data", ["a", "b"], photos=5)
    assert train(data, tmp_path / "model.pt", small(method=method, epochs=1)).classes == ("a", "b")


@pytest.mark.parametrize(
    ("val_classes", "message"), [(["a", "c"], "a is listed for both"), (["b/x", "c"], "inside"), (["c"], "two classes")]
)
def test_validation_classes_that_would_prove_nothing_are_refused(val_classes, message, tmp_path):
    data = write_classes(tmp_path / "data", ["a", "b/x", "c"], photos=10)
    with pytest.raises(InputError, match=message):
        train(data, tmp_path / "model.pt", small(), classes=["a", "b"], val_classes=val_classes)


def test_running_out_of_memory_names_the_remedy():
    with pytest.raises(DeviceError, match="Lower --batch"), open_hardware("cpu"):
        torch.empty(2**60, dtype=torch.uint8)
