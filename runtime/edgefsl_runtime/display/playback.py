"""Sending a stream's results to a window and to video files."""

import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.display.overlay import RateMeter, annotate
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.pipeline.counting import ObjectCounter
from edgefsl_runtime.pipeline.loop import Watch
from edgefsl_runtime.recognizer import Recognizer
from edgefsl_runtime.results.predictions import Result
from edgefsl_runtime.sources.frames import Notice
from edgefsl_runtime.sources.source import Source

_PHOTO_SECONDS = 1.0


def play(
    items: Watch,
    sources: Sequence[Source],
    recognizer: Recognizer,
    *,
    regions: Regions | None = None,
    show: bool = False,
    save: Path | None = None,
    counter: ObjectCounter | None = None,
) -> Generator[Result | Notice, None, None]:
    """Pass on what `Recognizer.watch` gives for `sources`, showing and saving it, until it ends or the user quits.

    With many sources, OUT.mp4 becomes OUT-1.mp4, OUT-2.mp4 and so on. In a window, a file plays at its own speed.
    """
    with ExitStack() as outputs:
        outputs.enter_context(closing(items))
        window = None
        if show:
            from edgefsl_runtime.display.window import Window

            window = outputs.enter_context(Window(recognizer, regions or Regions()))
        recorders = []
        if save is not None:
            from edgefsl_runtime.display.recorder import Recorder

            recorders = [outputs.enter_context(Recorder(path)) for path in _video_paths(save, sources)]
        meters = [RateMeter() for _ in sources]
        paced = not any(source.is_live for source in sources)
        start = None
        for item in items:
            pause = 0.0
            if isinstance(item, Result) and (window or recorders):
                is_photo = sources[item.lane].is_still
                at = item.frame * _PHOTO_SECONDS if is_photo else item.time
                meters[item.lane].tick()
                status = f"{meters[item.lane].rate:.0f} fps on {recognizer.device}"
                line = counter.line(item.lane) if counter else None
                status = f"Counted {counter.describe(item.lane)}\n{status}" if counter else status
                if recorders:
                    recorders[item.lane].write(annotate(item, status, line=line), at)
                if window:
                    window.show(replace(item, source=sources[item.lane].name), status, line=line)
                    start = start or time.monotonic()
                    pause = start + at + is_photo * _PHOTO_SECONDS - time.monotonic() if paced else 0.0
            elif isinstance(item, Notice) and window:
                window.notify(item)
            if item is not None:
                yield item
            if window and not window.poll(pause):
                return


def _video_paths(save: Path, sources: Sequence[Source]) -> list[Path]:
    paths = [save.with_stem(f"{save.stem}-{n}") for n in range(1, len(sources) + 1)] if len(sources) > 1 else [save]
    for path in filter(Path.is_file, paths):
        if any(not each.is_live and each.location and path.samefile(each.location) for each in sources):
            raise InputError(f"Saving to {path} would overwrite a source. Choose another file.")
    return paths
