"""Routes that teach what the cameras see, or have seen."""

import asyncio
from typing import Any

from fastapi import APIRouter, Response

from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.errors import SourceError
from edgefsl_runtime.server.camera import Camera
from edgefsl_runtime.server.head_start import HeadStart
from edgefsl_runtime.server.http.schemas import CameraTeaching, Teaching, TheCamera, TheService, TimedTeaching, found
from edgefsl_runtime.server.http.uploads import within_limit
from edgefsl_runtime.server.jpegs import encode
from edgefsl_runtime.server.lessons import Lesson
from edgefsl_runtime.server.service import Service
from edgefsl_runtime.server.taught import EnrollResponse, teach

router = APIRouter(prefix="/api")


@router.post("/cameras/{camera}/enroll", tags=["teach"])
async def enroll_from_camera(service: TheService, camera: TheCamera, teaching: TimedTeaching) -> EnrollResponse:
    """Teach what the camera sees for a few seconds."""
    return await asyncio.wrap_future(_start(service, camera, teaching, teaching.seconds).report)


@router.post("/cameras/{camera}/lessons", tags=["teach"], status_code=201)
async def start_lesson(service: TheService, camera: TheCamera, teaching: CameraTeaching) -> dict[str, str]:
    """Start watching the camera, as when a button is pressed. Nothing is learnt until the lesson is finished."""
    return {"lesson": _start(service, camera, teaching, None).id}


@router.post("/lessons/{lesson}/finish", tags=["teach"])
async def finish_lesson(service: TheService, lesson: str) -> EnrollResponse:
    """Stop watching, and learn."""
    running = found(service.lessons.get(lesson), "lesson")
    running.end()
    return await asyncio.wrap_future(running.report)


@router.delete("/lessons/{lesson}", tags=["teach"], status_code=204)
async def cancel_lesson(service: TheService, lesson: str) -> None:
    """Stop watching, and learn nothing."""
    found(service.lessons.get(lesson), "lesson").end(cancel=True)


@router.get("/sightings", tags=["sightings"])
def list_sightings(service: TheService) -> list[dict[str, Any]]:
    """Recent things that had no name, newest first."""
    return [sighting.to_dict() for sighting in service.unknowns.recent()]


@router.get("/sightings/{sighting}.jpg", tags=["sightings"], response_class=Response)
def sighting_picture(service: TheService, sighting: str) -> Response:
    """A sighting's picture."""
    return Response(encode(found(service.unknowns.get(sighting), "sighting").picture), media_type="image/jpeg")


@router.post("/sightings/{sighting}/enroll", tags=["sightings"])
def enroll_sighting(service: TheService, sighting: str, teaching: Teaching) -> EnrollResponse:
    """Teach a sighting's picture."""
    seen = found(service.unknowns.get(sighting), "sighting any more")
    taught = teach(service.recognizer, teaching.checked_name(), seen.picture, negative=teaching.negative)
    service.unknowns.remove(seen)
    return taught


@router.delete("/sightings/{sighting}", tags=["sightings"], status_code=204)
def dismiss_sighting(service: TheService, sighting: str) -> None:
    """Drop a sighting. The same thing is not listed again."""
    service.unknowns.remove(found(service.unknowns.get(sighting), "sighting"), for_good=True)


def _start(service: Service, camera: Camera, teaching: CameraTeaching, seconds: float | None) -> Lesson:
    name, boxes = teaching.checked_name(), within_limit(teaching.roi)
    find = service.finds(boxes, teaching.find)
    if boxes is None and service.regions.boxes:
        boxes = service.regions.boxes if find or name is None else service.regions.boxes[:1]
    if (latest := camera.latest) is None:
        raise SourceError(f"{camera.name} is offline. Teach from photos, or wait until it is back.")
    Regions.of(boxes).crop(latest.image, latest.image.shape[1::-1])  # a bad box is refused now, not after the lesson

    def learn(lesson: Lesson) -> EnrollResponse:
        if find or teaching.negative or name is None:  # a found object has to be tracked through every frame
            return teach(service.recognizer, name, lesson.source, negative=teaching.negative, roi=boxes, find=find)
        embedder = HeadStart(service.recognizer.embedder)
        frames = embedder.candidates(lesson, Regions.of(boxes))
        return teach(service.recognizer, name, frames, roi=boxes, embedder=embedder)  # type: ignore[arg-type]

    return service.lessons.start(camera, latest.image, learn, seconds)
