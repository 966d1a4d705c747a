"""INT8 as QuantizeLinear and DequantizeLinear nodes: weights per channel, and sensitive layers left in float.

onnxruntime's own quantiser cannot compare the layers' sensitivities without calibrating again each time.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper

from edgefsl_export.probing import activations, copy_of, cosines, embed_with
from edgefsl_runtime.backends.ort.session import cpu_session
from edgefsl_runtime.errors import ModelError
from edgefsl_runtime.model.graph.editing import GraphIndex, attribute_of, set_nodes
from edgefsl_runtime.model.layout import EMBEDDINGS, IMAGES

_BUDGET = 0.01
"""How far the mean cosine to FP32 may fall below 1."""
_WEIGHT_LEVELS = 64  # with more, x86 processors without VNNI overflow a 16-bit sum, silently
_RANGE_QUANTILE = 0.8  # of each photo's extremes: clipping a few values costs less than a coarser step for all
_PROBES = 8


@dataclass(frozen=True)
class Quantised:
    graph: onnx.ModelProto
    layers: int
    float_layers: int


@dataclass(frozen=True)
class _Step:
    """A node that runs in INT8 if all of its `tensors` are quantised."""

    node: NodeProto
    tensors: tuple[str, ...]

    @property
    def has_weights(self) -> bool:
        return self.node.op_type in ("Conv", "MatMul")


def quantise(graph: onnx.ModelProto, photos: Sequence[np.ndarray]) -> Quantised:
    """An INT8 copy of a model's graph, calibrated on uint8 (size, size, 3) BGR `photos`."""
    calibration = _Calibration(copy_of(graph), photos)
    expected = embed_with(graph, photos)
    sensitivity = calibration.sensitivity(photos[:: max(1, len(photos) // _PROBES)][:_PROBES])
    least_sensitive_first = sorted(sensitivity, key=sensitivity.__getitem__)
    # Harms roughly add up, which gives the first guess.
    count = int(np.searchsorted(np.cumsum([sensitivity[name] for name in least_sensitive_first]), 1.5 * _BUDGET))
    layers = sum(step.has_weights for step in calibration.steps)
    while steps := [step for step in calibration.steps if set(step.tensors) <= set(least_sensitive_first[:count])]:
        quantised = calibration.apply(steps)
        float_layers = layers - sum(step.has_weights for step in steps)
        if float_layers < layers and 1 - cosines(embed_with(quantised, photos), expected).mean() <= _BUDGET:
            return Quantised(quantised, layers, float_layers)
        count -= min(count, max(1, len(sensitivity) // 25))
    raise ModelError(
        f"No layer of this model keeps a mean cosine of {1 - _BUDGET} in INT8, so nothing was written. "
        "Use --precision fp16 or fp32."
    )


class _Calibration:
    def __init__(self, graph: onnx.ModelProto, photos: Sequence[np.ndarray]) -> None:
        self._graph = graph
        self._wiring = GraphIndex(graph.graph)
        self.steps = _find_steps(self._wiring)
        if not self.steps:
            raise ModelError("This model has no convolution or linear layer to quantise. Use --precision fp16 or fp32.")
        names = list(dict.fromkeys(name for step in self.steps for name in step.tensors))
        convolved = {step.tensors[0] for step in self.steps if step.node.op_type == "Conv"}
        extremes, self._means = [], dict.fromkeys(convolved, np.zeros(1))
        for values in activations(graph, names, photos):
            extremes.append([(-value.min(initial=0), value.max(initial=0)) for value in values])
            for name, value in zip(names, values, strict=True):
                if name in convolved:
                    self._means[name] = self._means[name] + value.mean(axis=(0, 2, 3)) / len(photos)
        self._ranges = dict(zip(names, np.quantile(extremes, _RANGE_QUANTILE, axis=0), strict=True))
        for step in self.steps:
            if step.node.op_type == "MaxPool":  # it runs on the bytes themselves if they mean the same on both sides
                self._ranges[step.tensors[1]] = self._ranges[step.tensors[0]]

    def sensitivity(self, photos: Sequence[np.ndarray]) -> dict[str, float]:
        """For each tensor, the drift of the embeddings when only it and the weights that meet it are quantised."""
        switched = self.apply(self.steps, switches=True)
        session, off = cpu_session(switched), {f"{name}/on": np.array(False) for name in self._ranges}

        def embed(*names: str) -> np.ndarray:
            on = {f"{name}/on": np.array(True) for name in names}
            return session.run([EMBEDDINGS], {IMAGES: np.stack(photos), **off, **on})[0]

        expected = embed()
        return {name: float(1 - cosines(embed(name), expected).mean()) for name in self._ranges}

    def apply(self, steps: Collection[_Step], *, switches: bool = False) -> onnx.ModelProto:
        """The graph with `steps` in INT8. With `switches`, an input for each tensor says whether it is quantised."""
        graph = copy_of(self._graph)
        graph_index, nodes = GraphIndex(graph.graph), []
        tensors = {name for step in steps for name in step.tensors}
        layers = {step.node.output[0] for step in steps if step.has_weights}

        def choose(tensor: str, rounded: str, exact: str) -> str:
            if switches:
                nodes.append(helper.make_node("Where", [f"{tensor}/on", rounded, exact], [f"{rounded}/chosen"]))
            return f"{rounded}/chosen" if switches else rounded

        renamed: dict[str, str] = {}
        for node in graph.graph.node:
            if node.output[0] in layers:
                for position, (levels, scales) in enumerate(self._round_layer(node), start=1):
                    name = f"{node.output[0]}/{position}"
                    parts = {"levels": levels, "scales": scales, "zeros": np.zeros(len(scales), levels.dtype)}
                    stored = [graph_index.add_weight(f"{name}/{part}", value) for part, value in parts.items()]
                    nodes.append(helper.make_node("DequantizeLinear", stored, [name], axis=int(node.op_type != "Conv")))
                    if len(node.input) == position:
                        node.input.append(graph_index.add_weight(f"{name}/none", np.zeros(len(scales), np.float32)))
                    node.input[position] = choose(node.input[0], name, node.input[position])
            node.input[:] = [renamed.get(name, name) for name in node.input]
            nodes.append(node)
            for name in (name for name in node.output if name in tensors):
                step, zero = self._grid(name)
                grid = [graph_index.add_weight(f"{name}/step", step), graph_index.add_weight(f"{name}/zero", zero)]
                nodes.append(helper.make_node("QuantizeLinear", [name, *grid], [f"{name}/bytes"]))
                nodes.append(helper.make_node("DequantizeLinear", [f"{name}/bytes", *grid], [f"{name}/rounded"]))
                renamed[name] = choose(name, f"{name}/rounded", name)
        for name in tensors if switches else ():
            graph.graph.input.append(helper.make_tensor_value_info(f"{name}/on", TensorProto.BOOL, []))
        set_nodes(graph.graph, nodes)
        return graph

    def _grid(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The float32 step and the uint8 zero of a tensor's 256 levels."""
        below, above = self._ranges[name]
        step = max((below + above) / 255, 1e-12)
        return np.array(step, np.float32), np.array(round(below / step), np.uint8)

    def _round_layer(self, node: NodeProto) -> list[tuple[np.ndarray, np.ndarray]]:
        """(whole numbers, a scale for each output channel) for the weights, and for a convolution's bias."""
        weights = self._wiring.value(node.input[1])
        if node.op_type == "MatMul":
            scales = np.maximum(np.abs(weights).max(axis=0) / _WEIGHT_LEVELS, np.float32(1e-12))
            return [(np.round(weights / scales).astype(np.int8), scales)]
        step = self._grid(node.input[0])[0]
        bias = self._wiring.value(node.input[2]) if len(node.input) > 2 else np.zeros(len(weights), np.float32)
        # A dead channel's scale is raised until its bias fits into int32.
        scales = np.maximum(np.abs(weights).max(axis=(1, 2, 3)) / _WEIGHT_LEVELS, (np.abs(bias) + 1e-9) / step / 2**29)
        levels = np.round(weights / scales[:, None, None, None])
        # Rounding the weights shifts each channel's mean, which its bias can take back (Nagel et al. 2019).
        errors = (levels * scales[:, None, None, None] - weights).sum(axis=(2, 3))
        groups = attribute_of(node, "group", 1)
        means = np.repeat(self._means[node.input[0]].reshape(groups, -1), len(weights) // groups, axis=0)
        corrected = np.round((bias - (errors * means).sum(axis=1)) / (scales * step))
        scales = scales.astype(np.float32)
        return [(levels.astype(np.int8), scales), (corrected.astype(np.int32), scales * step)]


def _find_steps(graph_index: GraphIndex) -> list[_Step]:
    def activated(node: NodeProto) -> str:
        """The node's result after any ReLU, which the clipping to bytes then performs for free."""
        return (graph_index.only_reader(node.output[0], "Relu", "Clip") or node).output[0]

    steps: list[_Step] = []
    results: set[str] = set()
    for node in graph_index.graph.node:
        learnt = (
            node.input[:1] and node.input[0] in graph_index.makers and graph_index.weights.keys() >= set(node.input[1:])
        )
        rank = len(graph_index.weights[node.input[1]].dims) if learnt and len(node.input) > 1 else 0
        if (node.op_type, rank) == ("MatMul", 2):
            steps.append(_Step(node, (node.input[0],)))
        elif (node.op_type, rank) == ("Conv", 4):
            steps.append(_Step(node, (node.input[0], activated(node))))
        elif node.op_type in ("Add", "MaxPool") and results.issuperset(node.input):
            steps.append(_Step(node, (*node.input, activated(node))))
        else:
            continue
        results.update(steps[-1].tensors if node.op_type != "MatMul" else ())
    return steps
