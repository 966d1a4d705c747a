"""Routes that teach what the cameras see, or have seen."""

import asyncio
from typing import Any

from fastapi import APIRouter, Response

from edgefsl_runtime.errors import SourceError
from edgefsl_runtime.live.regions import Regions
from edgefsl_runtime.server.camera import Camera
from edgefsl_runtime.server.head_start import HeadStart
from edgefsl_runtime.server.jpegs import encode
from edgefsl_runtime.server.lessons import Lesson
from edgefsl_runtime.server.shapes import CameraTeaching, Teaching, TheCamera, TheStation, TimedTeaching, found
from edgefsl_runtime.server.station import Station
from edgefsl_runtime.server.taught import Taught, teach
from edgefsl_runtime.server.uploads import within_limit

router = APIRouter(prefix="/api")


@router.post("/cameras/{camera}/enroll", tags=["teach"])
async def enroll_from_camera(station: TheStation, camera: TheCamera, teaching: TimedTeaching) -> Taught:
    """Teach what the camera sees for a few seconds."""
    return await asyncio.wrap_future(_start(station, camera, teaching, teaching.seconds).report)


@router.post("/cameras/{camera}/lessons", tags=["teach"], status_code=201)
async def start_lesson(station: TheStation, camera: TheCamera, teaching: CameraTeaching) -> dict[str, str]:
    """Start watching the camera, as when a button is pressed. Nothing is learnt until the lesson is finished."""
    return {"lesson": _start(station, camera, teaching, None).id}


@router.post("/lessons/{lesson}/finish", tags=["teach"])
async def finish_lesson(station: TheStation, lesson: str) -> Taught:
    """Stop watching, and learn."""
    running = found(station.lessons.get(lesson), "lesson")
    running.end()
    return await asyncio.wrap_future(running.report)


@router.delete("/lessons/{lesson}", tags=["teach"], status_code=204)
async def cancel_lesson(station: TheStation, lesson: str) -> None:
    """Stop watching, and learn nothing."""
    found(station.lessons.get(lesson), "lesson").end(cancel=True)


@router.get("/sightings", tags=["sightings"])
def list_sightings(station: TheStation) -> list[dict[str, Any]]:
    """Recent things that had no name, newest first."""
    return [sighting.to_dict() for sighting in station.sightings.recent()]


@router.get("/sightings/{sighting}.jpg", tags=["sightings"], response_class=Response)
def sighting_picture(station: TheStation, sighting: str) -> Response:
    """A sighting's picture."""
    return Response(encode(found(station.sightings.get(sighting), "sighting").picture), media_type="image/jpeg")


@router.post("/sightings/{sighting}/enroll", tags=["sightings"])
def enroll_sighting(station: TheStation, sighting: str, teaching: Teaching) -> Taught:
    """Teach a sighting's picture."""
    seen = found(station.sightings.get(sighting), "sighting any more")
    taught = teach(station.recognizer, teaching.checked_name(), seen.picture, negative=teaching.negative)
    station.sightings.remove(seen)
    return taught


@router.delete("/sightings/{sighting}", tags=["sightings"], status_code=204)
def dismiss_sighting(station: TheStation, sighting: str) -> None:
    """Drop a sighting. The same thing is not listed again."""
    station.sightings.remove(found(station.sightings.get(sighting), "sighting"), for_good=True)


def _start(station: Station, camera: Camera, teaching: CameraTeaching, seconds: float | None) -> Lesson:
    name, boxes = teaching.checked_name(), within_limit(teaching.roi)
    find = station.finds(boxes, teaching.find)
    if boxes is None and station.regions.boxes:
        boxes = station.regions.boxes if find or name is None else station.regions.boxes[:1]
    if (latest := camera.latest) is None:
        raise SourceError(f"{camera.name} is offline. Teach from photos, or wait until it is back.")
    Regions.of(boxes).crop(latest.image, latest.image.shape[1::-1])  # a bad box is refused now, not after the lesson

    def learn(lesson: Lesson) -> Taught:
        if find or teaching.negative or name is None:  # a found object has to be tracked through every frame
            return teach(station.recognizer, name, lesson.source, negative=teaching.negative, roi=boxes, find=find)
        backend = HeadStart(station.recognizer.backend)
        frames = backend.candidates(lesson, Regions.of(boxes))
        return teach(station.recognizer, name, frames, roi=boxes, backend=backend)

    return station.lessons.start(camera, latest.image, learn, seconds)
