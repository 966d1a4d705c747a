"""What moves in each of a run of steadied frames, even where it never uncovers what lies behind it."""

import cv2
import numpy as np

from edgefsl_runtime.detection.motion.masks import closed, disc, filled, heaviest, opened

_CHANGED = 18  # levels, above a webcam's noise
_DEEPEST_SHADOW = 0.7
_BRIGHTEST = 1.15  # times the room, where the room was seen in a shadow
# Shares of the pixels that differ between two frames: the least that is a movement, and enough for a reliable flow.
_LEAST_MOVE, _CLEAR_MOVE = 0.004, 0.04
_LEAST_FLOW = 0.6  # pixels
_OF_THE_USUAL_FLOW = 0.2  # anything slower is the holder's body, or flow that has bled into the room
_UNEXPLAINED = 0.65  # of the changed pixels
_LEAST_PIXELS = 50  # to which GrabCut can fit its colour models


class MovingForeground:
    """Optical flow says roughly what moves. The room is what the other frames show there, and the outline is where a
    frame departs from that room. A median over time would not do: a small wave leaves the object in it.

    `frames` are uint8 (N, H, W, 3) BGR, in order, and about 160 pixels on the longer side. Masks are uint8 (H, W).
    """

    def __init__(self, frames: np.ndarray) -> None:
        self._frames = frames
        self._soft = np.stack([cv2.GaussianBlur(frame, (3, 3), 0) for frame in frames])
        self._grey = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in frames]
        usual = np.sort(self._soft, axis=0)[len(frames) // 2]
        self.swept = filled(closed(np.sum([_changed(frame, usual) for frame in self._soft], axis=0) >= 2, 3))
        """The mask of all that moving things ever cover."""
        self._grid = np.indices(frames.shape[1:3], np.float32)[::-1].transpose(1, 2, 0)
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._flow.setFinestScale(1)
        self._flowing = np.stack([self._flow_mask(index) for index in range(len(frames))])
        self._room, self._seen = self._uncovered()

    def rough(self, index: int) -> np.ndarray:
        """A quick mask of the main moving thing in one frame. It is empty if that frame has none."""
        differs = np.where(self._seen, _changed(self._soft[index], self._room), self._flowing[index])
        return filled(heaviest(opened(closed(differs & self.swept, 1), 2), self._flowing[index] + 0.2))

    def mask(self, index: int) -> np.ndarray:
        """`rough`, with its outline drawn to the picture's edges by GrabCut (Rother et al. 2004)."""
        rough = self.rough(index)
        if min(rough.sum(), (1 - rough).sum()) < _LEAST_PIXELS:
            return rough
        labels = np.where(cv2.dilate(rough, disc(6)), cv2.GC_PR_BGD, cv2.GC_BGD).astype(np.uint8)
        labels[rough > 0] = cv2.GC_PR_FGD
        sure = rough & self._flowing[index] & _changed(self._soft[index], self._room)
        labels[cv2.erode(sure & self._seen, disc(1)) + cv2.erode(sure, disc(4)) > 0] = cv2.GC_FGD
        cv2.setRNGSeed(0)  # for its k-means: a clip always gives the same views
        models = np.zeros((2, 1, 65))
        cv2.grabCut(self._frames[index], labels, (0, 0, 0, 0), models[0], models[1], 2, cv2.GC_INIT_WITH_MASK)
        return filled(heaviest(opened(labels & 1, 1)))

    def travel(self) -> float:
        """By how many pixels the moving things lie apart in the middle frame and the one that is least like it."""
        if not self._flowing.any():  # what changed did not move, as at a cut
            return 0.0
        middle = len(self._frames) // 2
        other = int(self._apart(middle).argmax())
        speeds = np.linalg.norm(self._field(middle, other), axis=2)[_changed(self._soft[middle], self._soft[other])]
        return float(np.percentile(speeds, 90)) if len(speeds) else 0.0

    def _apart(self, index: int) -> np.ndarray:
        """(N,): the share of the pixels in which each frame clearly differs from this one."""
        coarse = self._soft[:, ::3, ::3].astype(np.int16)
        return (np.abs(coarse - coarse[index]).max(axis=3) > 2 * _CHANGED).mean(axis=(1, 2))

    def _field(self, index: int, other: int) -> np.ndarray:
        return self._flow.calc(self._grey[index], self._grey[other], None)  # type: ignore[call-overload]

    def _flow_mask(self, index: int) -> np.ndarray:
        """What moves both towards an earlier frame and towards a later one, which leaves out what it uncovers."""
        apart = self._apart(index)
        far = np.flatnonzero(apart > np.clip(0.6 * apart.max(), _LEAST_MOVE, _CLEAR_MOVE))
        masks = []
        for other in (*far[far < index][-1:], *far[far > index][:1]):
            field, changed = self._field(index, other), _changed(self._soft[index], self._soft[other])
            followed = cv2.remap(
                self._soft[other], field + self._grid, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
            )
            # Towards a frame that the object has left, or not yet entered, there is a flow but it explains nothing.
            if (changed & _changed(self._soft[index], followed)).sum() < _UNEXPLAINED * changed.sum():
                speed = np.linalg.norm(field, axis=2)
                masks.append(speed > max(_LEAST_FLOW, _OF_THE_USUAL_FLOW * np.percentile(speed[changed], 60)))
        return np.all(masks, axis=0) & self.swept if masks else np.zeros_like(self.swept)

    def _uncovered(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's median over the frames in which it is at rest, and the mask of where that is the room."""
        resting = np.stack([cv2.dilate(each, disc(1)) for each in self._flowing]) == 0
        count = resting.sum(axis=0)
        ranked = np.sort(np.where(resting[..., None], self._soft, np.uint8(255)), axis=0)
        room = np.take_along_axis(ranked, (np.maximum(count - 1, 0) // 2)[None, ..., None], axis=0)[0]
        # The inside of a plain object looks the same from frame to frame too, but in most of them it is moving.
        alike = np.stack([~_changed(frame, room) for frame in self._soft])
        seen = (alike & resting).sum(axis=0) >= np.maximum(2, 0.5 * (alike | resting).sum(axis=0))
        # Flow also bleeds into a plain wall. A smooth stretch that is mostly room is room throughout.
        smooth = (cv2.morphologyEx(room, cv2.MORPH_GRADIENT, disc(1)).max(axis=2) < _CHANGED) & (count > 0)
        stretches = cv2.connectedComponents(smooth.astype(np.uint8), connectivity=4)[1]
        mostly = np.bincount(stretches.ravel(), seen.ravel()) > 0.6 * np.bincount(stretches.ravel())
        return room, np.where(smooth, mostly[stretches], seen).astype(np.uint8)


def _changed(frame: np.ndarray, other: np.ndarray) -> np.ndarray:
    """bool (H, W): where a uint8 BGR `frame` differs from `other` by more than noise or a shadow."""
    first, second = frame.astype(np.float32), other.astype(np.float32)
    light = (first @ np.ones(3, np.float32) + 1) / (second @ np.ones(3, np.float32) + 1)
    relit = second * light.clip(_DEEPEST_SHADOW, _BRIGHTEST)[..., None]
    blue, green, red = cv2.split(cv2.absdiff(first, relit))
    return np.maximum(np.maximum(blue, green), red) > _CHANGED
