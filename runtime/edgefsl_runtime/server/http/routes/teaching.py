"""Routes that teach what the cameras see, or have seen."""

import asyncio
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from pydantic import Field

from edgefsl_runtime.errors import SourceError
from edgefsl_runtime.server.camera import Camera
from edgefsl_runtime.server.http import schemas
from edgefsl_runtime.server.http.schemas import CameraTeaching, EnrollResponse, TheCamera, TheService
from edgefsl_runtime.server.http.uploads import within_limit
from edgefsl_runtime.server.jpegs import encode
from edgefsl_runtime.server.service import Service
from edgefsl_runtime.server.sessions import CameraSession
from edgefsl_runtime.server.unknowns import Unknown

router = APIRouter(prefix="/api")


class Lesson(CameraTeaching):
    sender: str | None = Field(
        default=None, max_length=64, description="Who holds the button. Their earlier lesson, if any, is cancelled."
    )


@router.post("/cameras/{camera}/enroll", tags=["teach"])
async def enroll_from_camera(service: TheService, camera: TheCamera, teaching: schemas.TimedTeaching) -> EnrollResponse:
    """Teach what the camera sees for a few seconds."""
    running = await asyncio.to_thread(_start, service, camera, teaching, teaching.seconds)
    return EnrollResponse.of(await asyncio.wrap_future(running.report))


@router.post("/cameras/{camera}/lessons", tags=["teach"], status_code=201)
def start_lesson(service: TheService, camera: TheCamera, lesson: Lesson) -> dict[str, str]:
    """Start watching the camera, as when a button is pressed. Nothing is learnt until the lesson is finished."""
    return {"lesson": _start(service, camera, lesson, None, lesson.sender).id}


@router.post("/lessons/{lesson}/finish", tags=["teach"])
async def finish_lesson(service: TheService, lesson: str) -> EnrollResponse:
    """Stop watching, and learn."""
    running = _lesson(service, lesson)
    running.session.stop()
    return EnrollResponse.of(await asyncio.wrap_future(running.report))


@router.delete("/lessons/{lesson}", tags=["teach"], status_code=204)
async def cancel_lesson(service: TheService, lesson: str) -> None:
    """Stop watching, and learn nothing."""
    _lesson(service, lesson).session.cancel()


@router.get("/sightings", tags=["sightings"])
def list_sightings(service: TheService) -> list[dict[str, Any]]:
    """Recent things that had no name, newest first."""
    return [sighting.to_dict() for sighting in service.unknowns.recent()]


@router.get("/sightings/{sighting}.jpg", tags=["sightings"], response_class=Response)
def sighting_picture(service: TheService, sighting: str) -> Response:
    """A sighting's picture."""
    return Response(encode(_sighting(service, sighting).picture), media_type="image/jpeg")


@router.post("/sightings/{sighting}/enroll", tags=["sightings"])
def enroll_sighting(service: TheService, sighting: str, teaching: schemas.Teaching) -> EnrollResponse:
    """Teach a sighting's picture. For an ambiguous one, naming a candidate is a confirmation."""
    seen = _sighting(service, sighting)
    if seen.status == "ambiguous" and teaching.name in seen.nearest and not (teaching.negative or teaching.empty):
        taught = service.recognizer.correct(seen.picture, teaching.name)
    else:
        taught = teaching.enroll(service.recognizer, seen.picture)
    service.unknowns.remove(seen)
    return EnrollResponse.of(taught)


@router.delete("/sightings/{sighting}", tags=["sightings"], status_code=204)
def dismiss_sighting(service: TheService, sighting: str) -> None:
    """Drop a sighting. The same thing is not listed again, even after a restart."""
    service.unknowns.remove(_sighting(service, sighting), for_good=True)


@router.delete("/dismissals", tags=["sightings"], status_code=204)
def forget_dismissals(service: TheService) -> None:
    """List the things that were dismissed when they are next seen."""
    service.unknowns.forget_dismissals()


def _lesson(service: Service, identity: str) -> CameraSession:
    if (running := service.sessions.get(identity)) is None:
        raise HTTPException(404, "The server has no such lesson, as after a restart. Nothing was learnt. Teach again.")
    return running


def _sighting(service: Service, identity: str) -> Unknown:
    if (seen := service.unknowns.get(identity)) is None:
        raise HTTPException(404, "That picture is no longer listed. Show the object to the camera again.")
    return seen


def _start(
    service: Service, camera: Camera, teaching: CameraTeaching, seconds: float | None, sender: str | None = None
) -> CameraSession:
    name, regions = teaching.checked_name(), service.regions_for(within_limit(teaching.roi), teaching.find)
    if regions.boxes is None and (boxes := service.regions.boxes):
        regions = replace(regions, boxes=boxes if regions.finder or name is None else boxes[:1])
    if (latest := camera.latest) is None:
        raise SourceError(f"{camera.name} is offline. Teach from photos, or wait until it is back.")
    regions.crop(latest.image)  # a bad box or name is refused now, not after the lesson
    if name is not None:
        service.recognizer.check_name(name, negative=teaching.negative, allow_twin=teaching.allow_twin)
    session = service.recognizer.start_enrollment(roi=regions, negative=teaching.negative or name is None)
    return service.sessions.start(camera, session, name, seconds, sender)
