"""The frame loop: whatever the sources have ready is recognised in one batch."""

import time
from collections.abc import Callable, Generator, Sequence

import numpy as np

from edgefsl_runtime.enrollment.head import Head
from edgefsl_runtime.live.regions import Crops, Regions
from edgefsl_runtime.live.stillness import Answer, cells_of
from edgefsl_runtime.predictions import Prediction, Result
from edgefsl_runtime.scorer import Scorer
from edgefsl_runtime.sources.feed import Capture, Feed
from edgefsl_runtime.sources.frames import Frame, Notice
from edgefsl_runtime.sources.source import Source

_Prepared = tuple[Crops, list[np.ndarray] | None]
_IDLE_TICK = 0.1
_LONGEST_BATCH = 0.2  # seconds; on a slow device, a full batch would make every live frame in it old


def recognise(
    sources: Sequence[Source],
    regions: Regions,
    scorer: Scorer,
    current_head: Callable[[], Head],
    *,
    reuse: bool,
    reduced: bool = False,
) -> Generator[Result | Notice | None, None, None]:
    """Results and notices as they come, and None every tenth of a second while there are none.

    With `reduced`, large JPEGs may be decoded small, and `Result.image` is then smaller than the boxes suggest.
    """

    lanes = [regions if source.is_still else regions.following() for source in sources]

    def prepare(lane: int, frame: Frame) -> _Prepared:
        crops = lanes[lane].prepare(frame.image, frame.size_wh, scorer.size)
        return crops, cells_of(crops) if reuse and not sources[lane].is_still else None

    any_live = any(source.is_live for source in sources)
    limit = 1 if any_live else scorer.backend.batch_size
    last: dict[int, Answer] = {}
    head = current_head()
    with Feed(sources, prepare, min_side=regions.decode_side(scorer.size) if reduced else None) as feed:
        while (items := feed.take(limit, timeout=_IDLE_TICK)) is not None:
            if head is not (head := current_head()):
                last.clear()
            started = time.monotonic()
            answers, seen = _answer([item for item in items if isinstance(item, Capture)], last, scorer, head)
            if any_live and seen:
                affordable = int(_LONGEST_BATCH * seen / max(time.monotonic() - started, 1e-6))
                limit = max(1, min(scorer.backend.batch_size, affordable))
            if not items:
                yield None
            while items:  # taken out one by one, so that a frame's memory goes as soon as the caller is done with it
                item = items.pop(0)
                yield item if isinstance(item, Notice) else _result(item, answers.pop(0))


def _answer(
    captures: list[Capture[_Prepared]], last: dict[int, Answer], scorer: Scorer, head: Head
) -> tuple[list[list[Prediction]], int]:
    """The predictions for each capture, and how many of them the network had to see."""
    answers: list[Answer] = []
    changed: list[tuple[Answer, Crops]] = []
    for capture in captures:
        crops, cells = capture.prepared
        answer = last.get(capture.lane)
        if answer is not None and cells is not None and answer.covers(crops.boxes, cells, capture.frame.time):
            answer.reuses += 1
        else:
            answer = last[capture.lane] = Answer(crops.boxes, cells or [], capture.frame.time)
            changed.append((answer, crops))
        answers.append(answer)
    for (answer, _), predictions in zip(changed, scorer.score([crops for _, crops in changed], head), strict=True):
        answer.predictions = predictions
    return [list(answer.predictions) for answer in answers], len(changed)


def _result(capture: Capture[_Prepared], predictions: list[Prediction]) -> Result:
    frame = capture.frame
    age = time.monotonic() - frame.captured
    return Result(frame.source, frame.index, frame.time, predictions, frame.image, capture.lane, capture.dropped, age)
