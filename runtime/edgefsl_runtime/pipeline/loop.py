"""The frame loop: whatever the sources have ready is recognised in one batch."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing

import numpy as np

from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.detection.regions import Crops, Regions
from edgefsl_runtime.pipeline.answering import Answerer
from edgefsl_runtime.pipeline.following import ObjectFollower, RegionFollower
from edgefsl_runtime.pipeline.predictor import Predictor
from edgefsl_runtime.results.boxes import Detection
from edgefsl_runtime.results.predictions import Prediction, Result
from edgefsl_runtime.sources.feed import Capture, Feed
from edgefsl_runtime.sources.frames import Frame, Notice
from edgefsl_runtime.sources.source import Source

log = logging.getLogger(__name__)

Watch = Generator[Result | Notice | None, None, None]
"""Results and notices as they come, and None every tenth of a second while there are none."""

_Prepared = Crops | list[Prediction]
"""A photo that is searched is named in the same step."""

_IDLE_TICK = 0.1
_LONGEST_BATCH = 0.2  # seconds; on a slow device, a full batch would make every live frame in it old


def recognise(
    sources: Sequence[Source],
    regions: Regions,
    predictor: Predictor,
    current_head: Callable[[], Head],
    *,
    reuse: bool,
    smooth: bool,
    reduced: bool = False,
) -> Watch:
    """With `reduced`, large JPEGs may be decoded small, and `Result.image` is then smaller than the boxes suggest."""

    one_search = threading.Lock()

    def detect(image: np.ndarray) -> list[Prediction]:
        return predictor.detect(image, regions, current_head())

    def search(image: np.ndarray) -> list[Detection]:
        with one_search:  # each takes every core, so several at once would only crowd out the frames
            return list(predictor.search(image, regions, current_head())[0].detections)

    def preparer(source: Source) -> Callable[[Frame], _Prepared]:
        if source.is_still and regions.finder:
            return lambda frame: detect(frame.image)
        if source.is_still:
            return lambda frame: regions.prepare(frame.image, frame.size_wh, predictor.size)
        if regions.finder:
            follower = ObjectFollower(source, regions, predictor.size, search, reuse=reuse)
            return followers.enter_context(closing(follower)).prepare
        return RegionFollower(regions, predictor.size, reuse=reuse).prepare

    def answerers_for(head: Head) -> list[Answerer]:
        return [
            Answerer(predictor, head, smooth=smooth and not source.is_still, live=source.is_live) for source in sources
        ]

    any_live = any(source.is_live for source in sources)
    limit = 1 if any_live else predictor.embedder.batch_size
    answerers = answerers_for(head := current_head())
    min_side = regions.decode_side(predictor.size) if reduced else None
    with ExitStack() as followers, Feed(sources, preparer, min_side=min_side) as feed:
        while (items := feed.take(limit, timeout=_IDLE_TICK)) is not None:
            if head is not (head := current_head()):
                answerers = answerers_for(head)
            started = time.monotonic()
            captures = [item for item in items if isinstance(item, Capture) and isinstance(item.prepared, Crops)]
            answers, seen = _answer(captures, answerers, predictor, head)
            if any_live and seen:
                affordable = int(_LONGEST_BATCH * seen / max(time.monotonic() - started, 1e-6))
                limit = max(1, min(predictor.embedder.batch_size, affordable))
            if not items:
                yield None
            while items:  # taken out one by one, so that a frame's memory goes as soon as the caller is done with it
                if isinstance(item := items.pop(0), Notice):
                    yield item
                else:
                    yield _result(item, answers.pop(0) if isinstance(item.prepared, Crops) else item.prepared)


def results_only(items: Watch) -> Iterator[Result]:
    with closing(items):
        for item in items:
            if isinstance(item, Notice):
                log.warning("%s", item.message)
            elif item is not None:
                yield item


def _answer(
    captures: list[Capture], answerers: list[Answerer], predictor: Predictor, head: Head
) -> tuple[list[list[Prediction]], int]:
    """The predictions for each capture, and how many of them the network had to see."""
    questions = [answerers[each.lane].ask(each.prepared, each.frame.time) for each in captures]
    scored = zip(captures, questions, predictor.match([each.unseen for each in questions], head), strict=True)
    answers = [answerers[capture.lane].answer(question, matches) for capture, question, matches in scored]
    return answers, sum(bool(each.fresh) for each in questions)


def _result(capture: Capture, predictions: list[Prediction]) -> Result:
    frame = capture.frame
    age = time.monotonic() - frame.captured
    return Result(frame.source, frame.index, frame.time, predictions, frame.image, capture.lane, capture.dropped, age)
