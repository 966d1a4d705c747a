"""Adapting an INT8 graph, which is stored in the form that CPUs run fastest, to GPUs."""

import numpy as np
import onnx
from onnx import TensorProto

from edgefsl_runtime.model.graph.editing import GraphIndex, set_nodes


def float_biases(model: onnx.ModelProto) -> None:
    """Replace int32 biases by their values, in place. Neither GPU runtime dequantises int32."""
    graph_index, nodes = GraphIndex(model.graph), []
    for node in model.graph.node:
        stored = graph_index.weights.get(node.input[0]) if node.op_type == "DequantizeLinear" else None
        if stored is not None and stored.data_type == TensorProto.INT32:
            bias = graph_index.value(node.input[0]) * graph_index.value(node.input[1])
            graph_index.add_weight(node.output[0], bias.astype(np.float32))
        else:
            nodes.append(node)
    set_nodes(model.graph, nodes)


def centre_activations(model: onnx.ModelProto) -> None:
    """Turn uint8 activations into int8 ones about zero that cover the same range, in place, as TensorRT requires."""
    graph_index = GraphIndex(model.graph)
    for node in model.graph.node:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear") and len(node.input) == 3:
            _, step, zero = node.input
            if zero in graph_index.weights and graph_index.weights[zero].data_type == TensorProto.UINT8:
                offset = graph_index.value(zero).astype(np.float32)
                reach = np.maximum(offset, 255 - offset) * graph_index.value(step)
                node.input[1] = graph_index.add_weight(f"{step}/centred", (reach / 127).astype(np.float32))
                node.input[2] = graph_index.add_weight(f"{zero}/centred", np.zeros(offset.shape, np.int8))
    set_nodes(model.graph, model.graph.node)
