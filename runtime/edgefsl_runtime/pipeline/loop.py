"""The frame loop: whatever the sources have ready is recognised in one batch."""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.detection.regions import Crops, Regions
from edgefsl_runtime.pipeline.motion_gate import MotionGate
from edgefsl_runtime.pipeline.predictor import Predictor
from edgefsl_runtime.pipeline.smoothing import ScoreSmoother
from edgefsl_runtime.results.predictions import Prediction, Result
from edgefsl_runtime.sources.feed import Capture, Feed
from edgefsl_runtime.sources.frames import Frame, Notice
from edgefsl_runtime.sources.source import Source

log = logging.getLogger(__name__)

Watch = Generator[Result | Notice | None, None, None]
"""Results and notices as they come, and None every tenth of a second while there are none."""

_IDLE_TICK = 0.1
_LONGEST_BATCH = 0.2  # seconds; on a slow device, a full batch would make every live frame in it old


@dataclass
class _Answer:
    crops: Crops
    time: float
    smoother: ScoreSmoother | None
    predictions: list[Prediction] = field(default_factory=list)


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
        own = regions if source.is_still else regions.following()
        if reuse and not source.is_still:
            return MotionGate(own, predictor.size).prepare
        return lambda frame: own.prepare(frame.image, frame.size_wh, predictor.size)

    any_live = any(source.is_live for source in sources)
    limit = 1 if any_live else predictor.embedder.batch_size
    last: dict[int, _Answer] = {}
    smoothed = [smooth and not source.is_still for source in sources]
    head = current_head()
    with Feed(sources, preparer, min_side=regions.decode_side(predictor.size) if reduced else None) as feed:
        while (items := feed.take(limit, timeout=_IDLE_TICK)) is not None:
            if head is not (head := current_head()):
                last.clear()
            started = time.monotonic()
            captures = [item for item in items if isinstance(item, Capture)]
            answers, seen = _answer(captures, last, smoothed, predictor, head)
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
    captures: list[Capture[Crops]], last: dict[int, _Answer], smoothed: list[bool], predictor: Predictor, head: Head
) -> tuple[list[list[Prediction]], int]:
    """The predictions for each capture, and how many of them the network had to see."""
    answers, changed = [], []
    for capture in captures:
        if (before := last.get(capture.lane)) is None or before.crops is not capture.prepared:
            smoother = before.smoother if before else ScoreSmoother(head) if smoothed[capture.lane] else None
            last[capture.lane] = _Answer(capture.prepared, capture.frame.time, smoother)
            changed.append(last[capture.lane])
        answers.append(last[capture.lane])
    for answer, matches in zip(changed, predictor.match([each.crops for each in changed], head), strict=True):
        if answer.smoother:
            matches = answer.smoother.update(matches, answer.crops.tracks, answer.time)
        answer.predictions = predictor.decide(answer.crops, matches, head)
    return [list(answer.predictions) for answer in answers], len(changed)


def _result(capture: Capture[Crops], predictions: list[Prediction]) -> Result:
    frame = capture.frame
    age = time.monotonic() - frame.captured
    return Result(frame.source, frame.index, frame.time, predictions, frame.image, capture.lane, capture.dropped, age)
