"""FP16 for an export: which tensors have to stay FP32, and what a GPU will then compute."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgefsl_export.probing import activations, copy_of, cosines, embed_with
from edgefsl_runtime.model.graph.editing import hoist_constants, infer_types, set_nodes
from edgefsl_runtime.model.graph.half import convert_to_float, convert_to_half

_SAFE_PEAK = 8192  # an eighth of FP16's range, which leaves room for pictures unlike the samples
_AIM = 0.9995
_EARLY_SHARES = (0, 0.05, 0.1, 0.2, 0.4)


def halve(graph: onnx.ModelProto, images: Sequence[np.ndarray]) -> onnx.ModelProto:
    """An FP16 copy of a model's graph, fitted to what uint8 (size, size, 3) `images` make it compute."""
    graph = copy_of(graph)
    hoist_constants(graph.graph)  # as the conversion will, so that both see the same nodes
    types = infer_types(graph)
    computed = [name for node in graph.graph.node for name in node.output]
    names = [name for name in computed if name in types and types[name].elem_type == TensorProto.FLOAT]
    peaks = [[np.abs(value).max(initial=0) for value in values] for values in activations(graph, names, images)]
    large = {name for name, peak in zip(names, np.max(peaks, axis=0), strict=True) if peak > _SAFE_PEAK}
    expected = embed_with(graph, images)
    # Rounding in the first layers is magnified by all the others, so these are the ones to spare if any must be.
    for share in _EARLY_SHARES:
        halved = copy_of(graph)
        convert_to_half(halved, keep_float=large.union(names[: int(share * len(names))]))
        if cosines(embed_rounded(halved, images), expected).min() >= _AIM:
            break
    return halved


def embed_rounded(halved: onnx.ModelProto, images: Sequence[np.ndarray]) -> np.ndarray:
    """The (N, D) embeddings that an FP16 graph gives on a GPU."""
    return embed_with(with_rounding(halved), images, optimise=False)


def with_rounding(halved: onnx.ModelProto) -> onnx.ModelProto:
    """An FP32 copy of an FP16 graph, in which each node's result is really rounded to FP16.

    onnxruntime's CPU provider carries on in FP32 between nodes, which hides both rounding and overflow.
    """
    halves = {name for name, described in infer_types(halved).items() if described.elem_type == TensorProto.FLOAT16}
    graph, nodes = copy_of(halved), []
    convert_to_float(graph)
    for node in graph.graph.node:
        nodes.append(node)
        for position, name in enumerate(node.output):
            if name in halves:
                node.output[position] = f"{name}/exact"
                nodes.append(helper.make_node("Cast", [f"{name}/exact"], [f"{name}/rounded"], to=TensorProto.FLOAT16))
                nodes.append(helper.make_node("Cast", [f"{name}/rounded"], [name], to=TensorProto.FLOAT))
    set_nodes(graph.graph, nodes)
    return graph
