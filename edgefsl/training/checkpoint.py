"""Checkpoint files. They hold only tensors and plain values, so they load with `weights_only=True`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from edgefsl.training.backbone import Backbone, BackboneSpec
from edgefsl.training.methods import METHODS
from edgefsl.training.methods.method import Method
from edgefsl.training.recipe import Recipe
from edgefsl_runtime.atomic import replacing
from edgefsl_runtime.errors import ModelError

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Checkpoint:
    """A trained method, and all that exporting it needs without the photos."""

    method: Method
    recipe: Recipe
    classes: tuple[str, ...]
    ways: int
    validation: dict[str, float] = field(default_factory=dict)  # percent, by stage and by enrolment rule
    # Unit `embeddings` (N, D) of trained-on photos and `held_out` (M, D) of others, `labels` and `held_out_labels`.
    evidence: dict[str, torch.Tensor] = field(default_factory=dict)
    preferred_weights: str = "imprint"

    def save(self, path: Path) -> None:
        contents = {
            "recipe": asdict(self.recipe),
            "backbone": asdict(self.method.backbone.spec),
            "state": {name: value.cpu() for name, value in self.method.state_dict().items()},
            "classes": self.classes,
            "ways": self.ways,
            "validation": self.validation,
            "evidence": self.evidence,
            "preferred_weights": self.preferred_weights,
        }
        write_file(path, "checkpoint", contents)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Read a checkpoint onto the CPU, with its method in eval mode. Nothing is downloaded."""
        contents = read_file(path, "checkpoint")
        try:
            recipe = Recipe(**contents["recipe"])
            backbone = Backbone(BackboneSpec(**contents["backbone"]))
            method = build_method(recipe, backbone, classes=len(contents["classes"]), ways=contents["ways"])
            method.load_state_dict(contents["state"])
            rest = {name: contents[name] for name in ("classes", "ways", "validation", "evidence", "preferred_weights")}
        except (KeyError, TypeError, RuntimeError):
            raise ModelError(f"The contents of {path} do not fit together. Restore it or train again.") from None
        return cls(method=method.eval(), recipe=recipe, **rest)


def build_method(recipe: Recipe, backbone: Backbone, *, classes: int, ways: int) -> Method:
    kind = METHODS[recipe.method]
    method = kind(backbone, recipe, ways if kind.episodic else classes)
    return method.to(memory_format=torch.channels_last)


def write_file(path: Path, kind: str, contents: dict[str, Any]) -> None:
    """Replace `path` in one step, so that a kill or a full disk leaves the old file whole."""
    try:
        with replacing(path) as draft, draft.open("wb") as file:
            torch.save({"format": f"edgefsl {kind}", "version": FORMAT_VERSION, **contents}, file)
    except (OSError, RuntimeError) as error:
        raise ModelError(f"Cannot write {path}: {getattr(error, 'strerror', 'the disk may be full')}.") from None


def read_file(path: Path, kind: str) -> dict[str, Any]:
    if not path.is_file():
        raise ModelError(f"There is no {kind} file at {path}.")
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception:  # a damaged archive or pickle can raise nearly anything
        contents = None
    if not isinstance(contents, dict) or contents.get("format") != f"edgefsl {kind}":
        raise ModelError(f"{path} is damaged, or is not a {kind} that `edgefsl train` wrote.")
    if contents.get("version") != FORMAT_VERSION:
        raise ModelError(f"{path} was written by a newer edgefsl (format {contents.get('version')}). Upgrade edgefsl.")
    return contents
