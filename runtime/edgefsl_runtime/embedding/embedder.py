"""A model on a device: from images to embeddings, and on to their best classes."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from edgefsl_runtime.backends.contract import Backend, Network, Residents, TensorSpec
from edgefsl_runtime.classifier.head import Head, Ranking
from edgefsl_runtime.embedding.scoring import RANKING, head_inputs, unpack_ranking, with_scoring
from edgefsl_runtime.errors import DeviceError
from edgefsl_runtime.model.folder import ENGINE_FILE, GRAPH_FILE, Model
from edgefsl_runtime.model.layout import EMBEDDINGS, IMAGES
from edgefsl_runtime.model.reference import agreement, reference_images

# Loose enough for another processor's rounding, and far above what a broken kernel or another model gives.
# TensorRT rounds INT8 activations on a grid of its own, which costs about 0.03.
LEAST_AGREEMENT = {"fp32": 0.999, "fp16": 0.995, "int8": 0.93}
LEAST_TOP = 5
"""A ranking has at least this many classes, so that one graph or engine serves any smaller number of candidates."""


def embedding_network(model: Model, *, top: int = LEAST_TOP) -> Network:
    """What a backend runs for an `Embedder` with this `top`."""
    manifest = model.manifest
    network = Network(
        model.folder / GRAPH_FILE,
        TensorSpec(IMAGES, (manifest.size, manifest.size, 3), np.uint8),
        (TensorSpec(EMBEDDINGS, (manifest.dimension,)),),
        manifest.precision,
        load=lambda file: model.read_graph(),
        recipe=f"size {manifest.size}",  # which `read_graph` checks
        engine=model.folder / ENGINE_FILE,
    )
    return with_scoring(network, top=max(top, LEAST_TOP), scale=manifest.scale)


class Embedder:
    """Any thread may call it. Images are uint8 (size, size, 3) BGR, at least one at a time.

    Scoring joins the graph on a backend that takes resident inputs, and is NumPy's on any other. The CPU's takes them,
    because the threads of NumPy's BLAS would otherwise spin against onnxruntime's.
    """

    def __init__(self, model: Model, backend: Backend, *, top: int = LEAST_TOP) -> None:
        self.model, self.backend, self.top = model, backend, max(top, LEAST_TOP)
        self.device, self.precision, self.batch_size = backend.device, backend.precision, backend.batch_size
        self._head_inputs = lru_cache(2)(partial(head_inputs, top=self.top, doubling=backend.fixed_shapes))
        self._no_head = self._head_inputs(Head.empty(model.manifest.dimension)) if backend.network.residents else {}

    def __enter__(self) -> "Embedder":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.backend.close()

    def embed(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """float32 (N, D), unit rows."""
        return self._run(images, EMBEDDINGS, self._no_head)

    def rank(self, images: Sequence[np.ndarray], head: Head) -> Ranking:
        """Embed `images` and score them against `head`."""
        if not self.backend.network.residents:
            return head.rank(self.embed(images), top=self.top, scale=self.model.manifest.scale)
        return unpack_ranking(self._run(images, RANKING, self._head_inputs(head)), self.top)

    def check(self) -> float:
        """Raise unless the backend reproduces the model's reference vectors. Returns the lowest cosine."""
        # One at a time, as frames come, so that starting up prepares nothing that only batches need.
        embeddings = np.vstack([self.embed([image]) for image in reference_images(self.model.manifest.size)])
        cosine = agreement(embeddings, self.model.reference)
        if cosine < LEAST_AGREEMENT[self.precision]:
            raise DeviceError(
                f"{self.device} ({self.precision}) does not reproduce the reference vectors of {self.model.folder} "
                f"(cosine {cosine:.4f}). Export or pull the model again, or use another --device."
            )
        return cosine

    def _run(self, images: Sequence[np.ndarray], output: str, head: Residents) -> np.ndarray:
        (values,) = self.backend.run(images, [output], head)
        if not np.isfinite(values).all():
            raise DeviceError(
                f"The model gave values that are not finite on {self.device} ({self.precision}). "
                "Use an FP32 model with --device cpu."
            )
        return values
