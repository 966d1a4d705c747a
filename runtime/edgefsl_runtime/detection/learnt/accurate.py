"""The accurate finder: OWL-ViT's boxes, in INT8 on a CPU."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy

from edgefsl_runtime.detection.finder import Finder
from edgefsl_runtime.detection.learnt.proposer import Proposer, detections, logistic
from edgefsl_runtime.detection.plain import survey
from edgefsl_runtime.detection.suppression import LIKELY
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.errors import ModelError
from edgefsl_runtime.model.finders import store
from edgefsl_runtime.results.boxes import Detection

if TYPE_CHECKING:
    import onnx

_MOST_BOXES = 24
_LEAST_BEST = -2.0  # logit; a picture whose best box has less may hold no object at all
_BEST_ODDS, _STEEPNESS = 1.4, 1.5


class AccurateFinder(Finder):
    def __init__(self, embedder: Embedder, folder: Path | None = None) -> None:
        """`folder` is a copy that `edgefsl models pull` made."""
        super().__init__(embedder)
        if folder is not None and not store.owlvit_file(folder).is_file():
            raise ModelError(
                f"{folder} holds no finder. `edgefsl models pull {store.OWLVIT_NAME} --out DIR` makes one."
            )
        arrays, int8 = safetensors.numpy.load_file(store.OWLVIT_FILE), embedder.device == "cpu"

        def build() -> "onnx.ModelProto":
            from edgefsl_runtime.model.finders.owlvit import owlvit_graph  # `onnx` is slow to load

            return owlvit_graph(store.owlvit_weights(folder), arrays["words"], side=store.OWLVIT_SIDE, int8=int8)

        self._proposer = Proposer(
            store.OWLVIT_FILE,
            build,
            arrays["reference"],
            embedder.device,
            side=store.OWLVIT_SIDE,
            recipe=store.OWLVIT.sha256,
            precision="int8" if int8 else "fp32",
        )

    def find(self, image: np.ndarray) -> list[Detection]:
        boxes, logits = self._proposer(image)
        # Its logits rise and fall with the scene, so a box is measured against the picture's best.
        behind = max(logits.max(), _LEAST_BEST) - logits
        objectness = logistic(_BEST_ODDS - _STEEPNESS * behind)
        if objectness.max() < LIKELY:  # it overlooks small plain things, which a plain surface shows clearly
            patches, is_plain = survey(image)
            seen = np.array([each.box for each in patches if is_plain]).reshape(-1, 4)
            boxes, objectness = np.vstack([boxes, seen]), np.append(objectness, np.ones(len(seen)))
        return detections(boxes, objectness, image, most=_MOST_BOXES)

    def close(self) -> None:
        self._proposer.close()
