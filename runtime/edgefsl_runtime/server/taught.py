"""One act of teaching, and the report of it that a client gets."""

from dataclasses import dataclass

from edgefsl_runtime.enrollment.collecting import Material
from edgefsl_runtime.enrollment.report import EnrollReport
from edgefsl_runtime.gallery.store import EMPTY_SCENE, Member
from edgefsl_runtime.live.regions import BoxesLike
from edgefsl_runtime.recognizer import Recognizer


@dataclass(frozen=True)
class Taught(EnrollReport):
    message: str = ""
    """The report in words."""
    kept: tuple[str, ...] = ()
    """The digests of the new views."""


def teach(
    recognizer: Recognizer,
    name: str | None,
    material: Material,
    *,
    negative: bool = False,
    roi: BoxesLike | None = None,
    find: bool = False,
) -> Taught:
    """Teach an object, what it is not, or with no name the empty scene."""
    member = Member(name or EMPTY_SCENE, negative or name is None)
    before = set(recognizer.gallery.digests(member))
    if name is None or negative:
        report = recognizer.enroll_negative(name, material, roi=roi, find=find and name is not None)
    else:
        report = recognizer.enroll(name, material, roi=roi, find=find)
    kept = tuple(digest for digest in recognizer.gallery.digests(member) if digest not in before)
    return Taught(**vars(report), message=str(report), kept=kept)
