"""Running a model's graph to see what it gives, and what goes on inside it."""

from collections.abc import Iterator, Sequence

import numpy as np
import onnx

from edgefsl_runtime.backends.ort.session import cpu_session
from edgefsl_runtime.common.vectors import dot
from edgefsl_runtime.model.layout import EMBEDDINGS, IMAGES


def copy_of(graph: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(graph)
    return copy


def embed_with(graph: onnx.ModelProto, images: Sequence[np.ndarray], *, optimise: bool = True) -> np.ndarray:
    """float32 (N, D) embeddings of uint8 (size, size, 3) BGR images."""
    session = cpu_session(graph, optimise=optimise)
    return np.concatenate([session.run([EMBEDDINGS], {IMAGES: image[None]})[0] for image in images])


def activations(graph: onnx.ModelProto, names: Sequence[str], images: Sequence[np.ndarray]) -> Iterator[list]:
    """For each image, the values of the named tensors."""
    opened = copy_of(graph)
    opened.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name != EMBEDDINGS)
    session = cpu_session(opened, optimise=False)
    return (session.run(names, {IMAGES: image[None]}) for image in images)


def cosines(embeddings: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """(N,) between the rows of two unit (N, D) arrays; -1 for a row that is not finite.

    They are taken from the distance, which keeps more digits near 1 and does not forgive a wrong length.
    """
    return np.nan_to_num(1 - dot(embeddings - expected, embeddings - expected) / 2, nan=-1, neginf=-1)
