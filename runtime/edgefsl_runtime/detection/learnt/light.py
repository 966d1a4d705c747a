"""The light finder: a small head on the default preset's trunk, which looks at the picture at two sizes."""

from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy

from edgefsl_runtime.detection.finder import Finder
from edgefsl_runtime.detection.learnt.proposer import Proposer, detections, logistic
from edgefsl_runtime.detection.suppression import areas
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.model.finders.store import BOX_HEAD_FILE, BOX_HEAD_SIDES, TRUNK, WITH_TRUNK
from edgefsl_runtime.model.presets import load_model
from edgefsl_runtime.results.boxes import Detection

if TYPE_CHECKING:
    import onnx

_MOST_BOXES = 18
_LEAST_CELLS = 2.25  # across, for the smaller picture to be asked; it gives a smaller thing too loose a box


class LightFinder(Finder):
    def __init__(self, embedder: Embedder) -> None:
        super().__init__(embedder)
        arrays, own = safetensors.numpy.load_file(BOX_HEAD_FILE), embedder.model

        def build(side: int) -> "onnx.ModelProto":
            from edgefsl_runtime.model.finders.box_head import box_head_graph  # `onnx` is slow to load

            # A device with no network may have the preset only as a copy, which was given as the model.
            is_trunk = own.manifest.name in WITH_TRUNK and own.manifest.precision == "fp32"
            return box_head_graph(own if is_trunk else load_model(TRUNK), arrays, side=side)

        with ExitStack() as opened:
            self._proposers = []
            for side in BOX_HEAD_SIDES:
                reference = arrays[f"reference.{side}"].astype(np.float32)
                each = Proposer(
                    BOX_HEAD_FILE, partial(build, side), reference, embedder.device, side=side, recipe=TRUNK
                )
                opened.callback(each.close)
                self._proposers.append(each)
            self._opened = opened.pop_all()

    def find(self, image: np.ndarray) -> list[Detection]:
        (large, large_logits), (small, small_logits) = (each(image) for each in self._proposers)
        cells = areas(large) / (image.shape[0] * image.shape[1]) * len(large)
        logits = np.concatenate([large_logits[cells > _LEAST_CELLS**2], small_logits])
        boxes = np.vstack([large[cells > _LEAST_CELLS**2], small])
        return detections(boxes, logistic(logits), image, most=_MOST_BOXES)

    def close(self) -> None:
        self._opened.close()
