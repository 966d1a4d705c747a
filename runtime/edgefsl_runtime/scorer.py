"""From prepared regions to predictions: the step that photos and streams share."""

import itertools
from collections.abc import Sequence

from edgefsl_runtime.backends.contract import Backend
from edgefsl_runtime.enrollment.head import Head
from edgefsl_runtime.live.regions import Crops
from edgefsl_runtime.predictions import Prediction, decide


class Scorer:
    def __init__(self, backend: Backend, *, top: int) -> None:
        self.backend = backend
        self.size = backend.model.manifest.size
        self._top = top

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
