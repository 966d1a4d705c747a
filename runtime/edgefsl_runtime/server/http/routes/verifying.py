"""Routes that test and calibrate the gallery on uploaded photos."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, File, Form, HTTPException, UploadFile

from edgefsl_runtime.common.parallel import most_at_once
from edgefsl_runtime.server.http.admission import SPARE_MEMORY
from edgefsl_runtime.server.http.routes.photos import Boxes, Find
from edgefsl_runtime.server.http.schemas import TheService
from edgefsl_runtime.server.http.uploads import PhotosToTeach, Uploads, parse_boxes
from edgefsl_runtime.server.jpegs import encode
from edgefsl_runtime.verification.plot import draw_plot

router = APIRouter(prefix="/api/gallery", tags=["verify"])

Images = Annotated[list[UploadFile], File(description="Photos that were not taught.")]
Names = Annotated[list[str], Form(description="What each photo shows. A name that the gallery lacks is untaught.")]


@router.post("/test")
def test(
    service: TheService, uploads: PhotosToTeach, images: Images, names: Names, roi: Boxes = None, find: Find = None
) -> dict[str, Any]:
    """What `edgefsl gallery test` says, with its plot as a base64 JPEG in `plot`."""
    regions = service.regions_for(parse_boxes(roi), find)
    with _labelled(uploads, names) as photos:
        report = service.recognizer.test(photos, roi=regions, progress=uploads.turn.while_wanted)
    mistakes = tuple(replace(each, source=uploads.names[each.source]) for each in report.mistakes)
    report = replace(report, mistakes=mistakes, notes=tuple(map(uploads.in_senders_words, report.notes)))
    return {**report.to_dict(), "plot": base64.b64encode(encode(draw_plot(report), quality=95)).decode()}


@router.post("/calibration")
def calibrate(
    service: TheService,
    uploads: PhotosToTeach,
    images: Images,
    names: Names,
    max_wrong: Annotated[float, Form(description="In percent of the names given.")],
    roi: Boxes = None,
    find: Find = None,
) -> dict[str, Any]:
    """Set the gallery so that at most `max_wrong` percent of its names are wrong. `status` shows the calibration."""
    regions = service.regions_for(parse_boxes(roi), find)
    with _labelled(uploads, names) as photos:
        made = service.recognizer.calibrate(
            photos, max_wrong=max_wrong, roi=regions, progress=uploads.turn.while_wanted
        )
    return replace(made, notes=tuple(map(uploads.in_senders_words, made.notes))).to_dict()


@router.delete("/calibration")
def remove_calibration(service: TheService) -> dict[str, bool]:
    """Go back to the default operating point."""
    return {"removed": service.recognizer.remove_calibration()}


@contextmanager
def _labelled(uploads: Uploads, names: list[str]) -> Iterator[dict[str, list[str]]]:
    if (count := len(uploads.paths)) != len(names):
        raise HTTPException(400, f"Give one of `names` for each of `images`, not {len(names)} for {count}.")
    photos: dict[str, list[str]] = {}
    for name, path in zip(names, uploads.paths, strict=True):
        photos.setdefault(name, []).append(path)
    with most_at_once(SPARE_MEMORY // (uploads.turn.load.memory or 1)):
        yield photos
