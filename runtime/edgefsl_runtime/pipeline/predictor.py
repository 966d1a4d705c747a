"""From images to predictions: the step that photos and streams share."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest

import numpy as np

from edgefsl_runtime.classifier.head import Head, Ranking
from edgefsl_runtime.common.parallel import map_ahead
from edgefsl_runtime.detection.regions import Crops, Regions
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.results.boxes import Box, Detection
from edgefsl_runtime.results.predictions import Candidate, Prediction
from edgefsl_runtime.sources.photos import ImageLike, detached, is_one_item, load_image

_IMAGES_AT_ONCE = 64


class Predictor:
    def __init__(self, embedder: Embedder, *, top: int) -> None:
        self.embedder = embedder
        self.size = embedder.model.manifest.size
        self._top = top

    def prepare(self, image: ImageLike, regions: Regions) -> Crops:
        return regions.prepare(*load_image(image, min_side=regions.decode_side(self.size)), self.size)

    def batches(self, images: Iterable[ImageLike]) -> Iterator[list[Crops]]:
        """The whole images, decoded and resized on every core, a bounded number at a time."""
        if is_one_item(images):
            images = [images]  # type: ignore[list-item]
        prepared = map_ahead(lambda image: self.prepare(image, Regions()), detached(images))
        while batch := list(islice(prepared, _IMAGES_AT_ONCE)):
            yield batch

    def score(self, frames: Sequence[Crops], head: Head) -> list[list[Prediction]]:
        """For each frame, a prediction for each of its regions. All the regions run as one batch."""
        images = [image for crops in frames for image in crops.images]
        regions = [
            region for crops in frames for region in zip_longest(crops.boxes, crops.tracks or (), crops.detections)
        ]
        if not images:
            return [[] for _ in frames]
        ranking = self.embedder.rank(images, head)
        accepted = head.accepts(ranking)
        if len(head.negatives) > ranking.negatives.shape[1]:
            # Only the nearest few negatives leave the device. If all of those are other objects', one that applies
            # may lie behind them. That is rare enough to embed again.
            unsure = [
                row
                for row in range(len(images))
                if accepted[row] and ranking.negative_scores[row, -1] > ranking.scores[row, 0]
            ]
            if unsure:
                accepted[unsure] = head.accepts(head.rank(self.embedder.embed([images[index] for index in unsure])))
        predictions = iter(
            decide(ranking, accepted, head.names, regions, top=self._top, scale=self.embedder.model.manifest.scale)
        )
        return [list(islice(predictions, len(crops.boxes))) for crops in frames]


def decide(
    ranking: Ranking,
    accepted: np.ndarray,
    names: Sequence[str],
    regions: Sequence[tuple[Box, int | None, Detection | None]],
    *,
    top: int,
    scale: float | None,
) -> list[Prediction]:
    """A prediction for each row of `ranking`, whose box, track and detection are in `regions`."""
    top = min(top, len(names))
    rows = zip(
        ranking.classes[:, :top].tolist(),
        ranking.scores[:, :top].tolist(),
        ranking.log_total[:, 0].tolist(),
        accepted.tolist(),
        regions,
        strict=True,
    )
    predictions = []
    for classes, scores, log_total, is_named, (box, track, detection) in rows:
        scores = [max(-1.0, min(1.0, score)) for score in scores]
        candidates = tuple(
            Candidate(names[index], score, math.exp(min(0.0, scale * score - log_total)) if scale else None)
            for index, score in zip(classes, scores, strict=True)
        )
        label = candidates[0].label if is_named else None
        predictions.append(Prediction(label, scores[0] if top else 0.0, box, candidates, track, detection))
    return predictions
