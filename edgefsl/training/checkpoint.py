"""Checkpoint files. They hold only tensors and plain values, so they load with `weights_only=True`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch

from edgefsl.training.assessment.verdict import Comparison
from edgefsl.training.files import check_weights, reading, write_file
from edgefsl.training.methods import METHODS
from edgefsl.training.methods.method import Method
from edgefsl.training.networks.backbone import Backbone, BackboneSpec
from edgefsl.training.recipe import Recipe
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.results.names import clean_name

_MOST_HEAD_WEIGHTS = 2**29  # 2 GB


@dataclass(frozen=True, eq=False, kw_only=True)
class Checkpoint:
    """A trained method, and all that exporting it needs without the photos."""

    method: Method
    recipe: Recipe
    classes: tuple[str, ...]
    ways: int
    validation: dict[str, float] = field(default_factory=dict)  # percent, by stage and by enrolment rule
    # `embeddings` (N, D) of trained-on photos and `held_out` (M, D) of others, `labels` and `held_out_labels`.
    # From a preset also its `background` (K, D).
    evidence: dict[str, torch.Tensor] = field(default_factory=dict)
    preferred_weights: str = "imprint"
    comparisons: tuple[Comparison, ...] = ()  # with the untrained preset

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
            "comparisons": [asdict(each) for each in self.comparisons],
        }
        write_file(path, "checkpoint", contents)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Read a checkpoint onto the CPU, with its method in eval mode. Nothing is downloaded."""
        with reading(path, "checkpoint") as contents:
            recipe, classes = Recipe(**contents["recipe"]), tuple(map(clean_name, contents["classes"]))
            backbone = Backbone(BackboneSpec(**contents["backbone"]))
            method = build_method(recipe, backbone, classes=len(classes), ways=contents["ways"])
            check_weights(method, contents["state"])
            method.load_state_dict(contents["state"])
            rest = {name: contents[name] for name in ("ways", "validation", "evidence", "preferred_weights")}
            rest["comparisons"] = tuple(Comparison(**each) for each in contents.get("comparisons", ()))
            checkpoint = cls(method=method.eval(), recipe=recipe, classes=classes, **rest)
            if not checkpoint._is_consistent():
                raise ValueError("inconsistent")
        return checkpoint

    def _is_consistent(self) -> bool:
        method, count = self.method, len(self.classes)
        has_generator = getattr(method, "generator", None) is not None
        if self.preferred_weights not in ("imprint", "attention")[: 1 + has_generator]:
            return False
        if len(set(self.classes)) < count or method.backbone.spec.maps != method.maps:
            return False
        if method.no_fixed_embedding:
            return True
        if (rows := self.evidence.get("background")) is not None and not (
            rows.is_contiguous() and rows.shape[1:] == (method.dim,) and 0 < len(rows) <= 64 and rows.abs().max() <= 1
        ):
            return False
        pairs = (("embeddings", "labels"), ("held_out", "held_out_labels"))
        return (
            all(
                vectors.is_contiguous()  # or a few stored bytes could stand for any number of rows
                and (vectors.dtype, labels.dtype) == (torch.float32, torch.int64)
                and (vectors.shape, labels.ndim) == ((len(labels), method.dim), 1)
                and np.isfinite(vectors.numpy()).all()
                and np.isin(labels.numpy(), np.arange(count)).all()
                for vectors, labels in (map(self.evidence.__getitem__, pair) for pair in pairs)
            )
            and len(self.evidence["labels"].unique()) == count
        )


def build_method(recipe: Recipe, backbone: Backbone, *, classes: int, ways: int) -> Method:
    kind, width = METHODS[recipe.method], backbone.feature_shape[0]
    outputs = ways if kind.episodic else classes
    if (outputs + kind.square_matrices * width) * width > _MOST_HEAD_WEIGHTS:
        raise InputError(f"{width:,} features are too many for the method {recipe.method}. Add --dim, or lower --size.")
    return kind(backbone, recipe, outputs).to(memory_format=torch.channels_last)
