"""Rewrites that change nothing in what a float graph computes, but let onnxruntime run it faster on a CPU.

On x86, onnxruntime keeps a CNN's channels in blocks as wide as a vector register, and converts to the plain layout and
back around every node that it cannot run that way. These rewrites leave no such node in a MobileNet.
"""

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from edgefsl_runtime.model.graph.editing import GraphIndex, attribute_of, infer_types, set_nodes
from edgefsl_runtime.model.layout import IMAGES

_PER_CHANNEL = {"Relu", "HardSwish", "HardSigmoid", "Add", "Mul", "GlobalAveragePool"}


def tune_for_cpu(model: onnx.ModelProto, *, block: int) -> None:
    """Rewrite `model` in place, for a processor whose vectors hold `block` floats; 1 where there are no blocks."""
    graph_index = GraphIndex(model.graph)
    _shuffle_bytes(graph_index)
    if block == 1:
        return
    shapes = {name: [axis.dim_value for axis in kind.shape.dim] for name, kind in infer_types(model).items()}
    for node in model.graph.node:
        if _is_global_pool(node, graph_index, shapes):
            node.CopyFrom(helper.make_node("GlobalAveragePool", node.input[:1], node.output))
    _fill_blocks(GraphIndex(model.graph), shapes, block)
    set_nodes(model.graph, [step for node in model.graph.node for step in _spread_gate(node, graph_index, shapes)])


def _shuffle_bytes(graph_index: GraphIndex) -> None:
    """Put the pixels in order while they are still bytes, which is a quarter of the traffic."""
    cast = graph_index.only_reader(IMAGES, "Cast")
    transpose = cast and graph_index.only_reader(cast.output[0], "Transpose")
    gather = transpose and graph_index.only_reader(transpose.output[0], "Gather")
    if cast and transpose and gather:
        steps = onnx.GraphProto(node=[transpose, gather, cast]).node
        for place, step in zip((cast, transpose, gather), steps, strict=True):
            step.input[0], step.output[0] = place.input[0], place.output[0]
            place.CopyFrom(step)


def _is_global_pool(node: NodeProto, graph_index: GraphIndex, shapes: dict[str, list[int]]) -> bool:
    if (
        node.op_type != "ReduceMean"
        or len(shapes.get(node.input[0], ())) != 4
        or node.input[-1] not in graph_index.weights
    ):
        return False
    return attribute_of(node, "keepdims", 1) == 1 and set(graph_index.value(node.input[-1]) % 4) == {2, 3}


def _spread_gate(node: NodeProto, graph_index: GraphIndex, shapes: dict[str, list[int]]) -> list[NodeProto]:
    """A product runs in blocks only if its factors have one shape, so a squeeze-and-excite gate is enlarged first."""
    if node.op_type != "Mul":
        return [node]
    maps, gate = (shapes.get(name, []) for name in node.input)
    if not (len(maps) == 4 and all(maps[1:]) and gate[1:] == [maps[1], 1, 1] != maps[1:]):
        return [node]
    spread = f"{node.output[0]}/gate"
    scales = graph_index.add_weight(f"{spread}/scales", np.array([1, 1, *maps[2:]], np.float32))
    nearest = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return [
        helper.make_node("Resize", [node.input[1], "", scales], [spread], **nearest),
        helper.make_node("Mul", [node.input[0], spread], node.output),
    ]


def _fill_blocks(graph_index: GraphIndex, shapes: dict[str, list[int]], block: int) -> None:
    """Round channel counts up to whole blocks with zero weights, wherever only convolutions would notice."""
    visited: set[str] = set()
    for start in [node.output[0] for node in graph_index.graph.node if node.op_type == "Conv"]:
        channels = shapes.get(start, [0, 0])[1]
        if start in visited or channels % block == 0:
            continue
        maps, closed = _maps_sharing_channels(start, graph_index, shapes)
        visited |= maps
        for node in graph_index.graph.node if closed else ():
            if node.op_type == "Conv" and node.output[0] in maps:
                for name in node.input[1:]:
                    _pad(graph_index, name, 0, -channels % block)
                for attribute in node.attribute:
                    if attribute.name == "group" and attribute.i > 1:
                        attribute.i += -channels % block
            if node.op_type == "Conv" and node.input[0] in maps and attribute_of(node, "group", 1) == 1:
                _pad(graph_index, node.input[1], 1, -channels % block)


def _maps_sharing_channels(start: str, graph_index: GraphIndex, shapes: dict[str, list[int]]) -> tuple[set[str], bool]:
    """The tensors that have to keep `start`'s number of channels, and whether that number may change."""
    channels, rank = shapes[start][1], len(shapes[start])
    maps, pending, closed = {start}, [start], True
    while pending:
        name = pending.pop()
        shape = shapes.get(name, [])
        closed = closed and name in graph_index.makers and len(shape) == rank and shape[1] == channels
        for node in (*graph_index.readers[name], *([graph_index.makers[name]] if name in graph_index.makers else [])):
            tied = [*node.input, *node.output] if node.op_type in _PER_CHANNEL else []
            if node.op_type == "Conv":
                weights, groups = node.input[1:], attribute_of(node, "group", 1)
                tied = [node.input[0], node.output[0]] if groups > 1 else []
                own_weights = all(
                    each in graph_index.weights and len(graph_index.readers[each]) == 1 for each in weights
                )
                closed = closed and own_weights and groups in (1, channels)
            elif not tied:
                closed = False
            pending += set(tied) - maps
            maps.update(tied)
    return maps, closed


def _pad(graph_index: GraphIndex, name: str, axis: int, extra: int) -> None:
    values = graph_index.value(name)
    widths = [(0, extra * (index == axis)) for index in range(values.ndim)]
    graph_index.weights[name].CopyFrom(numpy_helper.from_array(np.pad(values, widths), name))
