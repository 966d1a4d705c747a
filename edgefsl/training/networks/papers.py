"""The papers' networks, trained from scratch. Each maps (N, 3, S, S) images to (N, D), or to maps (N, C, H, W)."""

import torch
from torch import nn

_RESNET_BLOCKS = {"resnet10": (1, 1, 1, 1), "resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3)}
USUAL_SIZES = {"conv4": 84, "conv6": 84, "resnet12": 84} | dict.fromkeys(_RESNET_BLOCKS, 224)


def build_network(name: str, *, last_relu: bool, maps: bool) -> nn.Module:
    """The network `name`. Without `last_relu` its features take both signs, which suits a cosine."""
    if name.startswith("conv"):
        layers = _conv(int(name.removeprefix("conv")), maps=maps)
    else:
        layers = _resnet12() if name == "resnet12" else _resnet(_RESNET_BLOCKS[name])
    if not last_relu:
        layers.pop()
    if not maps:
        layers += [nn.Flatten()] if name.startswith("conv") else [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    network = nn.Sequential(*layers)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    return network


class _Residual(nn.Module):
    def __init__(self, body: list[nn.Module], shortcut: list[nn.Module]) -> None:
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*body), nn.Sequential(*shortcut)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return self.body(maps) + self.shortcut(maps)


def _normed(inputs: int, outputs: int, *, kernel: int = 3, stride: int = 1, pad: bool = True) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2 * pad, bias=False), nn.BatchNorm2d(outputs)]


def _conv(depth: int, *, maps: bool) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for block in range(depth):
        # RelationNet compares maps, so there only the first two blocks pool, and they do not pad.
        pooled = block < (2 if maps else 4)
        layers += _normed(64 if block else 3, 64, pad=not (maps and pooled))
        # Pooling before the ReLU gives the same values for a quarter of the work.
        layers += [nn.MaxPool2d(2), nn.ReLU()] if pooled else [nn.ReLU()]
    return layers


def _resnet(blocks: tuple[int, ...]) -> list[nn.Module]:
    layers = [*_normed(3, 64, kernel=7, stride=2), nn.MaxPool2d(3, 2, 1), nn.ReLU()]
    inputs = 64
    for width, count in zip((64, 128, 256, 512), blocks, strict=True):
        for _ in range(count):
            stride = 1 if width == inputs else 2
            body = [*_normed(inputs, width, stride=stride), nn.ReLU(), *_normed(width, width)]
            layers += [_Residual(body, [] if stride == 1 else _normed(inputs, width, kernel=1, stride=2)), nn.ReLU()]
            inputs = width
    return layers


def _resnet12() -> list[nn.Module]:
    layers: list[nn.Module] = []
    for inputs, width in ((3, 64), (64, 160), (160, 320), (320, 640)):
        body = _normed(inputs, width)
        for _ in range(2):
            body += [nn.LeakyReLU(0.1), *_normed(width, width)]
        layers += [_Residual(body, _normed(inputs, width, kernel=1)), nn.MaxPool2d(2), nn.LeakyReLU(0.1)]
    return layers
