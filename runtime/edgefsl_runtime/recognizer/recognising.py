"""A recogniser's methods that name what photos and streams show."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from edgefsl_runtime.classifier.joining import joined_model
from edgefsl_runtime.detection.regions import BoxesLike, Regions, RegionsLike
from edgefsl_runtime.pipeline.counting import ObjectCounter
from edgefsl_runtime.pipeline.events import LINGER, SETTLE, EventDebouncer, debounce
from edgefsl_runtime.pipeline.loop import Watch, recognise, results_only
from edgefsl_runtime.recognizer.base import RecognizerBase
from edgefsl_runtime.results.events import Event
from edgefsl_runtime.results.predictions import Prediction, Result
from edgefsl_runtime.sources.photos import ImageLike, load_image
from edgefsl_runtime.sources.source import SourceLike, parse_sources


class Recognising(RecognizerBase):
    def predict(self, image: ImageLike, *, roi: BoxesLike | None = None) -> Prediction:
        """Name what the image shows, or what one x1, y1, x2, y2 box of it does."""
        return self.predict_regions(image, roi=Regions.one(roi))[0]

    def predict_regions(self, image: ImageLike, *, roi: RegionsLike = None, find: bool = False) -> list[Prediction]:
        """A prediction for each of (N, 4) x1, y1, x2, y2 boxes, such as a detector gives."""
        if (regions := self.regions(roi, find=find)).finder:
            return self._predictor.detect(load_image(image)[0], regions, self._head())
        return self._predictor.predict([self._predictor.prepare(image, regions)], self._head())[0]

    def predict_batch(self, images: Iterable[ImageLike]) -> list[Prediction]:
        head = self._head()
        return [
            regions[0] for batch in self._predictor.batches(images) for regions in self._predictor.predict(batch, head)
        ]

    def embed(self, images: Iterable[ImageLike]) -> np.ndarray:
        """float32 (N, D) unit rows, in the backbone's own space. A cascade gives both networks' values."""
        self._require_open()
        embed = (self.cascade or self.embedder).embed
        batches = [embed([crops.images[0] for crops in batch]) for batch in self._predictor.batches(images)]
        return np.concatenate([np.zeros((0, joined_model(self.model).manifest.dimension), np.float32), *batches])

    def stream(
        self, *sources: SourceLike, roi: RegionsLike = None, find: bool = False, reuse: bool = True
    ) -> Iterator[Result]:
        """Results for one or many sources: every frame of a file, and the newest of a live source, which reconnects.

        With `reuse`, a frame in which nothing has changed takes the last answer without running the network.
        """
        return results_only(self.watch(*sources, roi=roi, find=find, reuse=reuse))

    def events(
        self,
        *sources: SourceLike,
        roi: RegionsLike = None,
        find: bool = False,
        reuse: bool = True,
        settle: float = SETTLE,
        linger: float = LINGER,
        counter: ObjectCounter | None = None,
    ) -> Generator[Event, None, None]:
        """One `appeared` and one `left` for each presentation of an object, and cameras' `offline` and `online`.

        A name has to prevail for `settle` seconds to appear, and to be gone for `linger` seconds to leave.
        An object that gets no name gives `unknown`. A `counter` keeps running totals, and if it has a line, objects
        are found and give `crossed`.
        """
        parsed = parse_sources(sources)
        debouncer = EventDebouncer(parsed, settle=settle, linger=linger, counter=counter)
        has_line = counter is not None and any(map(counter.line, range(len(parsed))))
        return debounce(self.watch(*parsed, roi=roi, find=find or has_line, reuse=reuse), debouncer)

    def count(
        self, *sources: SourceLike, line: Sequence[float] | None = None, roi: RegionsLike = None, find: bool = False
    ) -> ObjectCounter:
        """Watch to the end, and give the totals of the objects that appeared, or that crossed x1, y1, x2, y2."""
        counter = ObjectCounter(line)
        deque(self.events(*sources, roi=roi, find=find, counter=counter), maxlen=0)
        return counter

    def watch(
        self,
        *sources: SourceLike,
        roi: RegionsLike = None,
        find: bool = False,
        reuse: bool = True,
        reduced: bool = False,
    ) -> Watch:
        """`stream`, with notices of sources that go offline, and None ten times a second while nothing arrives."""
        self._head()
        parsed, regions = parse_sources(sources), self.regions(roi, find=find)
        head = partial(self._head, wait=False)
        return recognise(parsed, regions, self._predictor, head, reuse=reuse, smooth=self._smooth, reduced=reduced)
