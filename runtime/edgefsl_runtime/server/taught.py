"""One act of teaching, and the report of it that a client gets."""

from dataclasses import dataclass, replace

import numpy as np

from edgefsl_runtime.detection.plain import locate
from edgefsl_runtime.detection.regions import BoxesLike, Regions
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.enrollment.collecting import EnrollInput
from edgefsl_runtime.enrollment.report import EnrollReport
from edgefsl_runtime.enrollment.subject import picture_of
from edgefsl_runtime.gallery.store import EMPTY_SCENE, Member
from edgefsl_runtime.recognizer import Recognizer
from edgefsl_runtime.results.boxes import Box, area, overlap


@dataclass(frozen=True)
class EnrollResponse(EnrollReport):
    message: str = ""
    """The report in words."""
    kept: tuple[str, ...] = ()
    """The digests of the new views."""


def picture_in(image: np.ndarray, box: Box, *, find: bool) -> np.ndarray:
    """What to learn from a box of a frame. With `find`, that is the object that fills it, cut out as found ones are."""
    [(box, pixels)] = Regions((box,)).crop(image, (image.shape[1], image.shape[0]))
    found = locate(image) if find else []
    inside = [each for each in found if overlap(each.box, box) > 0.8 and 0.3 < area(each.box) / area(box) < 1.5]
    return picture_of(image, inside[0]) if len(inside) == 1 else pixels


def teach(
    recognizer: Recognizer,
    name: str | None,
    material: EnrollInput,
    *,
    negative: bool = False,
    roi: BoxesLike | None = None,
    find: bool = False,
    embedder: Embedder | None = None,
) -> EnrollResponse:
    """Teach an object, what it is not, or with no name the empty scene. `backend` embeds an object's views."""
    member = Member(name or EMPTY_SCENE, negative or name is None)
    before = set(recognizer.gallery.digests(member))
    if member.negative:
        report = recognizer.enroll_negative(name, material, roi=roi, find=find)
    else:
        enroller = replace(recognizer.enroller, embedder=embedder or recognizer.embedder)
        [report] = enroller.teach([(member, material)], Regions.of(roi, find=find), seconds=None, progress=iter)
    kept = tuple(digest for digest in recognizer.gallery.digests(member) if digest not in before)
    return EnrollResponse(**vars(report), message=str(report), kept=kept)
