"""Getting one source's consecutive frames ready for the network, so that it sees only what is new or has changed."""

from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from edgefsl_runtime.detection.cutout import Mattes, cut_out
from edgefsl_runtime.detection.regions import Crops, Regions
from edgefsl_runtime.detection.tracking import Tracker
from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.pipeline.motion_gate import LONGEST_REUSE, SEARCHED_SIDE, MotionGate, is_same
from edgefsl_runtime.pipeline.searching import Searcher
from edgefsl_runtime.results.boxes import Detection
from edgefsl_runtime.sources.frames import USUAL_PERIOD, Frame
from edgefsl_runtime.sources.source import Source

RENAME_PERIOD = 0.25
"""Seconds after which a found object is named again, unless it lies still and looks the same."""
_THUMBNAIL_SIDE = 8
_ANOTHER_LOOK = 10.0  # mean grey levels
_ANOTHER_SIZE = 1.15


class RegionFollower:
    """For fixed regions. While nothing changes, it returns the very same `Crops` again."""

    def __init__(self, regions: Regions, size: int, *, reuse: bool) -> None:
        self._regions, self._size = regions, size
        self._gate = MotionGate() if reuse else None
        self._crops = Crops([], [])

    def prepare(self, frame: Frame) -> Crops:
        crops = self._regions.prepare(frame.image, frame.size_wh, self._size)
        if self._gate is None or self._gate.has_changed(crops, frame.time):
            self._crops = crops
        return self._crops


@dataclass(frozen=True, eq=False)
class _Look:
    """A track as it was last shown to the network."""

    found: Detection
    picture: np.ndarray
    thumbnail: np.ndarray
    time: float

    def holds(self, found: Detection, thumbnail: np.ndarray, time: float) -> bool:
        if time - self.time >= RENAME_PERIOD:
            is_still = found.box == self.found.box and is_same(thumbnail, self.thumbnail)
            return is_still and time - self.time < LONGEST_REUSE
        # Quarters, since a box trembles and lags, which shifts any finer picture.
        quarters = [cv2.resize(each, (2, 2), interpolation=cv2.INTER_AREA) for each in (thumbnail, self.thumbnail)]
        now, then = (np.subtract(each.box[2:], each.box[:2]) for each in (found, self.found))
        return (
            found.truncated == self.found.truncated
            and all(np.maximum(now, then) < _ANOTHER_SIZE * np.minimum(now, then))
            and cv2.absdiff(quarters[0], quarters[1]).mean() < _ANOTHER_LOOK
        )


class ObjectFollower:
    """For found objects. A track that has only moved keeps the very same picture, with its new box."""

    def __init__(
        self,
        source: Source,
        regions: Regions,
        size: int,
        search: Callable[[np.ndarray], list[Detection]],
        *,
        reuse: bool,
    ) -> None:
        self._whole, self._size, self._is_timed = Regions(regions.boxes), size, source.is_timed
        self._gate = MotionGate() if reuse else None
        self._searcher, self._tracker = Searcher(regions, search), Tracker()
        self._mattes: Mattes = WeakKeyDictionary()
        self._looks: dict[int, _Look] = {}
        self._crops = Crops([], [], [])

    def close(self) -> None:
        self._searcher.close()

    def prepare(self, frame: Frame) -> Crops:
        image, gate = frame.image, self._gate
        time = frame.time if self._is_timed else frame.index * USUAL_PERIOD
        changed = gate is None or gate.has_changed(self._whole.prepare(image, frame.size_wh, SEARCHED_SIDE), time)
        found = self._searcher.objects(image, time, changed=changed, live=frame.live)
        tracks = self._tracker.update(found, image, [box for box, _ in self._whole.crop(image)])
        earlier = self._looks if gate else {}
        self._looks = {track: self._look(image, each, earlier.get(track), time) for track, each in tracks.items()}
        if self._looks != earlier or list(tracks.values()) != self._crops.detections:
            pictures = [each.picture for each in self._looks.values()]
            self._crops = Crops([each.box for each in tracks.values()], pictures, list(tracks), list(tracks.values()))
        return self._crops

    def _look(self, image: np.ndarray, found: Detection, last: _Look | None, time: float) -> _Look:
        x1, y1, x2, y2 = found.box
        thumbnail = resize(image[y1:y2, x1:x2], _THUMBNAIL_SIDE)
        if last and last.holds(found, thumbnail, time):
            return last
        return _Look(found, cut_out(image, found, self._size, mattes=self._mattes), thumbnail, time)
