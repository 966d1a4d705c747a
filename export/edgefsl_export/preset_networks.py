"""The presets' networks: published trunks, pooled and joined in the ways that measured best.

Each part takes normalised (N, 3, size, size) RGB. A part with weights keeps the publisher's model as `trunk`.
"""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn
from torch.nn import functional

_HEAD_WIDTH = 64


def _bell(side: int, width: float) -> torch.Tensor:
    """(side²,) weights that sum to one and fall off from the middle of a square."""
    profile = torch.exp(-(torch.linspace(-1, 1, side) ** 2) / width)
    return torch.outer(profile, profile).flatten() / profile.sum() ** 2


class CentredPooling(nn.Module):
    """A CNN's last feature map, averaged with more weight near the middle and some everywhere."""

    def __init__(self, trunk: nn.Module, size: int) -> None:
        super().__init__()
        self.trunk: Any = trunk
        bell = _bell(-(-size // 32), 0.8)
        self.weights = nn.Buffer((bell + 1 / len(bell))[:, None] / 2, persistent=False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return (self.trunk.forward_features(images).flatten(2) @ self.weights).flatten(1)


class OrientedPooling(CentredPooling):
    """The same, and how far right of and below the object's middle each group of channels fires.

    A mean over the map is nearly the same for a picture and its mirror image. These moments change their sign.
    """

    _GROUPS, _GAIN = 96, 3.0

    def __init__(self, trunk: nn.Module, size: int) -> None:
        super().__init__(trunk, size)
        side = -(-size // 32)
        self.bell = nn.Buffer(_bell(side, 0.8), persistent=False)
        self.places = nn.Buffer(torch.cartesian_prod(*[torch.linspace(-1, 1, side)] * 2), persistent=False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        maps = self.trunk.forward_features(images).flatten(2)
        salience = maps.norm(dim=1, keepdim=True) * self.bell
        offsets = self.places - salience @ self.places / salience.sum(dim=2, keepdim=True)
        moments = (maps.unflatten(1, (self._GROUPS, -1)).sum(dim=2) * self.bell) @ offsets
        return torch.cat([(maps @ self.weights).flatten(1), self._GAIN * moments.flatten(1)], dim=1)


class ClassToken(nn.Module):
    """A ViT's class token. The position table is resampled in the graph, so the published one is used as it is."""

    def __init__(self, trunk: nn.Module, size: int) -> None:
        super().__init__()
        self.trunk: Any = trunk
        patches: Any = self.trunk.patch_embed
        old, new = patches.grid_size[0], size // patches.patch_size[0]
        resampling = functional.interpolate(torch.eye(old)[None, None], (new, old), mode="bicubic", antialias=True)
        self.resampling = nn.Buffer(resampling[0, 0], persistent=False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        trunk, (new, old) = self.trunk, self.resampling.shape
        rows = self.resampling @ trunk.pos_embed[0, 1:].reshape(old, -1)
        positions = (self.resampling @ rows.reshape(new, old, -1)).reshape(new * new, -1)
        patches = trunk.patch_embed.proj(images).flatten(2).transpose(1, 2) + positions
        first = (trunk.cls_token + trunk.pos_embed[:, :1]).expand(images.shape[0], -1, -1)
        return trunk.norm(trunk.blocks(torch.cat([first, patches], dim=1))[:, 0])


class AttentionPooling(nn.Module):
    """The pooled output of SigLIP 2's image tower (Tschannen et al. 2025), with the publisher's names for its weights.

    The picture is enlarged to the tower's own size, which measured better than resampling the tower's positions.
    """

    def __init__(self, *, own_size: int = 224, width: int = 768, depth: int = 12) -> None:
        super().__init__()

        def group(**members: nn.Module) -> Any:
            return nn.ModuleDict(members)

        def norm() -> nn.Module:
            return nn.LayerNorm(width, eps=1e-6)

        def mlp() -> nn.Module:
            return timm.layers.Mlp(width, 4 * width, act_layer=timm.layers.GELUTanh)

        def layer() -> nn.Module:
            projections = {f"{name}_proj": nn.Linear(width, width) for name in ("q", "k", "v", "out")}
            return group(layer_norm1=norm(), self_attn=group(**projections), layer_norm2=norm(), mlp=mlp())

        head = group(attention=nn.MultiheadAttention(width, width // _HEAD_WIDTH), layernorm=norm(), mlp=mlp())
        head.probe = nn.Parameter(torch.zeros(1, 1, width))
        tower = group(
            embeddings=group(
                patch_embedding=nn.Conv2d(3, width, 16, stride=16),
                position_embedding=nn.Embedding((own_size // 16) ** 2, width),
            ),
            encoder=group(layers=nn.ModuleList(layer() for _ in range(depth))),
            post_layernorm=norm(),
            head=head,
        )
        self.trunk, self.own_size = group(vision_model=tower), own_size
        # From ImageNet's normalisation to the tower's, which runs from -1 to 1.
        self.gain = nn.Buffer(2 * torch.tensor(IMAGENET_DEFAULT_STD)[:, None, None], persistent=False)
        self.shift = nn.Buffer(2 * torch.tensor(IMAGENET_DEFAULT_MEAN)[:, None, None] - 1, persistent=False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        tower = self.trunk.vision_model
        pixels = functional.interpolate(images * self.gain + self.shift, (self.own_size,) * 2, mode="bicubic")
        tokens = tower.embeddings.patch_embedding(pixels).flatten(2).transpose(1, 2)
        tokens = tokens + tower.embeddings.position_embedding.weight
        for layer in tower.encoder.layers:
            normed, own = layer.layer_norm1(tokens), layer.self_attn
            tokens = tokens + own.out_proj(_attend(own.q_proj(normed), own.k_proj(normed), own.v_proj(normed)))
            tokens = tokens + layer.mlp(layer.layer_norm2(tokens))
        head, tokens = tower.head, tower.post_layernorm(tokens)
        inputs = (head.probe.expand(images.shape[0], -1, -1), tokens, tokens)
        weights, biases = head.attention.in_proj_weight.chunk(3), head.attention.in_proj_bias.chunk(3)
        pooled = head.attention.out_proj(_attend(*map(functional.linear, inputs, weights, biases)))
        return (pooled + head.mlp(head.layernorm(pooled)))[:, 0]


def _attend(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Attention with as many heads as fit the width. All are (N, tokens, width)."""
    heads = [each.unflatten(2, (-1, _HEAD_WIDTH)).transpose(1, 2) for each in (queries, keys, values)]
    return functional.scaled_dot_product_attention(heads[0], heads[1], heads[2]).transpose(1, 2).flatten(2)


class ColourCue(nn.Module):
    """How much of the middle of the picture has each of 49 tints, whatever the brightness.

    Networks trained on categories pay little heed to colour, which is often all that tells two products apart.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.cell = size // 16
        mean, std = torch.tensor(IMAGENET_DEFAULT_MEAN), torch.tensor(IMAGENET_DEFAULT_STD)
        tints = torch.cartesian_prod(*[torch.linspace(-0.5, 0.5, 7)] * 2)
        # Red against green, and yellow against blue, each over the brightness. The 0.3 calms the noise in shadows.
        pulls = 196 * tints @ torch.tensor([[1.0, -1, 0], [0.5, 0.5, -1]])
        constants = {
            "pulls": (pulls * std).T,
            "pull_offsets": pulls @ mean,
            "light": std[:, None],
            "light_offset": mean.sum() + 0.3,
            "distances": 98 * (tints**2).sum(dim=1),
            "weights": _bell(16, 0.3)[None],
        }
        for name, value in constants.items():
            self.register_buffer(name, value.contiguous(), persistent=False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if not torch.is_autocast_enabled(images.device.type):  # as in an export, whose graph cannot hold the switch
            return self._shares(images)
        with torch.autocast(images.device.type, enabled=False):  # 16 bits would lose small differences of large numbers
            return self._shares(images)

    def _shares(self: Any, images: torch.Tensor) -> torch.Tensor:
        cells = functional.avg_pool2d(images, self.cell).flatten(2).transpose(1, 2)
        nearness = (cells @ self.pulls + self.pull_offsets) / (cells @ self.light + self.light_offset) - self.distances
        return (self.weights @ nearness.softmax(dim=2)).flatten(1).sqrt()


class Joined(nn.Module):
    """The features of several parts side by side, each scaled to a length of its own."""

    def __init__(self, parts: Sequence[tuple[nn.Module, float]]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(part for part, _ in parts)
        self.lengths = [length for _, length in parts]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = [part(images) for part in self.parts]
        return torch.cat(
            [
                each / each.norm(dim=1, keepdim=True) * length
                for each, length in zip(features, self.lengths, strict=True)
            ],
            dim=1,
        )
