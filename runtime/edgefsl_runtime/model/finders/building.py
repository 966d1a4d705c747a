"""Writing a finder's ONNX graph node by node, and what all such graphs share."""

import itertools
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgefsl_runtime.model.finders.layout import BOXES, LOGITS
from edgefsl_runtime.model.layout import BATCH, IMAGES, IR_VERSION, OPSET

Value = str | np.ndarray | float | list[int]
"""A tensor's name, or a constant: a float is float32, and a list is int64."""


class GraphWriter:
    def __init__(self) -> None:
        self.model = helper.make_model(
            onnx.GraphProto(name="finder"), ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)]
        )
        self._names = (f"finder/{number}" for number in itertools.count())

    def __call__(self, operator: str, *inputs: Value, name: str = "", **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        name = name or next(self._names)
        self.model.graph.node.append(helper.make_node(operator, list(map(self._named, inputs)), [name], **attributes))
        return name

    def pixels(self, side: int, mean: tuple[float, ...], std: tuple[float, ...]) -> str:
        """Add the uint8 (N, side, side, 3) BGR input. Returns it as float32 (N, 3, side, side) RGB, normalised."""
        self.model.graph.input.append(helper.make_tensor_value_info(IMAGES, TensorProto.UINT8, [BATCH, side, side, 3]))
        planes = self("Transpose", self("Cast", IMAGES, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
        shift, scale = (255 * np.array(each, np.float32)[:, None, None] for each in (mean, std))
        return self("Mul", self("Sub", self("Gather", planes, [2, 1, 0], axis=1), shift), 1 / scale)

    def finish(self, boxes: str, logits: str, count: int) -> onnx.ModelProto:
        for name, value, shape in ((BOXES, boxes, (count, 4)), (LOGITS, logits, (count,))):
            self("Identity", value, name=name)
            self.model.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [BATCH, *shape]))
        return self.model

    def _named(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        kind = np.float32 if isinstance(value, float) else np.int64 if isinstance(value, list) else None
        self.model.graph.initializer.append(numpy_helper.from_array(np.array(value, kind), name := next(self._names)))
        return name
