"""Running a finder's network, and turning its many boxes into a few detections."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edgefsl_runtime.backends.contract import Backend, Network, TensorSpec
from edgefsl_runtime.backends.registry import open_backend
from edgefsl_runtime.common.cache import trust
from edgefsl_runtime.detection.suppression import non_maximum
from edgefsl_runtime.errors import DeviceError
from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.model.finders.layout import BOXES, LOGITS
from edgefsl_runtime.model.layout import IMAGES
from edgefsl_runtime.model.reference import reference_images
from edgefsl_runtime.results.boxes import Detection, prominence_of

if TYPE_CHECKING:
    import onnx

_SAME_BOX = 0.55  # IoU
_LEAST_SIDE = 4  # pixels
_TREMBLE = 1 / 160  # of the picture's side
_LEAST_CORRELATION = 0.9
_MOST_SHIFT = 0.03  # of the picture's side


class Proposer:
    """One of the package's finder graphs on a device, proved on a picture whose answer is known.

    Args:
        file: the package's arrays for it, which `build` turns into the graph.
        reference: float32 (K, 5), the box and the logit of each cell for `reference_picture`.
        recipe: whatever else decides what `build` returns.
    """

    def __init__(
        self,
        file: Path,
        build: Callable[[], "onnx.ModelProto"],
        reference: np.ndarray,
        device: str,
        *,
        side: int,
        recipe: str,
        precision: str = "fp32",
    ) -> None:
        self._side, self._reference = side, reference
        outputs = TensorSpec(BOXES, (len(reference), 4)), TensorSpec(LOGITS, (len(reference),))
        images = TensorSpec(IMAGES, (side, side, 3), np.uint8)
        network = Network(file, images, outputs, precision, 1, load=lambda _: build(), recipe=f"{side} {recipe}")
        trust("graph", network.sha256)
        self._backend = open_backend(network, device, check=self._check)

    def __call__(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(K, 4) x1, y1, x2, y2 in pixels of a uint8 BGR picture, and (K,) logits."""
        boxes, logits = self._backend.run([resize(image, self._side)], [BOXES, LOGITS], {})
        return boxes[0] * np.tile(image.shape[1::-1], 2), logits[0]

    def close(self) -> None:
        self._backend.close()

    def _check(self, backend: Backend) -> None:
        (boxes,), (logits,) = backend.run([reference_picture(self._side)], [BOXES, LOGITS], {})
        likeliest = np.argsort(-self._reference[:, 4])[:16]
        with np.errstate(invalid="ignore", divide="ignore"):
            correlation = np.corrcoef(logits, self._reference[:, 4])[0, 1]
        shift = np.median(abs(boxes - self._reference[:, :4])[likeliest])
        if not (correlation > _LEAST_CORRELATION and shift < _MOST_SHIFT):
            raise DeviceError(
                f"{backend.device} ({backend.precision}) does not reproduce the finder's reference boxes. "
                "Use another --device, or --finder plain."
            )


def logistic(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def reference_picture(side: int) -> np.ndarray:
    return reference_images(side)[2]


def detections(boxes: np.ndarray, objectness: np.ndarray, image: np.ndarray, *, most: int) -> list[Detection]:
    """The `most` likeliest of (K, 4) x1, y1, x2, y2 `boxes` in an image's pixels, with no near copies."""
    size = np.array(image.shape[1::-1])
    boxes = np.rint(np.nan_to_num(boxes).clip(0, np.tile(size, 2)))
    usable = (boxes[:, 2:] - boxes[:, :2] >= _LEAST_SIDE).all(axis=1) & (objectness > 0)
    boxes, objectness = boxes[usable], objectness[usable].clip(0, 1)
    found = []
    for index in non_maximum(boxes, objectness, _SAME_BOX, most):
        x1, y1, x2, y2 = boxes[index].astype(int).tolist()
        chance = float(objectness[index])
        prominence = prominence_of((x2 - x1) * (y2 - y1) * chance**2, np.array([x1 + x2, y1 + y2]) / 2 / size)
        found.append(Detection((x1, y1, x2, y2), chance, precision=_TREMBLE * size.max().item(), prominence=prominence))
    return sorted(found, key=lambda each: each.box)
