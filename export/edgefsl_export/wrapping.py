"""Putting the runtime's input and output around a backbone's graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgefsl_runtime.model.layout import BATCH, EMBEDDINGS, FEATURES, IMAGES, IR_VERSION, PIXELS

RGB = "edgefsl/rgb"
"""The pixels as float32 (N, 3, size, size), from 0 to 255."""


def rename(graph: onnx.GraphProto, new_name: Callable[[str], str]) -> None:
    """Rename every tensor, in the bodies of an If or Loop too, which `onnx.compose` leaves broken."""
    named: list[Any] = [*graph.input, *graph.output, *graph.initializer, *graph.value_info]
    for value in named:
        value.name = new_name(value.name)
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and new_name(name) for name in names]
        for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            rename(body, new_name)


def wrap(
    backbone: onnx.ModelProto, *, size: int, dimension: int, mean: Sequence[float], std: Sequence[float]
) -> onnx.ModelProto:
    """A graph from uint8 BGR frames to unit embeddings, around one from normalised RGB to features."""
    inner, node = backbone.graph, helper.make_node
    renamed = {IMAGES: "backbone/images", EMBEDDINGS: "backbone/embeddings", inner.input[0].name: PIXELS}
    rename(inner, lambda name: renamed.get(name, name))
    deviation = np.array(std, np.float32).reshape(3, 1, 1)
    nodes = [
        node("Cast", [IMAGES], ["edgefsl/float"], to=TensorProto.FLOAT),  # TensorRT allows nothing else on uint8
        node("Transpose", ["edgefsl/float"], ["edgefsl/bgr"], perm=[0, 3, 1, 2]),
        constant_node("edgefsl/order", np.array([2, 1, 0], np.int64)),
        node("Gather", ["edgefsl/bgr", "edgefsl/order"], [RGB], axis=1),
        constant_node("edgefsl/mean", 255 * np.array(mean, np.float32).reshape(3, 1, 1)),
        node("Sub", [RGB, "edgefsl/mean"], ["edgefsl/offset"]),
        constant_node("edgefsl/gain", 1 / (255 * deviation)),
        node("Mul", ["edgefsl/offset", "edgefsl/gain"], [PIXELS]),
        *inner.node,
        constant_node("edgefsl/rows", np.array([-1, dimension], np.int64)),
        node("Reshape", [inner.output[0].name, "edgefsl/rows"], [FEATURES]),  # a squeeze() may have lost a batch of one
        *_normalising_nodes(FEATURES, EMBEDDINGS),
    ]
    graph = helper.make_graph(
        nodes,
        "edgefsl",
        [helper.make_tensor_value_info(IMAGES, TensorProto.UINT8, [BATCH, size, size, 3])],
        [helper.make_tensor_value_info(EMBEDDINGS, TensorProto.FLOAT, [BATCH, dimension])],
        inner.initializer,
    )
    for part in (*graph.node, *graph.initializer):  # PyTorch records source paths and stack traces here
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return helper.make_model(
        graph,
        opset_imports=backbone.opset_import,
        functions=backbone.functions,
        ir_version=IR_VERSION,
        producer_name="edgefsl",
    )


def _normalising_nodes(source: str, target: str) -> list[onnx.NodeProto]:
    """Nodes that scale the rows of float32 (N, D) `source` to unit length. A zero row stays zero."""
    axes, least, length, divisor = (f"edgefsl/{target}/{part}" for part in ("axes", "least", "length", "divisor"))
    return [
        constant_node(axes, np.array([1], np.int64)),
        constant_node(least, np.array(1e-12, np.float32)),
        helper.make_node("ReduceL2", [source, axes], [length]),
        helper.make_node("Add", [length, least], [divisor]),
        helper.make_node("Div", [source, divisor], [target]),
    ]


def constant_node(name: str, value: np.ndarray) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))
