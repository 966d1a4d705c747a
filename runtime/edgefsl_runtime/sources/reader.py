"""One way to read any source, and to stay connected to a live one.

A new kind of SOURCE string takes a generator of `Frame`s that raises `Unreachable` when waiting may help, a `Kind` that
`parse_source` gives, and a branch in `read`. Reconnecting and dropping frames are then done for it.
"""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from edgefsl_runtime.common.parallel import map_ahead
from edgefsl_runtime.errors import SourceError
from edgefsl_runtime.sources.camera import read_camera
from edgefsl_runtime.sources.folders import list_photos
from edgefsl_runtime.sources.frames import Frame, Notice, Unreachable
from edgefsl_runtime.sources.photos import load_image, read_photo_and_size
from edgefsl_runtime.sources.playlists import Playout
from edgefsl_runtime.sources.source import Kind, Source

FIRST_RETRY = 0.25
LONGEST_RETRY = 5.0


def read(
    source: Source, *, min_side: int | None = None, playout: Playout | None = None
) -> Generator[Frame | Notice, None, None]:
    """The frames of `source`, in order. A live source is connected to once, and raises when it fails.

    An unreadable photo in a folder gives a notice. `min_side` lets large JPEGs be decoded at reduced size.
    A `playout` that is kept from one connection to the next stops a playlist from repeating itself.
    """
    if source.kind is Kind.PHOTO:
        yield _read_photo(source.location, 0, min_side)
    elif source.kind is Kind.FOLDER:
        yield from _read_folder(source, min_side)
    elif source.kind is Kind.MEMORY:
        start = time.monotonic()
        for index, image in enumerate(source.images):
            yield Frame(load_image(image)[0], source.name, index, time.monotonic() - start, live=source.live)
    elif source.kind in (Kind.CAMERA, Kind.PIPELINE):
        yield from read_camera(source)
    else:
        from edgefsl_runtime.sources.video import read_video  # FFmpeg is slow to load, and photos do not need it

        yield from read_video(source, playout)


def frames_only(items: Iterable[Frame | Notice], tell: Callable[[str], object]) -> Iterator[Frame]:
    """The frames among `items`. `tell` gets each notice's message."""
    for item in items:
        if isinstance(item, Notice):
            tell(item.message)
        else:
            yield item


def stay_connected(source: Source, stop: threading.Event, *, patient: bool) -> Generator[Frame | Notice, None, None]:
    """The frames of a live source across reconnections, with an `offline` notice for each failure.

    Unless `patient`, a source that has never worked raises an error that waiting will not cure: a wrong password, say.
    """
    index, start = 0, None
    delay, playout = FIRST_RETRY, Playout()
    while not stop.is_set():
        try:
            with closing(read(source, playout=playout)) as items:
                earlier = index
                for item in items:
                    delay = FIRST_RETRY
                    if isinstance(item, Frame) and item.live:
                        start = item.captured if start is None else start
                        item = replace(item, index=earlier + item.index, time=item.captured - start)
                        index = item.index + 1
                    elif isinstance(item, Frame):
                        index = -1  # a recording: connecting again would repeat its frames
                    yield item
            return
        except SourceError as error:
            if index < 0 or (index == 0 and not patient and not isinstance(error, Unreachable)):
                raise
            yield Notice(source.name, "offline", f"{error} It is offline; trying again.")
        stop.wait(delay)
        delay = min(2 * delay, LONGEST_RETRY)


def _read_photo(path: str, index: int, min_side: int | None) -> Frame:
    image, size_wh = read_photo_and_size(path, min_side=min_side)
    return Frame(image, path, index, 0.0, full_size_wh=size_wh)


def _read_folder(source: Source, min_side: int | None) -> Iterator[Frame | Notice]:
    def read_or_skip(numbered: tuple[int, str]) -> Frame | Notice:
        index, path = numbered
        try:
            return _read_photo(path, index, min_side)
        except SourceError as error:
            return Notice(path, "skipped", str(error))

    usable = False
    for item in map_ahead(read_or_skip, enumerate(source.photos or map(str, list_photos(Path(source.location))))):
        usable = usable or isinstance(item, Frame)
        yield item
    if not usable and not source.photos:
        raise SourceError(f"{source.name} holds no readable photo. Videos have to be named one by one.")
