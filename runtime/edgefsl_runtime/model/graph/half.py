"""Turning a graph into FP16, and back. onnxruntime has a converter, but TensorRT must work without onnxruntime."""

from collections.abc import Collection

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgefsl_runtime.model.graph.editing import GraphIndex, all_tensors, infer_types, names_read, set_nodes
from edgefsl_runtime.model.layout import FEATURES, PIXELS

# FP16 ends at 65,504, so the square of a feature of 256 overflows. What these give stays FP32 ...
_WIDENING = {"Pow", "Exp", "ReduceL2", "ReduceSumSquare", "ReduceProd"}
# ... and so does its sum, mean or multiple, until a root or a division has brought it back into range.
_ACCUMULATING = {"Add", "AveragePool", "Clip", "Expand", "GlobalAveragePool", "Max", "ReduceMean", "ReduceSum"}
_ALWAYS_FLOAT = {"BatchNormalization", "Cast", "LpNormalization"}
_HALF = np.finfo(np.float16)


def convert_to_half(model: onnx.ModelProto, *, keep_float: Collection[str] = ()) -> None:
    """Make the backbone compute in FP16, in place. Scaling the pixels and normalising the features stay FP32.

    So do squares, constants beyond FP16's range, the tensors named in `keep_float`, and the nodes that touch these.
    A graph that does not name its `PIXELS` and `FEATURES` is all backbone. Inputs and outputs keep their types.
    """
    graph_index = GraphIndex(model.graph)
    types = {name: described.elem_type for name, described in infer_types(model).items()}
    types |= {name: tensor.data_type for name, tensor in graph_index.weights.items()}
    floats = {name for name, element in types.items() if element == TensorProto.FLOAT}
    unfit = {*keep_float, *(name for name in floats & graph_index.weights.keys() if not _fits(graph_index.value(name)))}
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    in_backbone = {PIXELS if PIXELS in graph_index.makers else model.graph.input[0].name}
    squares: set[str] = set()
    halves: set[str] = set()  # tensors with an FP16 form so far
    missing: set[str] = set()  # tensors with no FP32 form so far
    nodes = []

    def as_half(name: str) -> str:
        if name in graph_index.weights:
            graph_index.add_weight(f"{name}/half", graph_index.value(name).astype(np.float16))
        elif name not in halves:
            nodes.append(helper.make_node("Cast", [name], [f"{name}/half"], to=TensorProto.FLOAT16))
        halves.add(name)
        return f"{name}/half"

    for node in model.graph.node:
        read, written = names_read(node), [name for name in node.output if name]
        inside = not in_backbone.isdisjoint(read) and FEATURES not in read
        in_backbone.update(written if inside else ())
        is_multiple = node.op_type == "Mul" and not graph_index.weights.keys().isdisjoint(read)
        if _squares(node) or ((is_multiple or node.op_type in _ACCUMULATING) and not squares.isdisjoint(read)):
            squares.update(written)
        safe = all(name in types and name not in unfit and name not in squares for name in read + written)
        half_inputs, half_outputs = _half_positions(node, opset, floats) if inside and safe else ([], [])
        for position in half_inputs:
            node.input[position] = as_half(node.input[position])
        for name in sorted(missing.intersection(names_read(node))):
            nodes.append(helper.make_node("Cast", [f"{name}/half"], [name], to=TensorProto.FLOAT))
            missing.remove(name)
        for position in half_outputs:
            halves.add(node.output[position])
            missing.add(node.output[position])
            node.output[position] += "/half"
        nodes.append(node)
    for name in sorted(missing.intersection(value.name for value in model.graph.output)):
        nodes.append(helper.make_node("Cast", [f"{name}/half"], [name], to=TensorProto.FLOAT))
    set_nodes(model.graph, nodes)


def convert_to_float(model: onnx.ModelProto) -> None:
    """Make an FP16 graph compute in FP32, in place. A CPU is several times faster at that."""
    for tensor in all_tensors(model):
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for attribute in (attribute for node in model.graph.node if node.op_type == "Cast" for attribute in node.attribute):
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
    for value in (*model.graph.input, *model.graph.output):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    del model.graph.value_info[:]


def _fits(values: np.ndarray) -> bool:
    peak = float(np.abs(values).max(initial=0))
    return peak == 0 or float(_HALF.tiny) <= peak <= float(_HALF.max)


def _squares(node: onnx.NodeProto) -> bool:
    return node.op_type in _WIDENING or (node.op_type == "Mul" and node.input[0] == node.input[1])


def _half_positions(node: onnx.NodeProto, opset: int, floats: set[str]) -> tuple[list[int], list[int]]:
    """Which inputs ONNX allows in FP16, and which outputs then follow them."""
    if node.domain or node.op_type in _ALWAYS_FLOAT or any(attribute.HasField("g") for attribute in node.attribute):
        return [], []
    schema = onnx.defs.get_schema(node.op_type, opset)
    allowed = {rule.type_param_str for rule in schema.type_constraints if "tensor(float16)" in rule.allowed_type_strs}
    inputs, outputs = (  # a variadic parameter is the last, and stands for all the rest
        {index: formal[min(index, len(formal) - 1)].type_str for index, name in enumerate(names) if name in floats}
        for names, formal in ((node.input, schema.inputs), (node.output, schema.outputs))
    )
    allowed &= set(inputs.values())
    return [index for index in inputs if inputs[index] in allowed], [i for i in outputs if outputs[i] in allowed]
