"""What every backend does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from edgefsl_runtime.backends.scoring_layout import RANKING, unpack_ranking
from edgefsl_runtime.classifier.head import Head, Ranking
from edgefsl_runtime.errors import DeviceError
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.layout import EMBEDDINGS
from edgefsl_runtime.model.reference import agreement, reference_images

# Loose enough for another processor's rounding, and far above what a broken kernel or another model gives.
# TensorRT rounds INT8 activations on a grid of its own, which costs about 0.03.
LEAST_AGREEMENT = {"fp32": 0.999, "fp16": 0.995, "int8": 0.93}


class Embedder(ABC):
    """Runs one model on one device. Any thread may call it, and the arrays it returns are the caller's own.

    Images are uint8 (size, size, 3) BGR, at least one at a time.
    """

    device: str
    """As `--device` spells it."""
    batch_size: int
    """How many waiting frames are worth running together."""

    def __init__(self, model: Model, *, top: int, half: bool = False) -> None:
        self.model = model
        self.top = top
        self.precision = "fp16" if half and model.manifest.precision == "fp32" else model.manifest.precision
        self._half = half
        self._no_head = Head.empty(model.manifest.dimension)

    def __enter__(self) -> "Embedder":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def embed(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """float32 (N, D), unit rows."""
        return self._require_finite(self._run(images, self._no_head, [EMBEDDINGS])[0])

    def rank(self, images: Sequence[np.ndarray], head: Head) -> Ranking:
        """Embed `images` and score them against `head`, on the device."""
        return unpack_ranking(self._require_finite(self._run(images, head, [RANKING])[0]), self.top)

    def check(self) -> float:
        """Raise unless this backend reproduces the model's reference vectors. Returns the lowest cosine."""
        # One at a time, as frames come, so that starting up prepares nothing that only batches need.
        embeddings = np.vstack([self.embed([image]) for image in reference_images(self.model.manifest.size)])
        cosine = agreement(embeddings, self.model.reference)
        if cosine < LEAST_AGREEMENT[self.precision]:
            raise DeviceError(
                f"{self.device} ({self.precision}) does not reproduce the reference vectors of {self.model.folder} "
                f"(cosine {cosine:.4f}). Export or pull the model again, or use another --device."
            )
        return cosine

    @abstractmethod
    def close(self) -> None:
        """Free the device's memory and threads."""

    @abstractmethod
    def _run(self, images: Sequence[np.ndarray], head: Head, outputs: Sequence[str]) -> list[np.ndarray]:
        """The named outputs of the scoring graph, each with one row for each image."""

    def _require_finite(self, values: np.ndarray) -> np.ndarray:
        if not np.isfinite(values).all():
            raise DeviceError(
                f"The model gave values that are not finite on {self.device} ({self.precision}). "
                "Use an FP32 model with --device cpu."
            )
        return values
