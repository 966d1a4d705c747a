"""The names in a model's ONNX graph, and rewrites that keep what it computes."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import TensorProto, helper, numpy_helper

IMAGES = "images"
"""The input: uint8 (N, size, size, 3) BGR."""
BATCH = "batch"
PIXELS = "edgefsl/pixels"
"""What the backbone takes: float32 (N, 3, size, size) RGB, normalised."""
FEATURES = "edgefsl/features"
"""What the backbone gives: float32 (N, D), of any length."""
EMBEDDINGS = "embeddings"
"""The output: float32 (N, D), unit rows."""
OPSET = 18  # TensorRT 10.3 and the onnxruntime of JetPack 6 both read it
IR_VERSION = 9


def all_tensors(message: Message) -> Iterator[TensorProto]:
    """Every tensor of an ONNX model, wherever it is nested."""
    for field, value in message.ListFields():
        if field.message_type is not None and field.name != "value_info":
            for child in [value] if isinstance(value, Message) else value:
                if isinstance(child, TensorProto):
                    yield child
                else:
                    yield from all_tensors(child)


def normalising_nodes(source: str, target: str) -> list[onnx.NodeProto]:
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


def fold_batch_norm(graph: onnx.GraphProto) -> None:
    """Merge each BatchNormalization into the convolution before it. Its variances would not survive FP16."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    convolutions = {node.output[0]: node for node in graph.node if node.op_type == "Conv"}
    readers = Counter(name for node in graph.node for name in node.input)
    for norm in [node for node in graph.node if node.op_type == "BatchNormalization"]:
        conv = convolutions.get(norm.input[0])
        if conv is None or readers[norm.input[0]] > 1 or not {*conv.input[1:], *norm.input[1:]} <= tensors.keys():
            continue
        gain, shift, mean, variance = (numpy_helper.to_array(tensors[name]) for name in norm.input[1:])
        weight, *bias = (numpy_helper.to_array(tensors[name]) for name in conv.input[1:])
        epsilon = next((attribute.f for attribute in norm.attribute if attribute.name == "epsilon"), 1e-5)
        factor = gain / np.sqrt(variance + np.float32(epsilon))
        folded = {"weight": (weight.T * factor).T, "bias": shift + ((bias[0] if bias else 0) - mean) * factor}
        conv.input[1:] = [f"{norm.output[0]}/{part}" for part in folded]
        graph.initializer.extend(map(numpy_helper.from_array, folded.values(), conv.input[1:]))
        conv.output[0] = norm.output[0]
        graph.node.remove(norm)
    drop_unused_weights(graph)


def drop_unused_weights(graph: onnx.GraphProto) -> None:
    used = {name for node in graph.node for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]
