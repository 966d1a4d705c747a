"""Everything that decides a training run. This module does not import torch, so the command line can list its names."""

import math
from dataclasses import dataclass, replace

from edgefsl_runtime.errors import InputError
from edgefsl_runtime.model.manifest import MAX_SIZE
from edgefsl_runtime.model.presets import PRESETS, is_preset

PLAIN_BACKBONE = "timm:mobilenetv3_large_100.ra_in1k"  # for what a preset cannot do
BACKBONES = ("conv4", "conv6", "resnet10", "resnet12", "resnet18", "resnet34")
OPTIMIZERS = ("muon", "adamw", "adam", "sgd")
AUGMENTATIONS = ("photos", "shift", "strokes", "none")
# Each method and its variants, the default first.
VARIANTS: dict[str, tuple[str, ...]] = {
    "dynamic": ("attention", "average", "cosine", "dot"),
    "imprint": (),
    "baseline": (),
    "baseline++": (),
    "matching": (),
    "proto": (),
    "relation": ("softmax", "mse"),
    "maml": ("second-order", "first-order"),
}
_IN_PLACE_OF_CASCADES = {"siglip2-mobilenetv3-192": "dinov2-mobilenetv3-224"}  # a cascade has no base classes
_NOT_FOR_PRESETS = ("matching", "relation", "maml")  # they have no fixed embedding, so no device runs them


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of a run. Those left at None are chosen from the method, the backbone and the data."""

    method: str = "dynamic"
    variant: str | None = None
    backbone: str = "auto"
    pretrained: bool = True  # only presets and timm backbones have published weights
    freeze: bool = False
    size: int | None = None
    dim: int | None = None  # width of a linear embedding layer after the backbone; 0 for none
    epochs: int | None = None
    generator_epochs: int | None = None
    batch: int | None = None  # photos per step, or episodes per step in an episodic method
    ways: int | None = None
    shots: int | None = None
    queries: int | None = None
    optimizer: str | None = None
    rate: float | None = None
    augment: str = "photos"
    rotations: bool = False
    inner_steps: int = 5
    inner_rate: float = 0.01
    validate_every: int = 1
    mixed_precision: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        _check_choice("method", self.method, tuple(VARIANTS))
        _check_choice("optimizer", self.optimizer or OPTIMIZERS[0], OPTIMIZERS)
        _check_choice("augment", self.augment, AUGMENTATIONS)
        if self.variant is not None:
            if not VARIANTS[self.method]:
                raise InputError(f"The method {self.method} has no variants; leave --variant out.")
            _check_choice("variant", self.variant, VARIANTS[self.method])
        if not (self.is_timm or self.is_preset):
            _check_choice("backbone", self.backbone, ("auto", *PRESETS, *BACKBONES, "timm:NAME"))
        if self.is_preset and (obstacle := self._against_presets()):
            raise InputError(f"{obstacle} does not go with a preset. Choose a timm:NAME, or leave --backbone out.")
        least = dict.fromkeys(("batch", "shots", "queries", "inner_steps", "validate_every"), 1)
        least |= {"size": 16, "ways": 2, "dim": 0, "epochs": 0, "generator_epochs": 0, "seed": 0}
        for name, bound in least.items():
            if (value := getattr(self, name)) is not None and value < bound:
                raise InputError(f"--{name.replace('_', '-')} must be at least {bound}, not {value}.")
        for name, bound in {"size": MAX_SIZE, "seed": 2**64 - 1}.items():
            if (value := getattr(self, name)) is not None and value > bound:
                raise InputError(f"--{name} can be at most {bound}, not {value}.")
        for name in ("rate", "inner_rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"--{name.replace('_', '-')} must be a number above 0, not {value}.")

    @property
    def is_timm(self) -> bool:
        return self.backbone.startswith("timm:")

    @property
    def is_preset(self) -> bool:
        return self.backbone in PRESETS or is_preset(self.backbone)

    def with_named_backbone(self) -> "Recipe":
        """The recipe with its backbone under a name that keeps its meaning in later releases."""
        name = self.backbone
        if name == "auto":
            name = PLAIN_BACKBONE if self.size or self._against_presets() else "default"
        name = PRESETS.get(name, name)
        return replace(self, backbone=_IN_PLACE_OF_CASCADES.get(name, name))

    def _against_presets(self) -> str | None:
        if self.method in _NOT_FOR_PRESETS:
            return f"--method {self.method}"
        return None if self.pretrained else "--from-scratch"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The numbers that a recipe comes to once the data has been seen."""

    photos: int
    ways: int
    shots: int
    queries: int
    epochs: int
    generator_epochs: int
    batch: int
    optimizer: str
    processes: int = 1


def _check_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"--{option} is one of {', '.join(choices)}, not {value!r}.")
