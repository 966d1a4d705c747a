"""Somebody else's ONNX embedder as a backbone. None of this needs torch."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, version_converter

from edgefsl_export.probing import copy_of
from edgefsl_export.wrapping import constant_node, rename
from edgefsl_runtime.backends.ort.session import cpu_session, first_line
from edgefsl_runtime.common.vectors import unit
from edgefsl_runtime.errors import InputError, ModelError
from edgefsl_runtime.model.graph.editing import GraphIndex, infer_types, names_read, set_nodes
from edgefsl_runtime.model.graph.half import convert_to_float
from edgefsl_runtime.model.layout import IR_VERSION, OPSET

log = logging.getLogger(__name__)

_INPUT = "input"


class OnnxBackbone:
    """An ONNX file that takes one batch of colour images. `size`, `layout` and `output` default to its own."""

    def __init__(self, path: Path, *, size: int | None, layout: str | None, channels: str, output: str | None) -> None:
        if layout not in (None, "nchw", "nhwc") or channels not in ("rgb", "bgr"):
            raise InputError("The layout must be nchw or nhwc, and the channels rgb or bgr.")
        try:
            self._model = onnx.load(path, format="protobuf")
            self._session = cpu_session(self._model)
        except Exception as error:  # protobuf, onnx and onnxruntime each have errors of their own
            reason = getattr(error, "strerror", None) or first_line(error)
            raise ModelError(f"Cannot load {path} as an ONNX model: {reason}.") from None
        self._path, self._bgr = path, channels == "bgr"
        inputs, outputs = self._session.get_inputs(), [value.name for value in self._session.get_outputs()]
        if len(inputs) != 1 or len(inputs[0].shape) != 4:
            raise ModelError(f"{path} must take one input, a batch of images. It takes {_describe(inputs)}.")
        if output not in outputs and (output is not None or len(outputs) > 1):
            raise InputError(f"Say with --output which output of {path} is the embedding: {', '.join(outputs)}.")
        self._input, self._output = inputs[0].name, output or outputs[0]
        described = next(value for value in self._model.graph.input if value.name == self._input)
        self._element = described.type.tensor_type.elem_type
        batch, *axes = (axis if isinstance(axis, int) and axis > 0 else None for axis in inputs[0].shape)
        self._fixed_batch = batch
        if layout is None and (axes[0] == 3) == (axes[2] == 3):
            raise InputError(f"{path} takes {_describe(inputs)}. It needs 3 channels, and --layout must say where.")
        self._channels_last = layout == "nhwc" if layout else axes[2] == 3
        sides = {side for side in (*(axes[:2] if self._channels_last else axes[1:]), size) if side}
        if len(sides) != 1:
            remedy = "Only square input is supported, and --size must match it" if sides else "Give --size"
            raise InputError(f"{path} takes {_describe(inputs)}. {remedy}.")
        self.size = sides.pop()

    @property
    def takes_bytes(self) -> bool:
        """Such a model scales the pixels itself."""
        return self._element == TensorProto.UINT8

    def embed(self, images: Sequence[np.ndarray], *, mean: Sequence[float], std: Sequence[float]) -> np.ndarray:
        """float32 (N, D) unit embeddings of uint8 BGR images, from the file as it is."""
        rows = []
        for image in images:
            pixels = image[..., ::-1] if self.takes_bytes else (image[..., ::-1] / 255 - mean) / std
            pixels = pixels[..., ::-1] if self._bgr else pixels
            batch = np.stack([pixels if self._channels_last else pixels.transpose(2, 0, 1)] * (self._fixed_batch or 1))
            try:
                feed = {self._input: np.ascontiguousarray(batch, helper.tensor_dtype_to_np_dtype(self._element))}
                rows.append(self._session.run([self._output], feed)[0].reshape(len(batch), -1)[0])
            except Exception as error:  # onnxruntime's errors have no common base
                raise ModelError(f"{self._path} does not run on {self.size} px images: {first_line(error)}.") from None
        return unit(np.array(rows, np.float32))

    def trace(self) -> onnx.ModelProto:
        """The model at our opset, from normalised float32 (N, 3, size, size) RGB to its features, for any N."""
        model = copy_of(self._model)
        graph = model.graph
        for values, name in ((graph.input, self._input), (graph.output, self._output)):
            for value in [value for value in values if value.name != name]:  # old files list weights as inputs too
                values.remove(value)
        model.ir_version = IR_VERSION
        model = self._at_our_opset(model)
        convert_to_float(model)
        if self._fixed_batch:
            _free_batch(model, self._input, self._fixed_batch)
        rename(model.graph, "own/{}".format)
        nodes = [helper.make_node("Identity", [_INPUT], ["input/0"])]

        def then(operator: str, *more: str, **attributes: object) -> None:
            nodes.append(helper.make_node(operator, [nodes[-1].output[0], *more], [f"input/{len(nodes)}"]))
            nodes[-1].attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())

        if self._bgr:
            nodes.insert(0, constant_node("input/order", np.array([2, 1, 0], np.int64)))
            then("Gather", "input/order", axis=1)
        if self._channels_last:
            then("Transpose", perm=[0, 2, 3, 1])
        if self.takes_bytes:
            then("Round")  # the runtime's scaling returns whole numbers only to within rounding
        if self._element not in (TensorProto.FLOAT, TensorProto.FLOAT16):
            then("Cast", to=self._element)
        nodes[-1].output[0] = model.graph.input[0].name
        features = helper.make_node("Cast", [model.graph.output[0].name], ["features"], to=TensorProto.FLOAT)
        model.graph.input[0].name, model.graph.output[0].name = _INPUT, "features"
        set_nodes(model.graph, [*nodes, *model.graph.node, features])
        return model

    def _at_our_opset(self, model: onnx.ModelProto) -> onnx.ModelProto:
        for entry in model.opset_import:
            entry.domain = "" if entry.domain == "ai.onnx" else entry.domain
        version = next((entry.version for entry in model.opset_import if not entry.domain), OPSET)
        try:
            return model if version == OPSET else version_converter.convert_version(model, OPSET)
        except Exception as error:  # assertions from C++, of several types
            if version > OPSET:  # such as for Gelu, which opset 18 lacks
                log.warning("%s stays at opset %d. JetPack 6 may not read one above 20.", self._path, version)
                return model
            raise ModelError(
                f"Cannot convert {self._path} from opset {version} ({first_line(error)}). Export it at opset {OPSET}."
            ) from None


def _free_batch(model: onnx.ModelProto, images: str, batch: int) -> None:
    """Undo the two ways in which exporters write a batch size into a graph. The parity check catches any other."""
    graph, types = model.graph, infer_types(model)
    graph_index, nodes, varying = GraphIndex(graph), [], {images}
    for node in graph.node:
        if not varying.isdisjoint(names_read(node)) and node.op_type != "Shape":
            varying.update(node.output)
        if node.op_type == "Reshape" and node.input[0] in varying and node.input[1] in graph_index.weights:
            shape = graph_index.value(node.input[1]).copy()
            if len(shape) > 1 and shape[0] > 0 and (-1 not in shape or shape[0] == batch):
                shape[0] = 0 if -1 in shape else -1  # 0 keeps the size that the axis has
                node.input[1] = graph_index.add_weight(f"{node.output[0]}/free", shape)
                del node.attribute[:]
        elif node.op_type == "Concat" and node.output[0] in varying and node.attribute[0].i:
            ranks = [len(types[name].shape.dim) for name in (*node.input, *node.output) if name in types]
            for position, name in enumerate(node.input):
                if name not in varying and any(ranks):  # such as a class token, stored once for each image
                    prefix = node.input[position] = f"{node.output[0]}/{position}"
                    zero, one, rest = (
                        graph_index.add_weight(f"{prefix}/{part}", np.array(values, np.int64))
                        for part, values in (("zero", [0]), ("one", [1]), ("rest", [1] * (max(ranks) - 1)))
                    )
                    nodes += [
                        helper.make_node("Slice", [name, zero, one, zero], [f"{prefix}/first"]),
                        helper.make_node("Shape", [images], [f"{prefix}/batch"], end=1),
                        helper.make_node("Concat", [f"{prefix}/batch", rest], [f"{prefix}/shape"], axis=0),
                        helper.make_node("Expand", [f"{prefix}/first", f"{prefix}/shape"], [prefix]),
                    ]
        nodes.append(node)
    set_nodes(graph, nodes)


def _describe(inputs: Sequence) -> str:
    return " and ".join(f"{value.name} {value.shape}" for value in inputs) or "none"
