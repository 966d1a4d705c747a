"""A backbone: a trunk from the papers or from timm, then an optional linear embedding layer."""

import math
import re
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from edgefsl.training.files import check_weights
from edgefsl.training.networks.papers import USUAL_SIZES, build_network
from edgefsl.training.recipe import Recipe
from edgefsl_runtime.backends.ort.session import first_line
from edgefsl_runtime.errors import InputError, ModelError
from edgefsl_runtime.model.hub import is_downloaded, require_answer
from edgefsl_runtime.model.manifest import MAX_SIZE

_PRETRAINED_DIM = 512
_SHRINKAGE = 1.0
_SQUARED_LENGTH = 10.0  # of a fresh embedding, so that squared distances serve as logits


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

    def __post_init__(self) -> None:
        # A checkpoint supplies these values, and timm takes some names as a hub to fetch from or a folder to read.
        if not (
            (self.name in USUAL_SIZES or re.fullmatch(r"timm:\w+", self.name))
            and self.size <= MAX_SIZE
            and len(self.mean) == len(self.std) == 3
            and all(map(math.isfinite, (*self.mean, *self.std)))
            and min(self.std) > 0
            and isinstance(self.licence, str)
        ):
            raise ModelError(f"The backbone {self.name!r:.80} is unknown, or does not take RGB photos of a usual size.")


class Backbone(nn.Module):
    """Maps normalised RGB (N, 3, S, S) to float32 features (N, D), or with `spec.maps` to (N, C, H, W)."""

    def __init__(self, spec: BackboneSpec, trunk: nn.Module | None = None) -> None:
        super().__init__()
        self.spec = spec
        if trunk is not None:
            self.trunk = trunk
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
        """A backbone to start training from, with timm's published weights if the recipe asks for them."""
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

    def normalise(self, pixels: torch.Tensor) -> torch.Tensor:
        """Float RGB (N, 3, S, S) on the 0-1 scale, as `forward` takes it."""
        mean, std = (pixels.new_tensor(values).view(-1, 1, 1) for values in (self.spec.mean, self.spec.std))
        return ((pixels - mean) / std).contiguous(memory_format=torch.channels_last)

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


class EmbeddingLayer(nn.Module):
    """Centres (N, F) features and projects them to (N, D), with no ReLU after it (Qi et al.)."""

    centre: torch.Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(inputs))
        self.weight = nn.Parameter(nn.init.orthogonal_(torch.empty(outputs, inputs)))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return functional.linear(features - self.centre, self.weight)

    @torch.no_grad()
    def whiten(self, features: torch.Tensor, labels: torch.Tensor) -> None:
        """Start from the leading directions of (N, F) `features`, with what varies inside a class damped.

        A random layer would throw away much of what a pretrained trunk knows, and few photos cannot win it back.
        """
        self.centre.copy_(features.mean(0))
        centred, labels = (features - self.centre).cpu(), labels.cpu()
        basis = torch.linalg.eigh((centred.T @ centred).double()).eigenvectors[:, -len(self.weight) :].float()
        reduced = centred @ basis
        residuals = reduced - class_means(reduced, labels)[labels]
        variances, axes = torch.linalg.eigh((residuals.T @ residuals).double() / len(residuals))
        floor = _SHRINKAGE * variances.mean() + 1e-12
        weight = (axes * (variances + floor).rsqrt() @ axes.T).float() @ basis.T
        squared_length = (centred @ weight.T).square().sum(1).mean()
        if squared_length > 0:
            self.weight.copy_(weight * (_SQUARED_LENGTH / squared_length).sqrt())


def class_means(features: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """(C, D) means of (N, D) `features`, for (N,) `labels` that hold every class from 0 to C - 1."""
    counts = torch.bincount(labels)
    return features.new_zeros(len(counts), features.shape[1]).index_add_(0, labels, features) / counts[:, None]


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
