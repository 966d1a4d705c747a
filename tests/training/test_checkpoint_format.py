"""Format 1, written out by hand. Files like this are in users' hands, so this test may grow but must not change."""

import torch

from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.evidence import base_classes


def format_1():
    state = {"rows": torch.randn(2, 8), "scale": torch.tensor(12.0)}
    for block, inputs in enumerate((3, 64, 64, 64)):
        state[f"backbone.trunk.{4 * block}.weight"] = torch.randn(64, inputs, 3, 3)
        for name in ("weight", "bias", "running_mean", "running_var"):
            state[f"backbone.trunk.{4 * block + 1}.{name}"] = torch.ones(64)
        state[f"backbone.trunk.{4 * block + 1}.num_batches_tracked"] = torch.tensor(1)
    state |= {"backbone.neck.centre": torch.zeros(64), "backbone.neck.weight": torch.randn(8, 64)}
    shapes = {"phi_avg": [8], "phi_att": [8], "phi_q": [8, 8], "query_bias": [8], "keys": [2, 8], "gamma": [1]}
    state |= {f"generator.{name}": torch.randn(shape) for name, shape in shapes.items()}
    recipe = dict.fromkeys(("variant", "epochs", "generator_epochs", "batch", "ways", "shots", "queries"))
    recipe |= {"method": "dynamic", "backbone": "conv4", "pretrained": True, "freeze": False, "size": 16, "dim": 8}
    recipe |= {"optimizer": None, "rate": None, "augment": "photos", "rotations": False, "seed": 0}
    recipe |= {"inner_steps": 5, "inner_rate": 0.01, "validate_every": 1, "mixed_precision": True}
    backbone = {"name": "conv4", "size": 16, "dim": 8, "last_relu": False, "maps": False, "pretrained": False}
    vectors, labels = torch.eye(2, 8), torch.arange(2)
    return {
        "format": "edgefsl checkpoint",
        "version": 1,
        "recipe": recipe,
        "backbone": backbone | {"mean": (0.5, 0.5, 0.5), "std": (0.2, 0.2, 0.2), "licence": ""},
        "state": state,
        "classes": ("cup", "mug"),
        "ways": 1,
        "validation": {"classifier": 90.0},
        "evidence": {"embeddings": vectors, "labels": labels, "held_out": vectors, "held_out_labels": labels},
        "preferred_weights": "attention",
    }


def test_format_1_opens(tmp_path):
    contents = format_1()
    torch.save(contents, tmp_path / "old.pt")
    checkpoint = Checkpoint.load(tmp_path / "old.pt")
    assert checkpoint.method.embed(torch.randn(3, 3, 16, 16)).shape == (3, 8)
    assert torch.equal(checkpoint.method.generator.keys, contents["state"]["generator.keys"])
    assert base_classes(checkpoint).names == ("cup", "mug")
