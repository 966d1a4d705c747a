"""Training the light finder's head on rendered scenes, over a frozen trunk."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn import functional

from edgefsl_runtime.backends.ort.session import cpu_session
from edgefsl_runtime.model.finders.box_head import LAYERS, MAPS, STRIDE, cell_centres, trunk_graph, wire
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.layout import IMAGES

SIDE = 320
_BATCH = 16
_DISTURBANCE = 0.4
_MOST_BOXES = 18
_CELLS_PER_BOX = 8
_OPERATORS: dict[str, Any] = {
    "Add": torch.add,
    "Relu": torch.relu,
    "Double": lambda maps: functional.interpolate(maps, scale_factor=2),
}


class BoxHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleDict()
        for name, (inputs, outputs, kernel, stride, dilation) in LAYERS.items():
            conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2 * dilation, dilation)
            self.layers[name] = nn.Sequential(conv, *([] if name == "out" else [nn.BatchNorm2d(outputs)]))
        last: Any = conv
        last.weight.data *= 0.1
        last.bias.data[:] = torch.tensor([-4, 0.3, 0.3, 0.3, 0.3])

    def forward(self, *maps: torch.Tensor) -> torch.Tensor:
        return wire(maps, lambda name, each: self.layers[name](each), lambda kind, *each: _OPERATORS[kind](*each))

    def weights(self) -> dict[str, np.ndarray]:
        """float16, with the batch norms folded in."""
        folded = {
            name: nn.utils.fuse_conv_bn_eval(*layer) if len(layer) > 1 else layer[0]
            for name, layer in self.eval().layers.items()
        }
        return {key: value.half().contiguous().numpy() for key, value in nn.ModuleDict(folded).state_dict().items()}


def embed_scenes(trunk: Model, scenes: Iterable[tuple[np.ndarray, np.ndarray]], count: int) -> list[torch.Tensor]:
    """The three maps of each scene, channels last, and then its boxes in cells, padded with empty ones."""
    graph = trunk_graph(trunk, SIDE).model
    graph.graph.output.extend(onnx.ValueInfoProto(name=name) for name in MAPS)
    session = cpu_session(graph, threads=1, batch=1)
    stores: list[torch.Tensor] = []
    boxes = torch.zeros(count, _MOST_BOXES, 4)
    for number, (image, truth) in enumerate(itertools.islice(scenes, count)):
        maps = [torch.from_numpy(each[0]).permute(1, 2, 0) for each in session.run(None, {IMAGES: image[None]})]
        stores = stores or [torch.empty(count, *each.shape, dtype=torch.bfloat16) for each in maps]
        for store, each in zip(stores, maps, strict=True):
            store[number] = each
        boxes[number, : len(truth)] = torch.from_numpy(truth[:_MOST_BOXES] / STRIDE)
    return [*stores, boxes]


def train_head(data: list[torch.Tensor], *, epochs: int) -> BoxHead:
    torch.manual_seed(0)
    head: Any = BoxHead()
    head.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.1, fused=True)
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(data[0])).split(_BATCH)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=len(batches), pct_start=0.1)
    for rows in batches:
        *maps, truth = (each[rows] for each in data)
        with torch.autocast("cpu", torch.bfloat16):
            cells = head(*(_disturbed(each).permute(0, 3, 1, 2) for each in maps))
        optimizer.zero_grad()
        _loss(cells.float().flatten(2).transpose(1, 2), truth).backward()
        nn.utils.clip_grad_norm_(head.parameters(), 5)
        optimizer.step()
        schedule.step()
    return head


def _disturbed(maps: torch.Tensor) -> torch.Tensor:
    """(N, H, W, C) with each channel scaled at random, so that the head leans on no sign of rendering."""
    return maps * (1 + _DISTURBANCE * torch.randn(len(maps), 1, 1, maps.shape[3])).to(maps.dtype)


def _loss(cells: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    """Task-aligned (Feng et al. 2021): a thing's box is asked of the cells that do best, and they score their IoU."""
    centres = torch.from_numpy(cell_centres(SIDE))
    logits, boxes = cells[..., 0], centres + cells[..., 1:].clamp(max=4).exp() * torch.tensor([-1, -1, 1, 1])
    with torch.no_grad():
        ious = _iou(boxes[:, None], truth[:, :, None])
        inside = ((centres[:, :2] > truth[:, :, None, :2]) & (centres[:, :2] < truth[:, :, None, 2:])).all(dim=3)
        merit = ious**4 * logits.sigmoid()[:, None] ** 0.5 * inside
        merit *= merit >= merit.topk(_CELLS_PER_BOX).values[..., -1:]
        best_iou = (ious * (merit > 0)).amax(dim=2, keepdim=True)
        shares, owners = (merit / (merit.amax(dim=2, keepdim=True) + 1e-12)).max(dim=1)
        wanted = shares * best_iou[..., 0].gather(1, owners)
        # Each thing's box counts alike, however few cells it covers and however badly they do.
        weights = shares / (torch.zeros(truth.shape[:2]).scatter_add(1, owners, shares).gather(1, owners) + 1e-6)
    missed = 1 - _iou(boxes, truth.gather(1, owners[..., None].expand(-1, -1, 4)))
    scoring = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")
    return scoring / wanted.sum().clamp(min=1) + 5 * (missed * weights).sum() / weights.sum().clamp(min=1)


def _iou(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    (a, b, c, d), (e, f, g, h) = (each.movedim(-1, 0).contiguous() for each in (one, other))
    common = (c.minimum(g) - a.maximum(e)).clamp(min=0) * (d.minimum(h) - b.maximum(f)).clamp(min=0)
    return common / ((c - a) * (d - b) + (g - e) * (h - f) - common + 1e-9)
