"""Cosine scoring as ONNX nodes. The head is an input of the graph, so that enrolling rebuilds nothing."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgefsl_runtime.enrollment.head import Head, Ranking
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.graph import BATCH, EMBEDDINGS, constant_node, normalising_nodes
from edgefsl_runtime.model.half import convert_to_float, convert_to_half

TOP_NEGATIVES = 4
LEAST_CAPACITY = 64
RANKING = "ranking"
"""The second output: `Ranking`'s fields side by side in float32, so that one copy brings them off a GPU."""

_MASKED = -1000.0  # far below any cosine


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


def output_widths(model: Model, top: int) -> dict[str, int]:
    """The columns of each output. Each is float32, with one row for each image."""
    return {EMBEDDINGS: model.manifest.dimension, RANKING: 2 * (top + TOP_NEGATIVES) + bool(model.manifest.scale)}


def unpack_ranking(packed: np.ndarray, top: int) -> Ranking:
    """For a model with no learnt τ, which gives no probabilities, `log_total` is zero."""
    middle, end = 2 * top + TOP_NEGATIVES, 2 * (top + TOP_NEGATIVES)
    return Ranking(
        classes=packed[:, :top].astype(np.int64),
        scores=packed[:, top : 2 * top],
        negatives=packed[:, 2 * top : middle].astype(np.int64),
        negative_scores=packed[:, middle:end],
        log_total=packed[:, end:] if packed.shape[1] > end else np.zeros((len(packed), 1), np.float32),
    )


def head_shapes(dimension: int, width: int | str, classes: int | str, negatives: int | str) -> dict[str, tuple]:
    """The shape of each input that `head_inputs` fills."""
    return {
        "head_centre": (dimension,),
        "head_projection": (dimension, width),
        "head_rows": (classes, width),
        "head_mask": (classes,),
        "head_negatives": (negatives, width),
    }


def head_inputs(head: Head, top: int, *, doubling: bool) -> dict[str, np.ndarray]:
    """A head as graph inputs. With `doubling`, rows are padded to a power of two, so that shapes seldom change."""

    def pad(rows: np.ndarray, least: int) -> np.ndarray:
        capacity = next_power_of_two(max(len(rows), least, LEAST_CAPACITY)) if doubling else max(len(rows), least)
        return rows if capacity == len(rows) else np.pad(rows, ((0, capacity - len(rows)), (0, 0)))

    rows = pad(head.rows, top)
    inputs = {
        "head_centre": head.space.centre,
        "head_projection": head.space.projection,
        "head_rows": rows,
        "head_mask": np.where(np.arange(len(rows)) < len(head.rows), 0.0, _MASKED),
        "head_negatives": pad(head.negatives, TOP_NEGATIVES),
    }
    return {name: np.ascontiguousarray(array, np.float32) for name, array in inputs.items()}


def next_power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()
