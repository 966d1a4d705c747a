"""From images to predictions: the step that photos and streams share."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from edgefsl_runtime.backends.contract import Backend
from edgefsl_runtime.enrollment.head import Head
from edgefsl_runtime.live.regions import Crops, Regions
from edgefsl_runtime.parallel import map_ahead
from edgefsl_runtime.predictions import Prediction, decide
from edgefsl_runtime.sources.photos import ImageLike, detached, is_one_item, load_image

_IMAGES_AT_ONCE = 64


class Scorer:
    def __init__(self, backend: Backend, *, top: int) -> None:
        self.backend = backend
        self.size = backend.model.manifest.size
        self._top = top

    def prepare(self, image: ImageLike, regions: Regions) -> Crops:
        return regions.prepare(*load_image(image, min_side=regions.decode_side(self.size)), self.size)

    def batches(self, images: Iterable[ImageLike]) -> Iterator[list[Crops]]:
        """The whole images, decoded and resized on every core, a bounded number at a time."""
        if is_one_item(images):
            images = [images]  # type: ignore[list-item]
        prepared = map_ahead(lambda image: self.prepare(image, Regions()), detached(images))
        while batch := list(itertools.islice(prepared, _IMAGES_AT_ONCE)):
            yield batch

    def score(self, frames: Sequence[Crops], head: Head) -> list[list[Prediction]]:
        """For each frame, a prediction for each of its regions. All the regions run as one batch."""
        images = [image for crops in frames for image in crops.images]
        regions = [region for crops in frames for region in itertools.zip_longest(crops.boxes, crops.tracks or ())]
        if not images:
            return [[] for _ in frames]
        ranking = self.backend.rank(images, head)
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
                accepted[unsure] = head.accepts(head.rank(self.backend.embed([images[index] for index in unsure])))
        predictions = iter(
            decide(ranking, accepted, head.names, regions, top=self._top, scale=self.backend.model.manifest.scale)
        )
        return [list(itertools.islice(predictions, len(crops.boxes))) for crops in frames]
