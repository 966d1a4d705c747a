"""Cosine scoring as ONNX nodes. The head is an input of the graph, so that enrolling rebuilds nothing."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgefsl_runtime.backends.scoring_layout import RANKING, TOP_NEGATIVES, head_shapes, output_widths
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.graph.editing import constant_node, normalising_nodes
from edgefsl_runtime.model.graph.half import convert_to_float, convert_to_half
from edgefsl_runtime.model.layout import BATCH, EMBEDDINGS


def scoring_graph(model: Model, *, top: int, half: bool) -> onnx.ModelProto:
    """A model's graph, extended to give the `top` best classes. A float backbone computes in FP16 only if `half`."""
    graph = model.read_graph()
    if half and model.manifest.precision == "fp32":
        convert_to_half(graph)
    elif not half and model.manifest.precision == "fp16":
        convert_to_float(graph)
    inputs = head_shapes(model.manifest.dimension, "width", "classes", "negatives")
    graph.graph.input.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, inputs[name]) for name in inputs)
    graph.graph.node.extend(_scoring_nodes(top, model.manifest.scale))
    columns = output_widths(model, top)[RANKING]
    graph.graph.output.append(helper.make_tensor_value_info(RANKING, TensorProto.FLOAT, [BATCH, columns]))
    return graph


def _scoring_nodes(top: int, scale: float | None) -> list[onnx.NodeProto]:
    def node(operator: str, inputs: list[str], *outputs: str, **attributes: Any) -> onnx.NodeProto:
        return helper.make_node(operator, inputs, outputs, **attributes)

    nodes = [
        node("Sub", [EMBEDDINGS, "head_centre"], "edgefsl/centred"),
        node("MatMul", ["edgefsl/centred", "head_projection"], "edgefsl/projected"),
        *normalising_nodes("edgefsl/projected", "edgefsl/query"),
        node("Gemm", ["edgefsl/query", "head_rows", "head_mask"], "edgefsl/scores", transB=1),
        node("Gemm", ["edgefsl/query", "head_negatives"], "edgefsl/negative_scores", transB=1),
    ]
    columns = []
    for scores, count in (("edgefsl/scores", top), ("edgefsl/negative_scores", TOP_NEGATIVES)):
        nodes += [
            constant_node(f"{scores}/count", np.array([count], np.int64)),
            node("TopK", [scores, f"{scores}/count"], f"{scores}/best", f"{scores}/indices"),
            node("Cast", [f"{scores}/indices"], f"{scores}/rows", to=TensorProto.FLOAT),  # exact up to 16 million
        ]
        columns += [f"{scores}/rows", f"{scores}/best"]
    if scale:
        # The largest term is taken out by hand: not every runtime's ReduceLogSumExp guards against overflow.
        nodes += [
            constant_node("edgefsl/scale", np.array(scale, np.float32)),
            constant_node("edgefsl/class_axis", np.array([1], np.int64)),
            node("Mul", ["edgefsl/scores", "edgefsl/scale"], "edgefsl/logits"),
            node("ReduceMax", ["edgefsl/logits", "edgefsl/class_axis"], "edgefsl/peak"),
            node("Sub", ["edgefsl/logits", "edgefsl/peak"], "edgefsl/shifted"),
            node("ReduceLogSumExp", ["edgefsl/shifted", "edgefsl/class_axis"], "edgefsl/log_rest"),
            node("Add", ["edgefsl/peak", "edgefsl/log_rest"], "edgefsl/log_total"),
        ]
        columns.append("edgefsl/log_total")
    return [*nodes, node("Concat", columns, RANKING, axis=1)]
