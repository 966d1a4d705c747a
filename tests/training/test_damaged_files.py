"""Checkpoints and unfinished runs that are damaged, or made to do harm."""

import os
import zipfile

import pytest
import timm
import torch

from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.run import train
from edgefsl_runtime.errors import EdgeFSLError, ModelError
from tests.training.generated import BASE, small


def rewrite(source, target, place, value):
    """Copy a file with the entry at `place`, such as `backbone/name`, set to `value` or changed by it."""
    contents = part = torch.load(source, weights_only=True)
    *parents, last = (int(key) if key.isdigit() else key for key in place.split("/"))
    for key in parents:
        part = part[key]
    part[last] = value(part[last]) if callable(value) else value
    torch.save(contents, target)
    return target


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("version", 3, "newer edgefsl"),
        ("version", torch.ones(2), "damaged"),
        ("format", "other", "not a checkpoint"),
        *(
            (place, value, "do not fit")
            for place, value in [
                ("classes", ("one",)),
                ("classes", ("one",) * len(BASE)),
                ("classes", tuple(range(len(BASE)))),
                ("recipe/method", "other"),
                ("backbone/name", "timm:hf-hub:someone/something"),
                ("backbone/name", "timm:local-dir:elsewhere"),
                ("backbone/name", "conv999999999"),
                ("backbone/size", 30_000),
                ("backbone/size", 320),
                ("backbone/std", (0, 0, 0)),
                ("state", []),
                ("state/rows", lambda rows: rows * torch.nan),
                ("evidence", {}),
                ("evidence/labels", lambda labels: labels + 1),
                ("evidence/held_out", lambda vectors: vectors[:1].expand(2**40, -1)),
                ("evidence", lambda evidence: evidence | {"background": torch.zeros(4, 3)}),
                ("comparisons", [{"verdict": "better"}]),
                ("preferred_weights", "other"),
            ]
        ),
    ],
)
def test_wrong_contents_are_refused_and_nothing_is_looked_up(place, value, message, dynamic, tmp_path, monkeypatch):
    monkeypatch.setattr(timm, "create_model", lambda name, **options: pytest.fail(f"asked timm for {name}"))
    with pytest.raises(ModelError, match=message):
        Checkpoint.load(rewrite(dynamic, tmp_path / "other.pt", place, value))


def test_a_checkpoint_runs_no_code(dynamic, tmp_path, monkeypatch):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(ModelError, match="damaged"):
        Checkpoint.load(rewrite(dynamic, tmp_path / "other.pt", "validation", Trap()))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("damage", ["cut", "flipped bit", "packed"])
def test_a_damaged_archive_is_refused(damage, dynamic, tmp_path):
    data, file = bytearray(dynamic.read_bytes()), tmp_path / "other.pt"
    weight = Checkpoint.load(dynamic).method.rows.detach().numpy().tobytes()
    data[data.index(weight)] ^= damage == "flipped bit"
    file.write_bytes(data[:-100] if damage == "cut" else data)
    if damage == "packed":
        with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("archive/data/zeros", bytes(10**7))
    with pytest.raises(ModelError, match="damaged"):
        Checkpoint.load(file)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("settings", None),
        ("state/rows", torch.ones(1)),
        ("progress/epoch", "1"),
        ("progress/optimizer/steps", []),
        ("progress/optimizer/steps/0/state/0/exp_avg", torch.ones(2)),
    ],
)
def test_a_damaged_unfinished_run_is_refused_and_kept(place, value, photos, tmp_path):
    def interrupt(epoch):
        raise KeyboardInterrupt

    out, resume = tmp_path / "model.pt", tmp_path / "model.pt.resume"
    with pytest.raises(KeyboardInterrupt):
        train(photos, out, small(), classes=BASE[:2], on_epoch=interrupt)
    damaged = rewrite(resume, resume, place, value).read_bytes()
    with pytest.raises(EdgeFSLError, match="not fit"):
        train(photos, out, small(), classes=BASE[:2])
    assert resume.read_bytes() == damaged
