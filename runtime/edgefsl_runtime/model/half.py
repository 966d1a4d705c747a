"""Turning a model's graph into FP16."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgefsl_runtime.model.graph import FEATURES, PIXELS, drop_unused_weights

# Inputs that ONNX defines as float32 whatever the data's type.
_FLOAT_INPUTS = {("Resize", 1), ("Resize", 2)}
# Sums of squares overflow FP16 at features of a few hundred, and Range has no FP16 form.
_FLOAT_OPERATORS = {"ReduceL2", "ReduceSumSquare", "LpNormalization", "Range"}
_LARGEST = float(np.finfo(np.float16).max)


def convert_to_half(model: onnx.ModelProto) -> None:
    """Make the backbone compute in FP16, in place. Scaling the pixels and normalising the features stay FP32."""
    graph = model.graph
    inferred = onnx.shape_inference.infer_shapes(model).graph
    floats = {value.name for value in inferred.value_info if value.type.tensor_type.elem_type == TensorProto.FLOAT}
    weights = {tensor.name: tensor for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT}
    in_backbone = {PIXELS}
    halves: set[str] = set()  # tensors with an FP16 form so far
    missing: set[str] = set()  # tensors with no FP32 form so far
    nodes = []

    def as_half(name: str) -> str:
        if name in weights and name not in halves:
            values = np.clip(numpy_helper.to_array(weights[name]), -_LARGEST, _LARGEST)
            graph.initializer.append(numpy_helper.from_array(np.asarray(values, np.float16), f"{name}/half"))
        elif name not in halves:
            nodes.append(helper.make_node("Cast", [name], [f"{name}/half"], to=TensorProto.FLOAT16))
        halves.add(name)
        return f"{name}/half"

    def as_float(name: str) -> str:
        if name in missing:
            nodes.append(helper.make_node("Cast", [f"{name}/half"], [name], to=TensorProto.FLOAT))
            missing.remove(name)
        return name

    for node in graph.node:
        inside = any(name in in_backbone for name in node.input) and FEATURES not in node.input
        if inside:
            in_backbone.update(node.output)
        # A node with no float input, such as a Cast from integers, fixes its own output type.
        to_half = inside and node.op_type not in _FLOAT_OPERATORS and node.op_type != "Cast"
        to_half = to_half and any(name in floats or name in weights for name in node.input)
        for position, name in enumerate(node.input):
            if name in floats or name in weights:
                stays_float = not to_half or (node.op_type, position) in _FLOAT_INPUTS
                node.input[position] = as_float(name) if stays_float else as_half(name)
        for position, name in enumerate(node.output):
            if to_half and name in floats:
                node.output[position] = f"{name}/half"
                halves.add(name)
                missing.add(name)
        nodes.append(node)

    converted = onnx.GraphProto(node=nodes)
    del graph.node[:], graph.value_info[:]
    graph.node.extend(converted.node)
    drop_unused_weights(graph)
