"""Reading a model's ONNX graph, and rewrites that keep what it computes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import TensorProto, helper, numpy_helper


def all_tensors(message: Message) -> Iterator[TensorProto]:
    """Every tensor of an ONNX model, wherever it is nested."""
    for field, value in message.ListFields():
        if field.message_type is not None and field.name != "value_info":
            for child in [value] if isinstance(value, Message) else value:
                if isinstance(child, TensorProto):
                    yield child
                else:
                    yield from all_tensors(child)


def fold_batch_norm(graph: onnx.GraphProto) -> None:
    """Merge each BatchNormalization into the convolution before it. Its variances would not survive FP16.

    onnxruntime's offline optimiser does the same, but a preset must assemble without onnxruntime.
    """
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    convolutions = {node.output[0]: node for node in graph.node if node.op_type == "Conv"}
    readers = Counter(name for node in graph.node for name in node.input)
    for norm in [node for node in graph.node if node.op_type == "BatchNormalization"]:
        conv = convolutions.get(norm.input[0])
        if conv is None or readers[norm.input[0]] > 1 or not {*conv.input[1:], *norm.input[1:]} <= tensors.keys():
            continue
        gain, shift, mean, variance = (numpy_helper.to_array(tensors[name]) for name in norm.input[1:])
        weight, *bias = (numpy_helper.to_array(tensors[name]) for name in conv.input[1:])
        epsilon = attribute_of(norm, "epsilon", 1e-5)
        factor = gain / np.sqrt(variance + np.float32(epsilon))
        folded = {"weight": (weight.T * factor).T, "bias": shift + ((bias[0] if bias else 0) - mean) * factor}
        conv.input[1:] = [f"{norm.output[0]}/{part}" for part in folded]
        graph.initializer.extend(map(numpy_helper.from_array, folded.values(), conv.input[1:]))
        conv.output[0] = norm.output[0]
        graph.node.remove(norm)
    set_nodes(graph, graph.node)


def names_read(node: onnx.NodeProto) -> list[str]:
    """A node's inputs, and whatever the bodies of an If or Loop read."""
    bodies = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    inner = [name for body in bodies for step in body.node for name in names_read(step)]
    return [name for name in (*node.input, *inner, *(value.name for body in bodies for value in body.output)) if name]


def set_nodes(graph: onnx.GraphProto, nodes: Sequence[onnx.NodeProto]) -> None:
    """Make `nodes` the graph's, less the nodes and weights that no output depends on."""
    needed, kept = {value.name for value in graph.output}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(names_read(node))
            kept.append(node)
    copies = onnx.GraphProto(node=kept[::-1])
    del graph.node[:], graph.value_info[:]
    graph.node.extend(copies.node)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in needed:
            del graph.initializer[index]


def hoist_constants(graph: onnx.GraphProto) -> None:
    """Turn Constant nodes, and copies or transposes of weights, into initializers, where a rewrite looks for them."""
    weights, hoisted = {tensor.name: tensor for tensor in graph.initializer}, []
    for index, node in enumerate(graph.node):
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            tensor = node.attribute[0].t
        elif node.op_type in ("Identity", "Transpose") and node.input[0] in weights:
            tensor = weights[node.input[0]]
            if node.op_type == "Transpose":
                tensor = numpy_helper.from_array(
                    numpy_helper.to_array(tensor).transpose(attribute_of(node, "perm", None))
                )
        else:
            continue
        weights[node.output[0]] = graph.initializer.add()
        weights[node.output[0]].CopyFrom(tensor)
        weights[node.output[0]].name = node.output[0]
        hoisted.append(index)
    for index in reversed(hoisted):
        del graph.node[index]


def infer_types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto.Tensor]:
    """The element type and shape of each computed tensor, as far as ONNX can work them out."""
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    types = {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)}
    return {name: described for name, described in types.items() if described.elem_type}


def attribute_of(node: onnx.NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(entry) for entry in node.attribute if entry.name == name), default)


class GraphIndex:
    """Looks things up in a graph, as it was when this was made. Its constants are hoisted first."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        hoist_constants(graph)
        self.graph = graph
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self.makers = {name: node for node in graph.node for name in node.output}
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in names_read(node):
                self.readers[name].append(node)

    def value(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self.weights[name])

    def add_weight(self, name: str, value: np.ndarray) -> str:
        if name not in self.weights:
            self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
            self.weights[name] = self.graph.initializer[-1]
        return name

    def maker(self, name: str, *operators: str) -> onnx.NodeProto | None:
        """The node that computes `name`, if it is one of `operators`."""
        node = self.makers.get(name)
        return node if node is not None and node.op_type in operators else None

    def only_reader(self, name: str, *operators: str) -> onnx.NodeProto | None:
        """The node that reads `name`, if no other does and it is one of `operators`."""
        nodes = self.readers[name]
        return nodes[0] if len(nodes) == 1 and nodes[0].op_type in operators else None
