"""A user's own detector, as an ONNX file. Its boxes are taken, and its classes are not."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edgefsl_runtime.backends.contract import Backend, Network, TensorSpec
from edgefsl_runtime.backends.ort.session import cpu_session
from edgefsl_runtime.backends.ort.trial import require_trial_run
from edgefsl_runtime.backends.registry import open_backend
from edgefsl_runtime.detection.finder import Finder
from edgefsl_runtime.detection.learnt.proposer import detections, reference_picture
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.errors import DeviceError, ModelError
from edgefsl_runtime.imaging.preprocess import rescale
from edgefsl_runtime.model.folder import read_graph
from edgefsl_runtime.results.boxes import Detection

if TYPE_CHECKING:
    import onnx

_USUAL_SIDE = 640  # for a graph that takes any size
_LARGEST_SIDE = 4096
_PADDING = 114
_LEAST_SCORE = 0.1
_MOST_BOXES = 64
_MOST_FINISHED = 1000  # rows; a detector that has suppressed its own boxes gives a few hundred
_LEAST_AGREEMENT = 0.99


class OwnFinder(Finder):
    """For a graph that takes float32 (1, 3, H, W) RGB from 0 to 1, and whose first output `_decode` knows."""

    def __init__(self, embedder: Embedder, file: Path) -> None:
        super().__init__(embedder)
        graph = _with_fixed_input(file)
        taken, self._output = graph.graph.input[0], graph.graph.output[0].name
        _, _, self._height, self._width = (axis.dim_value for axis in taken.type.tensor_type.shape.dim)
        spec = TensorSpec(taken.name, (3, self._height, self._width))
        network = Network(file, spec, (), largest_batch=1, load=_with_fixed_input, recipe="detector")
        require_trial_run(network)
        self._sample = self._letterbox(reference_picture(_USUAL_SIDE))[0]
        (self._expected,) = cpu_session(graph).run(None, {taken.name: self._sample[None]})
        shape = self._expected.shape
        if len(shape) != 3 or shape[0] != 1 or max(shape) < 5 or _decode(self._expected[0]) is None:
            raise ModelError(
                f"{file} gives an output of shape {shape}. A finder's is (1, 4 + classes, N), (1, N, 5 + classes) "
                "or (1, N, 6), as YOLO's exports are."
            )
        network = replace(network, outputs=(TensorSpec(self._output, shape[1:], self._expected.dtype.type),))
        self._backend = open_backend(network, embedder.device, check=self._check)

    def find(self, image: np.ndarray) -> list[Detection]:
        planes, scale, corner = self._letterbox(image)
        if (decoded := _decode(self._backend.run([planes], [self._output], {})[0][0])) is None:
            return []
        boxes, scores = decoded
        scores = np.where(scores >= _LEAST_SCORE, scores, 0)
        return detections((boxes - np.tile(corner, 2)) / scale, scores, image, most=_MOST_BOXES)

    def close(self) -> None:
        self._backend.close()

    def _letterbox(self, image: np.ndarray) -> tuple[np.ndarray, float, tuple[int, int]]:
        """The graph's input, by how much the picture was scaled for it, and the x, y of its corner there."""
        scale = min(self._height / image.shape[0], self._width / image.shape[1])
        rows, columns = (scaled := rescale(image, scale)).shape[:2]
        x, y = (self._width - columns) // 2, (self._height - rows) // 2
        planes = np.full((3, self._height, self._width), _PADDING, np.float32)
        planes[:, y : y + rows, x : x + columns] = scaled.transpose(2, 0, 1)[::-1]
        return planes / np.float32(255), scale, (x, y)

    def _check(self, backend: Backend) -> None:
        """Against the CPU's scores. The boxes of finished rows come in no fixed order."""
        given, expected = (
            np.sort(decoded[1]) if (decoded := _decode(each[0])) else None
            for each in (backend.run([self._sample], [self._output], {})[0], self._expected)
        )
        if given is None or expected is None or not np.allclose(given, expected, atol=1 - _LEAST_AGREEMENT, rtol=0.1):
            raise DeviceError(f"{backend.device} ({backend.precision}) does not reproduce the CPU's boxes.")


def _decode(output: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """(N, 4) x1, y1, x2, y2 in the input's pixels and (N,) scores, from one picture's output."""
    rows, columns = output.shape
    if columns == 6 and rows <= _MOST_FINISHED:  # corners, score and class: YOLOv10, or an export with suppression
        return output[:, :4], output[:, 4]
    if min(rows, columns) < 5:
        return None
    if rows < columns:  # centre, size and each class's score: YOLOv8 and later
        centres, sizes, scores = output[:2].T, output[2:4].T, output[4:].max(axis=0)
    else:  # centre, size, objectness and classes: YOLOv5
        centres, sizes, scores = output[:, :2], output[:, 2:4], output[:, 4]
    return np.hstack([centres - sizes / 2, centres + sizes / 2]), scores


def _with_fixed_input(file: Path) -> "onnx.ModelProto":
    """The graph for one picture of one size, with only its first output."""
    import onnx

    graph = read_graph(file)
    weights = {each.name for each in graph.graph.initializer}
    inputs = [each for each in graph.graph.input if each.name not in weights]
    axes = inputs[0].type.tensor_type.shape.dim if len(inputs) == 1 else []
    shape = [axis.dim_value or usual for axis, usual in zip(axes, (1, 3, _USUAL_SIDE, _USUAL_SIDE), strict=False)]
    is_picture = len(axes) == 4 and shape[:2] == [1, 3] and 0 < min(shape) <= max(shape) <= _LARGEST_SIDE
    if not is_picture or inputs[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT or not graph.graph.output:
        raise ModelError(f"{file} is no detector that can be used here: it has to take one float32 (1, 3, H, W) input.")
    taken = onnx.helper.make_tensor_value_info(inputs[0].name, onnx.TensorProto.FLOAT, shape)
    del graph.graph.input[:], graph.graph.output[1:]
    graph.graph.input.append(taken)
    return graph
