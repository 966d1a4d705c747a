"""A cascade on a device: the large network, and the answers for which it is worth running."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from edgefsl_runtime.classifier.confidence import Match
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.classifier.joining import join
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.embedding.loading import open_embedder


class Cascade:
    """Runs the large network of `small`'s model on the same device. Images are as for `Embedder`."""

    def __init__(self, small: Embedder) -> None:
        assert small.model.large is not None
        self.small, self.large = small, open_embedder(small.model.large, small.device)
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="edgefsl-large")

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)
        self.large.close()

    def embed_large(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """float32 (N, L), unit rows."""
        if self.large.device != "cpu":
            return self.large.embed(images)
        # A CPU runs batches in a second session, which would hold the weights twice.
        return np.vstack([self.large.embed([image]) for image in images])

    def embed(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """float32 (N, D + L): the whole vectors."""
        return join(self.small.embed(images), self.embed_large(images))

    def match(self, images: Sequence[np.ndarray], joined: Head) -> list[Match]:
        """The scores of both networks together, against the `joined` head."""
        top = self.small.top
        # One by one, since a product's rounding depends on its batch.
        matches = (joined.matches(joined.rank(whole[None]))[0] for whole in self.embed(images))
        return [Match(each.classes[:top], each.scores[:top], each.negative, stage="joined") for each in matches]

    def match_later(self, image: np.ndarray, joined: Head) -> Future[list[Match]]:
        """`match` for one image, in a thread that takes them in turn."""
        return self._worker.submit(self.match, [image], joined)
