"""A backbone: a trunk from a preset, the papers or timm, then an optional linear embedding layer."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from edgefsl.training.data.augmentation import Augmentation
from edgefsl.training.files import check_weights
from edgefsl.training.networks.embedding_layer import EmbeddingLayer
from edgefsl.training.networks.papers import USUAL_SIZES, build_network
from edgefsl.training.networks.presets import PresetTrunk
from edgefsl.training.recipe import Recipe
from edgefsl_runtime.backends.ort.session import first_line
from edgefsl_runtime.errors import InputError, ModelError
from edgefsl_runtime.model.hub import is_downloaded, require_answer
from edgefsl_runtime.model.manifest import MAX_SIZE
from edgefsl_runtime.model.presets import is_preset, load_model

_PRETRAINED_DIM = 512
_PIXELS_AT_ONCE = {"cpu": 2**17, "cuda": 2**23}  # a CPU is fastest while the activations fit its cache


@dataclass(frozen=True, kw_only=True)
class BackboneSpec:
    """What rebuilds a backbone with no download. `mean` and `std` are RGB on the 0-1 scale."""

    name: str
    size: int
    dim: int = 0
    last_relu: bool = True
    maps: bool = False
    pretrained: bool = False
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    licence: str = ""
    oriented: bool = False  # whether a turned or mirrored object is another one

    def __post_init__(self) -> None:
        # A checkpoint supplies these values, and timm takes some names as a hub to fetch from or a folder to read.
        if not (
            (self.name in USUAL_SIZES or self.is_preset or re.fullmatch(r"timm:\w+", self.name))
            and self.size <= MAX_SIZE
            and len(self.mean) == len(self.std) == 3
            and all(map(math.isfinite, (*self.mean, *self.std)))
            and min(self.std) > 0
            and isinstance(self.licence, str)
            and isinstance(self.oriented, bool)
        ):
            raise ModelError(f"The backbone {self.name!r:.80} is unknown, or does not take RGB photos of a usual size.")

    @property
    def is_preset(self) -> bool:
        return is_preset(self.name)


class Backbone(nn.Module):
    """Maps normalised RGB (N, 3, S, S) to float32 features (N, D), or with `spec.maps` to (N, C, H, W)."""

    def __init__(self, spec: BackboneSpec, trunk: nn.Module | None = None) -> None:
        super().__init__()
        self.spec = spec
        if trunk is not None:
            self.trunk = trunk
        elif spec.is_preset:
            self.trunk = PresetTrunk(spec.name)
        elif spec.name.startswith("timm:"):
            self.trunk = _timm_trunk(spec.name, size=spec.size, maps=spec.maps, pretrained=False)
        else:
            self.trunk = build_network(spec.name, last_relu=spec.last_relu, maps=spec.maps)
        self.precision: torch.dtype | None = None  # the trunk's, while training with mixed precision
        shape = self._probe()
        self.neck = EmbeddingLayer(shape[0], min(spec.dim, shape[0])) if spec.dim else nn.Identity()
        self.feature_shape = (min(spec.dim, shape[0]),) if spec.dim else shape

    @classmethod
    def create(cls, recipe: Recipe, *, last_relu: bool, maps: bool) -> "Backbone":
        """A backbone to start training from, with the published weights if the recipe asks for them."""
        if recipe.is_preset:
            return cls._of_preset(recipe.with_named_backbone())
        pretrained = recipe.is_timm and recipe.pretrained
        if maps and recipe.dim:
            raise InputError(f"The method {recipe.method} compares feature maps; leave --dim out.")
        dim = _PRETRAINED_DIM * (recipe.is_timm and not maps) if recipe.dim is None else recipe.dim
        shape: dict[str, Any] = {"dim": dim, "last_relu": last_relu, "maps": maps}
        if not recipe.is_timm:
            return cls(BackboneSpec(name=recipe.backbone, size=recipe.size or USUAL_SIZES[recipe.backbone], **shape))
        trunk = _timm_trunk(recipe.backbone, size=recipe.size, maps=maps, pretrained=pretrained)
        config = trunk.pretrained_cfg
        spec = BackboneSpec(
            name=f"timm:{config['architecture']}",  # a checkpoint must not depend on a hub or a local folder
            size=recipe.size or config["input_size"][-1],
            pretrained=pretrained,
            mean=tuple(config["mean"]),
            std=tuple(config["std"]),
            licence=(config.get("license") or "") if pretrained else "",
            **shape,
        )
        backbone = cls(spec, trunk)
        if recipe.backbone.count(":") > 1:  # a hub's or a folder's model may differ from the architecture that it names
            try:
                check_weights(cls(spec).trunk, trunk.state_dict())
            except ValueError:
                raise ModelError(f"{recipe.backbone} alters {spec.name}, so its checkpoint would not open.") from None
        return backbone

    @classmethod
    def _of_preset(cls, recipe: Recipe) -> "Backbone":
        trunk = PresetTrunk(recipe.backbone)
        preset = load_model(recipe.backbone).manifest
        if recipe.size not in (None, preset.size):
            raise InputError(f"The preset {preset.name} takes {preset.size} px. Leave --size out, or choose timm:NAME.")
        spec = BackboneSpec(
            name=preset.name,
            size=preset.size,
            dim=preset.dimension if recipe.dim is None else recipe.dim,
            pretrained=True,
            mean=preset.mean,
            std=preset.std,
            licence=preset.licence,
            oriented=preset.oriented,
        )
        trunk.load_published()
        return cls(spec, trunk)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def images_at_once(self) -> int:
        """The batch at which images are embedded."""
        return max(8, _PIXELS_AT_ONCE[self.device.type] // self.spec.size**2)

    def fixed_parameters(self) -> Iterable[nn.Parameter]:
        """Those that never learn. A trained trunk's early layers suit any photos, and take most of a backward pass.

        A preset's embedding layer stays as it was fitted: trained, it would keep only what the base classes need.
        """
        if isinstance(self.trunk, PresetTrunk):
            return [*self.trunk.fixed_parameters(), *self.neck.parameters()]
        parameters = list(self.trunk.parameters())
        return parameters[: len(parameters) // 2] if self.spec.pretrained else []

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """`inputs` are images, or (N, F) outputs of `run_trunk` that were kept because the trunk is frozen."""
        return self.neck(inputs if inputs.ndim == 2 else self.run_trunk(inputs))

    def run_trunk(self, images: torch.Tensor) -> torch.Tensor:
        if self.precision is None:
            return self.trunk(images)
        with torch.autocast(images.device.type, self.precision):
            return self.trunk(images).float()

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        if self.spec.pretrained:  # a few small batches would only spoil the published BatchNorm statistics
            self.trunk.eval()
        return self

    def to_inputs(self, pixels: np.ndarray, augmentation: Augmentation | None = None) -> torch.Tensor:
        """uint8 (N, S, S, 3) BGR as the normalised RGB (N, 3, S, S) that `forward` takes, on its device."""
        images = torch.from_numpy(pixels).to(self.device).permute(0, 3, 1, 2).flip(1).float().div_(255)
        images = augmentation(images) if augmentation else images
        mean, std = (images.new_tensor(values).view(-1, 1, 1) for values in (self.spec.mean, self.spec.std))
        return ((images - mean) / std).contiguous(memory_format=torch.channels_last)

    @torch.no_grad()
    def _probe(self) -> tuple[int, ...]:
        name, size = self.spec.name, self.spec.size
        try:
            shape = tuple(self.trunk.eval()(torch.zeros(2, 3, size, size)).shape[1:])
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"{name} cannot take {size} px images; change --size. ({first_line(error)})") from None
        if self.spec.maps and (len(shape) != 3 or shape[1] != shape[2]):
            raise InputError(f"{name} gives no feature maps to compare; choose a convolutional --backbone.")
        return shape


def _timm_trunk(name: str, *, size: int | None, maps: bool, pretrained: bool) -> Any:
    import timm

    options: dict[str, Any] = {"pretrained": pretrained, "num_classes": 0} | ({"global_pool": ""} if maps else {})
    model = name.removeprefix("timm:")
    try:
        published = timm.get_pretrained_cfg(model) if pretrained and timm.is_model(model) else None
        if published and published.hf_hub_id and not is_downloaded(published.hf_hub_id):
            require_answer(published.hf_hub_id)
        trunk = timm.create_model(model, **options)
        config: Any = trunk.pretrained_cfg
        if size not in (None, config["input_size"][-1]) and config.get("fixed_input_size"):
            trunk = timm.create_model(model, img_size=size, **options)
    except Exception as error:  # timm and the hub client raise many kinds, for a wrong name as for no network
        raise ModelError(
            f"Cannot load {name}: {first_line(error)}. Check the name and the network, or use --from-scratch."
        ) from None
    return trunk
