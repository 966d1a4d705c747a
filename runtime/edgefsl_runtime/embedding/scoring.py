"""`Head.rank` as ONNX nodes. The head is an input of the graph, so that enrolling rebuilds nothing."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edgefsl_runtime.backends.contract import Network, Residents, Shape, TensorSpec
from edgefsl_runtime.backends.fixed_shapes import next_power_of_two
from edgefsl_runtime.classifier.head import PADDING_SCORE, TOP_NEGATIVES, Head, Ranking
from edgefsl_runtime.model.layout import BATCH, EMBEDDINGS

if TYPE_CHECKING:
    import onnx

RANKING = "ranking"
"""The added output: `Ranking`'s fields side by side in float32, so that one copy brings them off a GPU."""
_LEAST_CAPACITY, _MOST_CAPACITY = 64, 2**17

# In ONNX's text syntax. Row numbers are exact in float32 up to 16 million.
_GRAPH = """
scoring (
    float[{dimension}] head_centre, float[{dimension}, width] head_projection,
    float[classes, width] head_rows, float[classes] head_mask, float[negatives, width] head_negatives
) => (float[{batch}, {columns}] {ranking}) {{
    head_axis = Constant <value = int64[1] {{1}}> ()
    head_least_length = Constant <value = float {{1e-12}}> ()
    head_top = Constant <value = int64[1] {{{top}}}> ()
    head_top_negatives = Constant <value = int64[1] {{{top_negatives}}}> ()
    head_centred = Sub ({embeddings}, head_centre)
    head_projected = MatMul (head_centred, head_projection)
    head_length = ReduceL2 (head_projected, head_axis)
    head_divisor = Add (head_length, head_least_length)
    head_query = Div (head_projected, head_divisor)
    head_scores = Gemm <transB = 1> (head_query, head_rows, head_mask)
    head_negative_scores = Gemm <transB = 1> (head_query, head_negatives)
    head_best, head_best_indices = TopK (head_scores, head_top)
    head_nearest, head_nearest_indices = TopK (head_negative_scores, head_top_negatives)
    head_best_rows = Cast <to = 1> (head_best_indices)
    head_nearest_rows = Cast <to = 1> (head_nearest_indices)
    {log_total_nodes}
    {ranking} = Concat <axis = 1> (head_best_rows, head_best, head_nearest_rows, head_nearest{log_total})
}}"""
# The largest term is taken out by hand: not every runtime's ReduceLogSumExp guards against overflow.
_LOG_TOTAL = """
    head_scale = Constant <value = float {{{scale:.9e}}}> ()
    head_logits = Mul (head_scores, head_scale)
    head_peak = ReduceMax (head_logits, head_axis)
    head_shifted = Sub (head_logits, head_peak)
    head_log_rest = ReduceLogSumExp (head_shifted, head_axis)
    head_log_total = Add (head_peak, head_log_rest)"""


def with_scoring(network: Network, *, top: int, scale: float | None) -> Network:
    """An embedding network, extended to give the `top` best classes, and `log_total` if there is a learnt τ."""
    (dimension,), columns = network.outputs[0].shape, 2 * (top + TOP_NEGATIVES) + bool(scale)
    text = _GRAPH.format(
        batch=BATCH,
        embeddings=EMBEDDINGS,
        ranking=RANKING,
        dimension=dimension,
        columns=columns,
        top=top,
        top_negatives=TOP_NEGATIVES,
        log_total_nodes=_LOG_TOTAL.format(scale=scale) if scale else "",
        log_total=", head_log_total" if scale else "",
    )

    def load(file: Path) -> "onnx.ModelProto":
        import onnx.parser

        graph, scoring = network.load(file), onnx.parser.parse_graph(text)
        graph.graph.MergeFrom(scoring)
        return graph

    rows = _capacity(top)
    least = _head_shapes(dimension, 1, rows, _LEAST_CAPACITY)
    usual = _head_shapes(dimension, dimension, rows, _LEAST_CAPACITY)
    most = _head_shapes(dimension, dimension, _MOST_CAPACITY, _MOST_CAPACITY)
    return replace(
        network,
        outputs=(*network.outputs, TensorSpec(RANKING, (columns,))),
        load=load,
        recipe=network.recipe + text,
        residents={name: (least[name], usual[name], most[name]) for name in least},
        without_residents=network,
    )


def head_inputs(head: Head, *, top: int, doubling: bool) -> Residents:
    """A head as graph inputs. With `doubling`, rows are padded to a power of two, so that shapes seldom change."""

    def pad(rows: np.ndarray, least: int) -> np.ndarray:
        capacity = _capacity(max(len(rows), least)) if doubling else max(len(rows), least)
        return rows if capacity == len(rows) else np.pad(rows, ((0, capacity - len(rows)), (0, 0)))

    rows = pad(head.rows, top)
    inputs = {
        "head_centre": head.space.centre,
        "head_projection": head.space.projection,
        "head_rows": rows,
        "head_mask": np.where(np.arange(len(rows)) < len(head.rows), 0.0, PADDING_SCORE),
        "head_negatives": pad(head.negatives, TOP_NEGATIVES),
    }
    return {name: np.ascontiguousarray(array, np.float32) for name, array in inputs.items()}


def unpack_ranking(packed: np.ndarray, top: int) -> Ranking:
    middle, end = 2 * top + TOP_NEGATIVES, 2 * (top + TOP_NEGATIVES)
    return Ranking(
        classes=packed[:, :top].astype(np.int64),
        scores=packed[:, top : 2 * top],
        negatives=packed[:, 2 * top : middle].astype(np.int64),
        negative_scores=packed[:, middle:end],
        log_total=packed[:, end:] if packed.shape[1] > end else np.zeros((len(packed), 1), np.float32),
    )


def _capacity(rows: int) -> int:
    return next_power_of_two(max(rows, _LEAST_CAPACITY))


def _head_shapes(dimension: int, width: int, classes: int, negatives: int) -> dict[str, Shape]:
    return {
        "head_centre": (dimension,),
        "head_projection": (dimension, width),
        "head_rows": (classes, width),
        "head_mask": (classes,),
        "head_negatives": (negatives, width),
    }
