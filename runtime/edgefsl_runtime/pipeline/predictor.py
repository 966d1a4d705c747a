"""From images to predictions: the step that photos and streams share."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest

import numpy as np

from edgefsl_runtime.classifier.confidence import Match
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.common.parallel import map_ahead
from edgefsl_runtime.detection.cutout import cut_out
from edgefsl_runtime.detection.regions import Crops, Regions
from edgefsl_runtime.detection.suppression import reunited, survivors
from edgefsl_runtime.embedding.cascade import Cascade
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.results.boxes import Box, Detection
from edgefsl_runtime.results.predictions import Candidate, Prediction
from edgefsl_runtime.sources.photos import ImageLike, detached, is_one_item, load_image

_IMAGES_AT_ONCE = 64
_ONE_OBJECT = 0.97  # solidity; two that touch may well get the name of one


class Predictor:
    def __init__(self, embedder: Embedder, *, top: int, cascade: Cascade | None = None) -> None:
        self.embedder, self.cascade = embedder, cascade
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

    def predict(self, frames: Sequence[Crops], head: Head) -> list[list[Prediction]]:
        """For each frame, a prediction for each of its regions."""
        scored = zip(frames, self.escalate(frames, self.match(frames, head), head), strict=True)
        return [self.decide(*each, head) for each in scored]

    def detect(self, image: np.ndarray, regions: Regions, head: Head) -> list[Prediction]:
        """The objects that the regions' finder finds in a uint8 BGR frame, named, each once, from left to right."""
        crops, matches = self.search(image, regions, head)
        return self.decide(crops, self.escalate([crops], [matches], head)[0], head)

    def search(self, image: np.ndarray, regions: Regions, head: Head) -> tuple[Crops, list[Match]]:
        """`detect` up to its decisions. A glance that names everything, and shows nothing that touches, is enough."""
        seen: dict[tuple[Box, bool], tuple[np.ndarray, Match]] = {}

        def matched(found: list[Detection]) -> tuple[Crops, list[Match]]:
            keys = [(each.box, each.outline is None) for each in found]
            new = {
                key: cut_out(image, each, self.size) for key, each in zip(keys, found, strict=True) if key not in seen
            }
            (matches,) = self.match([Crops([box for box, _ in new], list(new.values()))], head)
            seen.update(zip(new, zip(new.values(), matches, strict=True), strict=True))
            crops = Crops([each.box for each in found], [seen[key][0] for key in keys], None, found)
            return crops, [seen[key][1] for key in keys]

        if (found := regions.glance(image)) is not None:
            crops, matches = matched(found)
            is_settled = all(each.solidity >= _ONE_OBJECT for each in found)
            if is_settled and all(head.decide(each).status == "named" for each in matches):
                return crops, matches
            if regions.finder and regions.finder.quick:
                return crops, matches
        found = regions.proposals(image)
        found += reunited(found, self.decide(*matched(found), head))
        return matched([found[at] for at in survivors(found, self.decide(*matched(found), head))])

    def match(self, frames: Sequence[Crops], head: Head) -> list[list[Match]]:
        """For each frame, the scores of each of its regions. All the regions run as one batch."""
        images = [image for crops in frames for image in crops.images]
        if not images:
            return [[] for _ in frames]
        ranking = self.embedder.rank(images, head)
        matches = head.matches(ranking)
        if len(head.negatives) > ranking.negatives.shape[1]:
            # Only the nearest few negatives leave the device. If all of those are other objects', one that applies
            # may lie behind them. That is rare enough to embed again.
            for row, last in enumerate(ranking.negative_scores[:, -1].tolist()):
                if last > matches[row].scores[0] > matches[row].negative:
                    (whole,) = head.matches(head.rank(self.embedder.embed([images[row]])))
                    matches[row] = matches[row]._replace(negative=whole.negative)
        remaining = iter(matches)
        return [list(islice(remaining, len(crops.boxes))) for crops in frames]

    def escalate(self, frames: Sequence[Crops], matches: Sequence[Sequence[Match]], head: Head) -> list[list[Match]]:
        """The frames' `matches`, with a cascade's joined scores in place of those that are in doubt. This waits."""
        settled = [list(each) for each in matches]
        doubtful = [(row, at) for row, own in enumerate(settled) for at, each in enumerate(own) if head.in_doubt(each)]
        if self.cascade and doubtful and (joined := head.joined_head(wait=True)):
            images = [frames[row].images[at] for row, at in doubtful]
            for (row, at), match in zip(doubtful, self.cascade.match(images, joined), strict=True):
                settled[row][at] = match
        return settled

    def decide(self, crops: Crops, matches: Sequence[Match], head: Head) -> list[Prediction]:
        """A prediction for each region of one frame."""
        predictions = []
        for match, box, track, detection in zip_longest(matches, crops.boxes, crops.tracks or (), crops.detections):
            candidates = tuple(islice(self._candidates(match, head), self._top))
            status, confidence = head.decide(match, detection.evidence if detection else 0.0)
            label, score = (
                candidates[0].label if status == "named" else None,
                candidates[0].score if candidates else 0.0,
            )
            data = candidates[0].data if status == "named" else {}
            predictions.append(
                Prediction(
                    label, score, box, candidates, track, detection, confidence=confidence, status=status, data=data
                )
            )
        return predictions

    def _candidates(self, match: Match, head: Head) -> Iterator[Candidate]:
        scale = self.embedder.model.manifest.scale
        for index, score in zip(match.classes, match.scores, strict=True):
            probability = math.exp(min(0.0, scale * score - match.log_total)) if scale else None
            name = head.names[index]
            yield Candidate(name, max(-1.0, min(1.0, score)), probability, dict(head.data.get(name, ())))
