"""Putting a model's networks and a gallery's decision into one graph."""

import graphlib
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgefsl_export.standalone.decision import cascade_graph, decision_graph
from edgefsl_export.wrapping import RGB, constant_node, rename
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.graph.editing import names_read, set_nodes
from edgefsl_runtime.model.layout import BATCH, EMBEDDINGS, IMAGES

OUTPUTS = ("label", "confidence", "scores")
_ANSWERS = ("number", "confidence", "scores")


def assemble(model: Model, head: Head, *, batch: int | None) -> onnx.ModelProto:
    """The classes are sorted by name. A fixed `batch` takes float RGB planes in place of uint8 BGR frames."""
    whole, size, rows = model.read_graph(), model.manifest.size, batch or BATCH
    graph = onnx.GraphProto(name="edgefsl")

    def add(part: onnx.GraphProto, prefix: str, shared: Mapping[str, str]) -> None:
        rename(part, lambda name: shared.get(name, f"{prefix}/{name}"))
        graph.node.extend(node for node in part.node if IMAGES not in node.output)
        graph.initializer.extend(part.initializer)

    def add_network(part: onnx.GraphProto, stage: str) -> None:
        add(part, stage, {RGB if batch else IMAGES: IMAGES, EMBEDDINGS: f"{stage}_embeddings"})

    def add_decision(its_head: Head, stage: str) -> None:
        order = sorted(range(len(its_head.names)), key=its_head.names.__getitem__)
        ends = {name: f"{stage}_{name}" for name in (EMBEDDINGS, *_ANSWERS)}
        add(decision_graph(its_head, order, every_negative=stage == "joined"), f"{stage}_decision", ends)

    add_network(whole.graph, "small")
    add_decision(head, "small")
    last = "small"
    if model.large and (joined := head.joined_head(wait=True)):
        add_network(model.large.read_graph().graph, "large")
        add_decision(joined, "joined")
        stages = [f"{stage}_{name}" for stage in ("small", "large", "joined") for name in (EMBEDDINGS, *_ANSWERS)]
        add(cascade_graph(head), "cascade", {name: name for name in stages} | {n: f"cascade_{n}" for n in _ANSWERS})
        last = "cascade"
    graph.node.extend(
        [
            constant_node("flat", np.array([-1], np.int64)),
            helper.make_node("Reshape", [f"{last}_number", "flat"], ["number"]),
            helper.make_node("Cast", ["number"], ["label"], to=TensorProto.INT64),
            helper.make_node("Reshape", [f"{last}_confidence", "flat"], ["confidence"]),
            helper.make_node("Identity", [f"{last}_scores"], ["scores"]),
        ]
    )
    kind, shape = (TensorProto.FLOAT, [3, size, size]) if batch else (TensorProto.UINT8, [size, size, 3])
    graph.input.append(helper.make_tensor_value_info(IMAGES, kind, [rows, *shape]))
    ends = [(TensorProto.INT64, [rows]), (TensorProto.FLOAT, [rows]), (TensorProto.FLOAT, [rows, len(head.names)])]
    graph.output.extend(helper.make_tensor_value_info(name, *end) for name, end in zip(OUTPUTS, ends, strict=True))
    set_nodes(graph, _in_running_order([*_gates_set_apart(graph), *graph.node]))
    whole.graph.CopyFrom(graph)
    return whole


def _gates_set_apart(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Identities to follow the squeeze-and-excite gates. OpenCV takes any HardSigmoid and Mul for a HardSwish."""
    identities = []
    for node in graph.node:
        if node.op_type == "HardSigmoid":
            identities.append(helper.make_node("Identity", [f"{node.output[0]}/gate"], [node.output[0]]))
            node.output[0] += "/gate"
    return identities


def _in_running_order(nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    makers = {name: at for at, node in enumerate(nodes) for name in node.output}
    needs = {at: [makers[name] for name in names_read(node) if name in makers] for at, node in enumerate(nodes)}
    return [nodes[at] for at in graphlib.TopologicalSorter(needs).static_order()]
