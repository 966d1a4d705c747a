"""The scoring graph's inputs and outputs, as arrays."""

import numpy as np

from edgefsl_runtime.classifier.head import PADDING_SCORE, Head, Ranking
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.layout import EMBEDDINGS

TOP_NEGATIVES = 4
LEAST_CAPACITY = 64
RANKING = "ranking"
"""The second output: `Ranking`'s fields side by side in float32, so that one copy brings them off a GPU."""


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
        "head_mask": np.where(np.arange(len(rows)) < len(head.rows), 0.0, PADDING_SCORE),
        "head_negatives": pad(head.negatives, TOP_NEGATIVES),
    }
    return {name: np.ascontiguousarray(array, np.float32) for name, array in inputs.items()}


def next_power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()
