"""Teaching from a run of frames: a video, a camera, or what a window or a server is showing."""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from edgefsl_runtime.detection.cutout import picture_of
from edgefsl_runtime.detection.regions import Regions, main_object
from edgefsl_runtime.embedding.views import Shot
from edgefsl_runtime.enrollment.enroller import Enroller
from edgefsl_runtime.enrollment.picking import ViewPicker
from edgefsl_runtime.enrollment.report import EnrollReport
from edgefsl_runtime.enrollment.subject import ADVICE
from edgefsl_runtime.errors import EdgeFSLError, InputError, SourceError
from edgefsl_runtime.imaging.outline import outline_of
from edgefsl_runtime.sources.photos import ImageLike, load_image

_LIVE_RATE = 12  # frames a second that are taken from a camera; a second's worth may wait
_LIVE_STRETCH = 3  # of which the sharpest is embedded ahead
_MOST_TRACKS = 4
NOTHING_MOVED = (
    "No moving object was seen, so the whole scene was learnt. Unless the object fills the picture, "
    "undo this and teach it again while you move it from side to side."
)


class EnrollmentSession:
    """Is fed any number of frames in bounded memory, and keeps a few views. Nothing is stored before `finish`.

    Feed it from one thread, with either `add` or `offer`. Any thread may stop, cancel or finish it.
    Leaving it as a context manager cancels it, unless it has been finished, and waits for its thread.
    """

    def __init__(
        self, enroller: Enroller, regions: Regions, *, negative: bool = False, source: str = "The camera"
    ) -> None:
        self.frames = 0
        self.skipped: Sequence[str] = ()
        self.advice: str | None = None
        self.stopped = threading.Event()
        """Set once it takes no more frames."""
        self._enroller, self._regions, self._negative, self._source = enroller, regions.following(), negative, source
        self._follows = regions.finder is not None and not negative  # all that is found in a negative is negative
        self._outlines = regions.finder is None and not negative and len(regions.boxes or ()) <= 1
        self._pickers: dict[int, ViewPicker] = {}
        self._cluttered = ViewPicker(enroller.embedder)  # the whole frames in which a finder may be misled
        self._seen: Counter[int] = Counter()
        self._prominence: defaultdict[int, float] = defaultdict(float)
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="edgefsl-enroll")
        self._backlog: deque[Future[None]] = deque()
        self._error: BaseException | None = None
        self._due, self._stretch = 0.0, 1

    def __enter__(self) -> "EnrollmentSession":
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()
        self._worker.shutdown()

    def add(self, image: ImageLike) -> None:
        """Look at the next frame of a recording, now."""
        if not self.stopped.is_set():
            self._look(load_image(image)[0])

    def offer(self, image: np.ndarray) -> None:
        """Hand over a camera's newest frame, and do not reuse its array. This never waits: a thread looks at some."""
        with self._lock:
            while self._backlog and self._backlog[0].done():
                self._backlog.popleft()
            if (now := time.monotonic()) < self._due or len(self._backlog) >= _LIVE_RATE or self.stopped.is_set():
                return
            self._due = max(self._due, now - 0.5 / _LIVE_RATE) + 1 / _LIVE_RATE
            # Where a frame gives several pictures, they must not compete for being the sharpest.
            if self._follows or not (self._negative or len(self._regions.boxes or ()) > 1):
                self._stretch = _LIVE_STRETCH
            self._backlog.append(self._worker.submit(self._look_and_embed, image))

    def stop(self) -> None:
        """Take no more frames."""
        with self._lock:
            self.stopped.set()
            self._worker.shutdown(wait=False)

    def cancel(self, error: EdgeFSLError | None = None) -> None:
        """Learn nothing. A later `finish` raises `error`."""
        self._error = self._error or error or InputError("Teaching was cancelled, so nothing was learnt.")
        self.stop()

    def finish(self, name: str | None, *, allow_twin: bool = False) -> EnrollReport:
        """Store the views under `name`, as one change. A negative session takes None for the empty scene.

        If the name is refused, the frames are kept, and it can be finished with another.
        """
        member = self._enroller.member(name, negative=self._negative)
        return self._enroller.enroll([(member, self)], allow_twin=allow_twin)[0]

    def shots(self) -> list[Shot]:
        """Stop, and choose the views."""
        self.stop()
        self._worker.shutdown()
        if self._error:
            raise self._error
        # Something that lay there all along is the main object only until the real one is brought in.
        leading = [track for track, picker in self._pickers.items() if 2 * picker.frames > self._seen[track]]
        picker = self._pickers[max(leading, key=self._prominence.__getitem__)] if leading else None
        if 2 * self._cluttered.frames > self.frames:
            # What moves is the surest sign of what is meant, and the whole frame teaches more than a scrap of it.
            shots = self._cluttered.pick(outline=True)
            if shots and (outline_of(shots[0].jpeg()) is not None or not picker or 2 * picker.frames < self.frames):
                return shots
        if picker and (shots := picker.pick(outline=self._outlines)):
            # Whoever drew a box has said where the object is.
            self.advice = NOTHING_MOVED if picker.saw_no_motion and self._regions.is_whole else None
            return shots
        if self._follows:
            raise SourceError(f"{self._source} showed no object that stands out as the one to learn. {ADVICE}")
        if not self.frames:
            raise SourceError(f"{self._source} gave no frame before teaching ended, so nothing was learnt.")
        raise SourceError(f"{self._source} gave no usable frame: all were black. Check the light and the lens cover.")

    def _look(self, image: np.ndarray) -> ViewPicker | None:
        """Give the frame's picture to the picker of its track, and return that. With no finder there is one track."""
        self.frames += 1
        if not self._follows:
            for picture in self._regions.pictures(image):
                self._picker(0).add(picture)
            return self._pickers.get(0)
        if not self._regions.is_plain(image):
            self._cluttered.add(self._regions.crop(image)[0][1])
        tracks = self._regions.search(image)
        self._seen.update(tracks.keys())
        if (main := main_object(tracks.values())) is None:
            return None
        track = next(number for number, found in tracks.items() if found is main)
        self._prominence[track] += main.prominence
        self._picker(track).add(picture_of(image, main))
        return self._pickers[track]

    def _look_and_embed(self, image: np.ndarray) -> None:
        try:
            picker = None if self._error else self._look(load_image(image)[0])
            if picker and self._stretch > 1 and len(self._backlog) <= _LIVE_STRETCH and not self.stopped.is_set():
                picker.embed_ahead()
        except Exception as error:  # raised again by `finish`
            self._error = self._error or error
            self.stop()

    def _picker(self, track: int) -> ViewPicker:
        if track not in self._pickers:
            if len(self._pickers) == _MOST_TRACKS:
                del self._pickers[min(self._pickers, key=self._prominence.__getitem__)]
            self._pickers[track] = ViewPicker(self._enroller.embedder, allow_dark=self._negative, stretch=self._stretch)
        return self._pickers[track]
