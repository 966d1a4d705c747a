"""Routes that name what a photo shows, and that teach from photos, cameras and sightings."""

import asyncio
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, File, Form, Response, UploadFile

from edgefsl_runtime.enrollment.collecting import Material
from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.gallery.checkup import SimilarView
from edgefsl_runtime.live.regions import BoxesLike, Regions
from edgefsl_runtime.server.camera import Camera, encode
from edgefsl_runtime.server.head_start import HeadStart
from edgefsl_runtime.server.lessons import Lesson
from edgefsl_runtime.server.shapes import (
    Answers,
    CameraTeaching,
    Subject,
    Teaching,
    TheCamera,
    TheStation,
    TimedTeaching,
    found,
)
from edgefsl_runtime.server.station import Station
from edgefsl_runtime.server.taught import Taught, picture_in, teach
from edgefsl_runtime.server.uploads import parse_boxes, saved, within_limit
from edgefsl_runtime.sources.photos import read_photo
from edgefsl_runtime.sources.source import Kind, Source

router = APIRouter(prefix="/api")

Photo = Annotated[UploadFile, File(description="A photo in any format that `edgefsl predict` reads.")]
Boxes = Annotated[str | None, Form(description="`x1,y1,x2,y2` in pixels, or a JSON list of such boxes.")]
Find = Annotated[
    bool | None, Form(description="Locate the objects. Left out: as the server does, unless `roi` is given.")
]


@router.post("/predict", tags=["recognise"], response_model=None, responses={200: {"model": Answers}})
def predict(station: TheStation, image: Photo, roi: Boxes = None, find: Find = None) -> dict[str, Any]:
    """Name what a photo shows: as a whole, in each of a detector's boxes, or each object that is found."""
    boxes = parse_boxes(roi)
    with saved([image]) as uploads:
        [(path, name)] = uploads.names.items()
        predictions = station.recognizer.predict_regions(path, roi=boxes, find=_finds(station, boxes, find))
    return {"source": name, "predictions": [prediction.to_dict() for prediction in predictions]}


@router.post("/similar", tags=["recognise"])
def similar(station: TheStation, image: Photo, name: Annotated[str, Form()], roi: Boxes = None) -> list[SimilarView]:
    """The stored views of an object that a photo most resembles, which explains an answer."""
    with saved([image]) as uploads:
        return station.recognizer.similar_views(_pictures(station, uploads.paths[0], parse_boxes(roi))[0], name)


@router.post("/enroll", tags=["teach"])
def enroll(
    station: TheStation,
    images: Annotated[list[UploadFile], File(description="One or more photos.")],
    name: Annotated[str | None, Form(description="The object. Left out only with `empty`.")] = None,
    empty: Annotated[bool, Form(description="The scene with no object, in place of a name.")] = False,
    negative: Annotated[bool, Form(description="The photos show something that is not this object.")] = False,
    frames: Annotated[bool, Form(description="They are a video's frames, of which a few are chosen.")] = False,
    roi: Boxes = None,
    find: Find = None,
) -> Taught:
    """Teach from photos. Those that cannot be read are named in `skipped`."""
    name, boxes = Subject(name=name, empty=empty).checked_name(), parse_boxes(roi)
    finds = _finds(station, boxes, find)
    with saved(images) as uploads:
        material: Material
        if frames:
            material = Source(Kind.MEMORY, "", "The video", uploads.paths)
        elif len(images) > 1:
            material = Source(Kind.FOLDER, uploads.folder, "The upload")
        elif boxes and find is None:
            material, boxes = _pictures(station, uploads.paths[0], boxes), None
        else:
            material = uploads.paths[0]
        taught = teach(station.recognizer, name, material, negative=negative, roi=boxes, find=finds)
        return replace(taught, skipped=tuple(map(uploads.in_senders_words, taught.skipped)))


@router.post("/correct", tags=["teach"])
def correct(
    station: TheStation,
    image: Photo,
    wrong: Annotated[str, Form(description="The name that was given.")],
    right: Annotated[str | None, Form(description="The true name. Left out: it is none of the objects.")] = None,
    roi: Boxes = None,
) -> list[Taught]:
    """Mend a wrong answer. The photo becomes a view of `right` and, if that is not enough, a negative of `wrong`."""
    boxes, lessons = parse_boxes(roi), []
    wrong, right = Subject(name=wrong).checked_name() or "", right and Subject(name=right).checked_name()
    if wrong == right:
        raise InputError("The right name is the same as the wrong one.")
    with saved([image]) as uploads:
        pictures = _pictures(station, uploads.paths[0], boxes)
        if right:
            lessons.append(teach(station.recognizer, right, pictures))
        if not right or any(each.label == wrong for each in station.recognizer.predict_batch(pictures)):
            lessons.append(teach(station.recognizer, wrong, pictures, negative=True))
    return lessons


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


def _finds(station: Station, boxes: object, asked: bool | None) -> bool:
    return station.regions.find and boxes is None if asked is None else asked


def _pictures(station: Station, path: str, boxes: BoxesLike | None) -> list[np.ndarray]:
    image = read_photo(path)
    checked = Regions.of(boxes).boxes or [(0, 0, image.shape[1], image.shape[0])]
    return [picture_in(image, box, find=station.regions.find) for box in checked]


def _start(station: Station, camera: Camera, teaching: CameraTeaching, seconds: float | None) -> Lesson:
    name, boxes = teaching.checked_name(), within_limit(teaching.roi)
    find = _finds(station, boxes, teaching.find)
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
