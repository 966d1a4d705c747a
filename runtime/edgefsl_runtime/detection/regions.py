"""Which parts of a frame are looked at."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from edgefsl_runtime.detection.cutout import Mattes, cut_out
from edgefsl_runtime.detection.plain import Detection, locate
from edgefsl_runtime.detection.tracking import Tracker
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.results.boxes import Box

BoxesLike = Sequence[float] | Sequence[Sequence[float]] | np.ndarray


@dataclass(frozen=True)
class Crops:
    """The regions of one frame, ready for the network."""

    boxes: list[Box]
    images: list[np.ndarray]
    """uint8 (size, size, 3) BGR."""
    tracks: list[int] | None = None
    """For found objects in a run of frames, a number that each keeps while it stays in view."""


@dataclass(frozen=True)
class Regions:
    """Fixed boxes, or with None the whole frame. With `find`, the objects that are found inside them."""

    boxes: tuple[Box, ...] | None = None
    find: bool = False
    tracker: Tracker | None = field(default=None, compare=False)
    mattes: Mattes | None = field(default=None, compare=False)

    @classmethod
    def of(cls, roi: BoxesLike | None, *, find: bool = False) -> "Regions":
        """From one x1, y1, x2, y2 box or an (N, 4) array of them."""
        if roi is None:
            return cls(None, find)
        try:
            corners = np.asarray(roi, float)
        except (TypeError, ValueError, OverflowError):
            corners = np.full(1, np.nan)
        if corners.size and (corners.ndim not in (1, 2) or corners.shape[-1] != 4 or not (abs(corners) < 1e9).all()):
            raise InputError("A box is four numbers: x1, y1, x2, y2 in pixels.")
        if corners.size and corners.max() <= 1 and (corners > 0).any():
            raise InputError("A box is in pixels, and these look like fractions. Multiply them by the frame's size.")
        boxes = tuple(
            (round(x1), round(y1), round(x2), round(y2)) for x1, y1, x2, y2 in corners.reshape(-1, 4).tolist()
        )
        for box in boxes:
            if box[2] <= box[0] or box[3] <= box[1]:
                raise InputError(
                    f"The box {_show(box)} has no area. Give x1,y1,x2,y2 in pixels, with x2 > x1 and y2 > y1."
                )
        return cls(boxes, find)

    @classmethod
    def one(cls, roi: BoxesLike | None) -> "Regions":
        regions = cls.of(roi)
        if regions.boxes is not None and len(regions.boxes) != 1:
            raise InputError("Give one box here. For any number of them, use predict_regions.")
        return regions

    def following(self) -> "Regions":
        """The regions for one source's consecutive frames, in which found objects are tracked."""
        return replace(self, tracker=Tracker(), mattes=WeakKeyDictionary()) if self.find else self

    def decode_side(self, size: int) -> int | None:
        """The side down to which a JPEG may be decoded. A box may be small, so with boxes all pixels are needed."""
        return size * 3 // 2 if self.boxes is None and not self.find else None

    def crop(self, image: np.ndarray, size_wh: tuple[int, int]) -> list[tuple[Box, np.ndarray]]:
        """Each box, clipped to the frame, and the pixels in it."""
        width, height = size_wh
        if self.boxes is None:
            return [((0, 0, width, height), image)]
        crops = []
        for box in self.boxes:
            x1, y1, x2, y2 = clipped = (max(box[0], 0), max(box[1], 0), min(box[2], width), min(box[3], height))
            if x2 <= x1 or y2 <= y1:
                raise InputError(f"The box {_show(box)} lies outside the {width}×{height} frame.")
            crops.append((clipped, image[y1:y2, x1:x2]))
        return crops

    def search(self, image: np.ndarray, size_wh: tuple[int, int]) -> dict[int, Detection]:
        """The objects inside the boxes, by track number if they are followed and else by position."""
        found: list[Detection] = []
        for box, pixels in self.crop(image, size_wh):
            earlier = list(found)  # boxes may overlap, and an object in both is still one
            found += [each for each in locate(pixels, box[:2]) if not any(map(each.coincides, earlier))]
        return self.tracker.update(found) if self.tracker else dict(enumerate(found))

    def prepare(self, image: np.ndarray, size_wh: tuple[int, int], size: int) -> Crops:
        if self.find:
            found = self.search(image, size_wh)
            images = [cut_out(image, each, size, mattes=self.mattes) for each in found.values()]
            return Crops([each.box for each in found.values()], images, list(found) if self.tracker else None)
        crops = self.crop(image, size_wh)
        return Crops([box for box, _ in crops], [resize(pixels, size) for _, pixels in crops])


def _show(box: Box) -> str:
    return ",".join(map(str, box))
