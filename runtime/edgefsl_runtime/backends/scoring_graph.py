"""Cosine scoring as ONNX nodes. The head is an input of the graph, so that enrolling rebuilds nothing."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgefsl_runtime.enrollment.head import Head
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.graph import BATCH, EMBEDDINGS, constant_node, normalising_nodes

TOP_NEGATIVES = 4
RANKING_OUTPUTS = ("top_classes", "top_scores", "top_negatives", "top_negative_scores", "log_total")
"""In the order of `Ranking`'s fields."""

_MASKED = -1000.0  # far below any cosine


def add_scoring(graph: onnx.ModelProto, model: Model, top: int) -> None:
    """Extend a model's graph, in place, to rank its embeddings and give the `top` best classes."""
    node, dimension = helper.make_node, model.manifest.dimension
    shapes: dict[str, list[int | str]] = {
        "head_centre": [dimension],
        "head_projection": [dimension, "width"],
        "head_rows": ["classes", "width"],
        "head_mask": ["classes"],
        "head_negatives": ["negatives", "width"],
    }
    graph.graph.input.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, shapes[name]) for name in shapes)
    graph.graph.node.extend([
        node("Sub", [EMBEDDINGS, "head_centre"], ["edgefsl/centred"]),
        node("MatMul", ["edgefsl/centred", "head_projection"], ["edgefsl/projected"]),
        *normalising_nodes("edgefsl/projected", "edgefsl/query"),
        node("Gemm", ["edgefsl/query", "head_rows", "head_mask"], ["edgefsl/scores"], transB=1),
        constant_node("edgefsl/top", np.array([top], np.int64)),
        node("TopK", ["edgefsl/scores", "edgefsl/top"], ["top_scores", "top_classes"]),
        node("Gemm", ["edgefsl/query", "head_negatives"], ["edgefsl/negative_scores"], transB=1),
        constant_node("edgefsl/top_negatives", np.array([TOP_NEGATIVES], np.int64)),
        node("TopK", ["edgefsl/negative_scores", "edgefsl/top_negatives"], ["top_negative_scores", "top_negatives"]),
        # The largest term is taken out by hand: not every runtime's ReduceLogSumExp guards against overflow.
        constant_node("edgefsl/scale", np.array(model.manifest.scale or 1.0, np.float32)),
        constant_node("edgefsl/class_axis", np.array([1], np.int64)),
        node("Mul", ["edgefsl/scores", "edgefsl/scale"], ["edgefsl/logits"]),
        node("ReduceMax", ["edgefsl/logits", "edgefsl/class_axis"], ["edgefsl/peak"]),
        node("Sub", ["edgefsl/logits", "edgefsl/peak"], ["edgefsl/shifted"]),
        node("ReduceLogSumExp", ["edgefsl/shifted", "edgefsl/class_axis"], ["edgefsl/log_rest"]),
        node("Add", ["edgefsl/peak", "edgefsl/log_rest"], ["log_total"]),
    ])  # fmt: skip
    graph.graph.output.extend(
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), [BATCH, width])
        for name, (width, dtype) in output_layout(dimension, top).items()
        if name != EMBEDDINGS
    )


def output_layout(dimension: int, top: int) -> dict[str, tuple[int, np.dtype]]:
    """The columns and type of each output. Each has one row for each image."""
    whole, real = np.dtype(np.int64), np.dtype(np.float32)
    ranking: list = [(top, whole), (top, real), (TOP_NEGATIVES, whole), (TOP_NEGATIVES, real), (1, real)]
    return {EMBEDDINGS: (dimension, real), **dict(zip(RANKING_OUTPUTS, ranking, strict=True))}


def head_inputs(head: Head, top: int, *, doubling: bool) -> dict[str, np.ndarray]:
    """A head as graph inputs. With `doubling`, rows are padded to a power of two, so that shapes seldom change."""

    def pad(rows: np.ndarray, least: int) -> np.ndarray:
        capacity = next_power_of_two(max(len(rows), least, 64)) if doubling else max(len(rows), least)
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
