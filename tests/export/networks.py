"""Small networks with random weights. Tracing takes seconds, so each is exported once for the whole run."""

import pytest

from edgefsl_export import export_model
from edgefsl_runtime.model.folder import Model

MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)


def cnn():
    """A residual CNN with batch norm, ReLU, pooling and a depthwise layer."""
    import torch
    from torch import nn

    class Residual(nn.Sequential):
        def forward(self, x):
            return (x + super().forward(x)).relu()

    torch.manual_seed(0)
    module = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, 2, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        Residual(nn.Conv2d(16, 16, 3, padding=1, groups=16), nn.ReLU6(), nn.Conv2d(16, 16, 1, bias=False)),
        *(nn.Conv2d(16, 16, 3, padding=1), nn.AdaptiveAvgPool2d(2)),
    )
    module(torch.randn(8, 3, 32, 32))  # gives the batch norm statistics
    return module


@pytest.fixture(scope="session")
def vit_model(tmp_path_factory):
    """Two blocks built like DINOv2's."""
    folder = tmp_path_factory.getbasetemp() / "vit"
    if not folder.exists():
        import torch
        from timm.models import VisionTransformer

        torch.manual_seed(0)
        module = VisionTransformer(32, 8, num_classes=0, embed_dim=32, depth=2, num_heads=2, init_values=0.5)
        for parameter in module.parameters():  # timm starts every bias at zero, which would hide a lost one
            parameter.data += 0.1 * torch.randn_like(parameter)
        export_model(module, folder, size=32, mean=MEAN, std=STD)
    return Model.load(folder)
