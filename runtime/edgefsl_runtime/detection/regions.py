"""Which parts of a frame are looked at."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from edgefsl_runtime.detection.cutout import cut_out, picture_of
from edgefsl_runtime.detection.finder import Finder
from edgefsl_runtime.detection.plain import survey
from edgefsl_runtime.detection.suppression import distinct
from edgefsl_runtime.detection.tracking import Tracker
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.results.boxes import Box, Detection, area, overlap

BoxesLike = Sequence[float] | Sequence[Sequence[float]] | np.ndarray
_DOMINANT = 2.0  # times the prominence of the next object


@dataclass(frozen=True)
class Crops:
    """The regions of one frame, ready for the network."""

    boxes: list[Box]
    images: list[np.ndarray]
    """uint8 (size, size, 3) BGR."""
    tracks: list[int] | None = None
    """For found objects in a run of frames, a number that each keeps while it stays in view."""
    detections: Sequence[Detection] = ()

    @property
    def keys(self) -> Sequence[int]:
        """What tells each region from frame to frame: its track, or else its position."""
        return range(len(self.boxes)) if self.tracks is None else self.tracks


@dataclass(frozen=True)
class Regions:
    """Fixed boxes, or with None the whole frame. With a finder, the objects that are found inside them."""

    boxes: tuple[Box, ...] | None = None
    finder: Finder | None = None
    tracker: Tracker | None = field(default=None, compare=False)

    @classmethod
    def of(cls, roi: BoxesLike | None, finder: Finder | None = None) -> "Regions":
        """From one x1, y1, x2, y2 box or an (N, 4) array of them."""
        if roi is None:
            return cls(None, finder)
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
        return cls(boxes, finder)

    @classmethod
    def one(cls, roi: BoxesLike | None) -> "Regions":
        regions = cls.of(roi)
        if regions.boxes is not None and len(regions.boxes) != 1:
            raise InputError("Give one box here. For any number of them, use predict_regions.")
        return regions

    @property
    def is_whole(self) -> bool:
        return self.boxes is None and self.finder is None

    def following(self) -> "Regions":
        """The regions for one source's consecutive frames, in which found objects are tracked."""
        return replace(self, tracker=Tracker()) if self.finder else self

    def decode_side(self, size: int) -> int | None:
        """The side down to which a JPEG may be decoded. A box may be small, so with boxes all pixels are needed."""
        return size * 3 // 2 if self.is_whole else None

    def crop(self, image: np.ndarray, size_wh: tuple[int, int] | None = None) -> list[tuple[Box, np.ndarray]]:
        """Each box, clipped to the frame, and the pixels in it. `size_wh` is that of a photo decoded small."""
        width, height = size_wh or image.shape[1::-1]
        if self.boxes is None:
            return [((0, 0, width, height), image)]
        crops = []
        for box in self.boxes:
            x1, y1, x2, y2 = clipped = (max(box[0], 0), max(box[1], 0), min(box[2], width), min(box[3], height))
            if x2 <= x1 or y2 <= y1:
                raise InputError(f"The box {_show(box)} lies outside the {width}×{height} frame.")
            crops.append((clipped, image[y1:y2, x1:x2]))
        return crops

    def is_plain(self, image: np.ndarray) -> bool:
        """Whether every box shows a plain surface, on which whatever stands out is an object."""
        return all(survey(pixels)[1] for _, pixels in self.crop(image))

    def glance(self, image: np.ndarray) -> list[Detection] | None:
        """The objects inside the boxes, if this frame allows that quickly enough for every frame. Otherwise None."""
        return self._gather(image, self.finder.glance) if self.finder else []

    def proposals(self, image: np.ndarray) -> list[Detection]:
        """All that may be an object inside the boxes. It may take long, and naming has to choose among them."""
        return (self.finder and self._gather(image, self.finder.find)) or []

    def objects(self, image: np.ndarray) -> list[Detection]:
        """The likely objects inside the boxes, each once, where there are no names to choose by."""
        found = self.glance(image)
        return distinct(self.proposals(image)) if found is None else found

    def _gather(
        self, image: np.ndarray, look: Callable[[np.ndarray], list[Detection] | None]
    ) -> list[Detection] | None:
        found: list[Detection] = []
        for box, pixels in self.crop(image):
            if (inside := look(pixels)) is None:
                return None
            # Boxes may overlap, and an object in both is still one. Suppression sees to those with no outline.
            inside = [each.moved(*box[:2]) for each in inside]
            found += [each for each in inside if not any(_coincide(each, earlier) for earlier in found)]
        return found

    def search(self, image: np.ndarray) -> dict[int, Detection]:
        """The `objects`, by track number if they are followed and else by position."""
        found = self.objects(image)
        return (
            self.tracker.update(found, image, [box for box, _ in self.crop(image)])
            if self.tracker
            else dict(enumerate(found))
        )

    def pictures(self, image: np.ndarray) -> list[np.ndarray]:
        """The picture of every object that is found, or if there is none, the pixels of each box."""
        found = [picture_of(image, each) for each in self.search(image).values()]
        return found or [pixels for _, pixels in self.crop(image)]

    def pointed_at(self, image: np.ndarray) -> list[np.ndarray]:
        """One picture for each box that a user drew: the outlined object that fills it, or else its pixels."""
        if self.boxes is None and (main := main_object(self.objects(image))):
            return [picture_of(image, main)]
        # Only an outline improves on a drawn box. It is sought in the whole frame, as a tight box shows no surface.
        found = Regions(None, self.finder).glance(image) or []
        pictures = []
        for box, pixels in self.crop(image):
            inside = [each for each in found if overlap(each.box, box) > 0.8 and 0.3 < area(each.box) / area(box) < 1.5]
            pictures.append(picture_of(image, inside[0]) if len(inside) == 1 else pixels)
        return pictures

    def prepare(self, image: np.ndarray, size_wh: tuple[int, int], size: int) -> Crops:
        if self.finder:
            found = self.objects(image)
            images = [cut_out(image, each, size) for each in found]
            return Crops([each.box for each in found], images, None, found)
        crops = self.crop(image, size_wh)
        return Crops([box for box, _ in crops], [resize(pixels, size) for _, pixels in crops])


RegionsLike = BoxesLike | Regions | None


def main_object(found: Iterable[Detection]) -> Detection | None:
    """The only object, or the one that is far more prominent than the others."""
    ranked = sorted(found, key=lambda each: -each.prominence)
    if not ranked or (len(ranked) > 1 and ranked[0].prominence < _DOMINANT * ranked[1].prominence):
        return None
    return ranked[0]


def _coincide(one: Detection, other: Detection) -> bool:
    """Whether most of the smaller of two objects lies inside the other."""
    if one.outline is None and other.outline is None:
        return False
    shared = cv2.intersectConvexConvex(one.polygon, other.polygon)[0]
    return 2 * shared > min(cv2.contourArea(one.polygon), cv2.contourArea(other.polygon))


def _show(box: Box) -> str:
    return ",".join(map(str, box))
