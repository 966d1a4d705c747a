"""The light finder's graph: the default preset's MobileNetV3, under a small head that gives a box for each cell.

The head knows no classes, so enrolling has nothing to fit. `edgefsl_export.finders.training` makes its weights.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import onnx

from edgefsl_runtime.model.finders.building import GraphWriter
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.graph.editing import set_nodes
from edgefsl_runtime.model.layout import PIXELS

MAPS = ("add_434", "add_960", "add_1293")
"""The trunk's last feature maps at strides 8, 16 and 32. A released preset never changes, and nor do these names."""
STRIDE = 16
LAYERS: dict[str, tuple[int, int, int, int, int]] = {
    "deep": (160, 96, 1, 1, 1),
    "deep0": (96, 96, 3, 1, 1),
    "deep1": (96, 96, 3, 1, 2),
    "deep2": (96, 96, 3, 1, 3),
    "fine": (40, 64, 2, 2, 1),
    "middle": (112, 64, 1, 1, 1),
    "coarse": (96, 64, 1, 1, 1),
    "joined0": (64, 64, 3, 1, 1),
    "joined1": (64, 64, 3, 1, 2),
    "joined2": (64, 64, 3, 1, 1),
    "out": (64, 5, 1, 1, 1),
}
"""Each convolution's inputs, outputs, kernel, stride and dilation."""

T = TypeVar("T")


def wire(maps: tuple[T, ...], conv: Callable[[str, T], T], operator: Callable[..., T]) -> T:
    """The head, for ONNX and for training alike.

    For each cell it gives a logit, then the logarithms of the distances to the box's four sides, in cells.
    """
    fine, middle, deep = maps
    deep = conv("deep", deep)
    for number in range(3):
        deep = operator("Add", deep, operator("Relu", conv(f"deep{number}", deep)))
    joined = operator("Add", conv("fine", fine), conv("middle", middle))
    joined = operator("Add", joined, operator("Double", conv("coarse", deep)))
    for number in range(3):
        joined = operator("Add", joined, operator("Relu", conv(f"joined{number}", joined)))
    return conv("out", joined)


def cell_centres(side: int) -> np.ndarray:
    """float32 (K, 4): x, y, x, y of each cell's middle, in cells."""
    return np.tile(np.indices((side // STRIDE,) * 2)[::-1].reshape(2, -1).T + 0.5, 2).astype(np.float32)


def trunk_graph(trunk: Model, side: int) -> GraphWriter:
    """A graph that computes `MAPS`, and has no output yet."""
    source, node = trunk.read_graph().graph, GraphWriter()
    node("Identity", node.pixels(side, trunk.manifest.mean, trunk.manifest.std), name=PIXELS)
    source.ClearField("output")
    source.output.extend(onnx.ValueInfoProto(name=name) for name in MAPS)
    set_nodes(source, [each for each in source.node if PIXELS not in each.output])
    node.model.graph.node.extend(source.node)
    node.model.graph.initializer.extend(source.initializer)
    return node


def box_head_graph(trunk: Model, weights: Mapping[str, np.ndarray], *, side: int) -> onnx.ModelProto:
    node = trunk_graph(trunk, side)

    def conv(name: str, maps: str) -> str:
        *_, kernel, stride, dilation = LAYERS[name]
        weight, bias = (weights[f"{name}.{part}"].astype(np.float32) for part in ("weight", "bias"))
        pads = [(kernel - 1) // 2 * dilation] * 4
        return node("Conv", maps, weight, bias, strides=[stride] * 2, dilations=[dilation] * 2, pads=pads)

    def operator(kind: str, *inputs: Any) -> str:
        return node("Resize", *inputs, "", np.array([1, 1, 2, 2], "f")) if kind == "Double" else node(kind, *inputs)

    cells = node("Transpose", node("Reshape", wire(MAPS, conv, operator), [0, 5, -1]), perm=[0, 2, 1])
    reach = node("Mul", node("Exp", node("Slice", cells, [1], [5], [2])), np.array([-1, -1, 1, 1], np.float32))
    boxes = node("Mul", node("Add", reach, centres := cell_centres(side)), STRIDE / side)
    return node.finish(boxes, node("Gather", cells, np.array(0), axis=2), len(centres))
