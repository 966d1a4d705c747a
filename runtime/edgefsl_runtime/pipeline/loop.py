"""The frame loop: whatever the sources have ready is recognised in one batch."""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing

from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.detection.regions import Crops, Regions
from edgefsl_runtime.pipeline.answering import Answerer
from edgefsl_runtime.pipeline.motion_gate import MotionGate
from edgefsl_runtime.pipeline.predictor import Predictor
from edgefsl_runtime.results.predictions import Prediction, Result
from edgefsl_runtime.sources.feed import Capture, Feed
from edgefsl_runtime.sources.frames import Frame, Notice
from edgefsl_runtime.sources.source import Source

log = logging.getLogger(__name__)

Watch = Generator[Result | Notice | None, None, None]
"""Results and notices as they come, and None every tenth of a second while there are none."""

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

    def preparer(source: Source) -> Callable[[Frame], Crops]:
        if regions.finder and source.is_still:
            return lambda frame: predictor.search(frame.image, regions, current_head())[0]
        own = regions if source.is_still else regions.following()
        if reuse and not source.is_still:
            return MotionGate(own, predictor.size).prepare
        return lambda frame: own.prepare(frame.image, frame.size_wh, predictor.size)

    def answerers_for(head: Head) -> list[Answerer]:
        return [
            Answerer(predictor, head, smooth=smooth and not source.is_still, live=source.is_live) for source in sources
        ]

    any_live = any(source.is_live for source in sources)
    limit = 1 if any_live else predictor.embedder.batch_size
    answerers = answerers_for(head := current_head())
    with Feed(sources, preparer, min_side=regions.decode_side(predictor.size) if reduced else None) as feed:
        while (items := feed.take(limit, timeout=_IDLE_TICK)) is not None:
            if head is not (head := current_head()):
                answerers = answerers_for(head)
            started = time.monotonic()
            captures = [item for item in items if isinstance(item, Capture)]
            answers, seen = _answer(captures, answerers, predictor, head)
            if any_live and seen:
                affordable = int(_LONGEST_BATCH * seen / max(time.monotonic() - started, 1e-6))
                limit = max(1, min(predictor.embedder.batch_size, affordable))
            if not items:
                yield None
            while items:  # taken out one by one, so that a frame's memory goes as soon as the caller is done with it
                item = items.pop(0)
                yield item if isinstance(item, Notice) else _result(item, answers.pop(0))


def results_only(items: Watch) -> Iterator[Result]:
    with closing(items):
        for item in items:
            if isinstance(item, Notice):
                log.warning("%s", item.message)
            elif item is not None:
                yield item


def _answer(
    captures: list[Capture[Crops]], answerers: list[Answerer], predictor: Predictor, head: Head
) -> tuple[list[list[Prediction]], int]:
    """The predictions for each capture, and how many of them the network had to see."""
    questions = [answerers[each.lane].ask(each.prepared, each.frame.time) for each in captures]
    scored = zip(captures, questions, predictor.match([each.unseen for each in questions], head), strict=True)
    answers = [answerers[capture.lane].answer(question, matches) for capture, question, matches in scored]
    return answers, sum(bool(each.fresh) for each in questions)


def _result(capture: Capture[Crops], predictions: list[Prediction]) -> Result:
    frame = capture.frame
    age = time.monotonic() - frame.captured
    return Result(frame.source, frame.index, frame.time, predictions, frame.image, capture.lane, capture.dropped, age)
