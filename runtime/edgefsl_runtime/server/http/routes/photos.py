"""Routes that take photos: to name what they show, and to teach from them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, File, Form, HTTPException, UploadFile

from edgefsl_runtime.detection.regions import BoxesLike, Regions
from edgefsl_runtime.embedding.views import decode_side
from edgefsl_runtime.enrollment.checkup import SimilarView
from edgefsl_runtime.enrollment.collecting import EnrollInput
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.results.names import clean_name
from edgefsl_runtime.server.http.schemas import Answers, EnrollResponse, Teaching, TheService, Thing
from edgefsl_runtime.server.http.uploads import enroll_slot, parse_boxes, predict_slot, saved
from edgefsl_runtime.server.service import Service
from edgefsl_runtime.sources.photos import read_photo
from edgefsl_runtime.sources.source import Kind, Source

_PHOTOS_AT_ONCE = 10

asking = APIRouter(prefix="/api", tags=["recognise"], dependencies=[Depends(predict_slot)])
teaching = APIRouter(prefix="/api", tags=["teach"], dependencies=[Depends(enroll_slot)])

Photo = Annotated[UploadFile, File(description="A photo in any format that `edgefsl predict` reads.")]
Boxes = Annotated[str | None, Form(description="`x1,y1,x2,y2` in pixels, or a JSON list of such boxes.")]
Find = Annotated[
    bool | None, Form(description="Locate the objects. Left out: as the server does, unless `roi` is given.")
]


@asking.post("/predict", response_model=None, responses={200: {"model": Answers}})
def predict(service: TheService, image: Photo, roi: Boxes = None, find: Find = None) -> dict[str, Any]:
    """Name what a photo shows: as a whole, in each of a detector's boxes, or each object that is found."""
    with saved([image]) as uploads:
        [(path, name)] = uploads.names.items()
        predictions = service.recognizer.predict_regions(path, roi=service.regions_for(parse_boxes(roi), find))
    return {"source": name, "predictions": [prediction.to_dict() for prediction in predictions]}


@asking.post("/similar")
def similar(service: TheService, image: Photo, name: Annotated[str, Form()], roi: Boxes = None) -> list[SimilarView]:
    """The stored views of an object that a photo most resembles, which explains an answer."""
    with saved([image]) as uploads:
        return service.recognizer.similar_views(_pictures(service, uploads.paths[0], parse_boxes(roi))[0], name)


@teaching.post("/enroll")
def enroll(
    service: TheService,
    images: Annotated[list[UploadFile], File(description="One or more photos.")],
    name: Annotated[str | None, Form(description="The object. Left out only with `empty`.")] = None,
    empty: Annotated[bool, Form(description="The scene with no object, in place of a name.")] = False,
    negative: Annotated[bool, Form(description="The photos show something that is not this object.")] = False,
    frames: Annotated[bool, Form(description="They are a video's frames, of which a few are chosen.")] = False,
    roi: Boxes = None,
    find: Find = None,
) -> EnrollResponse:
    """Teach from photos. Those that cannot be read are named in `skipped`."""
    teaching, regions = Teaching(name=name, empty=empty, negative=negative), service.regions_for(parse_boxes(roi), find)
    with saved(images) as uploads:
        given: EnrollInput
        if frames:
            given = Source(Kind.MEMORY, "", "The video", _unless_stopping(service, uploads.paths))
        elif len(images) > 1:
            groups = (uploads.paths[at : at + _PHOTOS_AT_ONCE] for at in range(0, len(images), _PHOTOS_AT_ONCE))
            given = (Source(Kind.FOLDER, "", "photos", photos=each) for each in _unless_stopping(service, groups))
        elif regions.boxes and find is None:
            given, regions = _pictures(service, uploads.paths[0], regions.boxes), Regions()
        else:
            given = uploads.paths[0]
        taught = teaching.enroll(service.recognizer, given, regions)
        return EnrollResponse.of(replace(taught, skipped=tuple(map(uploads.in_senders_words, taught.skipped))))


@teaching.post("/correct")
def correct(
    service: TheService,
    image: Photo,
    wrong: Annotated[str, Form(description="The name that was given.")],
    right: Annotated[str | None, Form(description="The true name. Left out: it is none of the objects.")] = None,
    roi: Boxes = None,
) -> list[EnrollResponse]:
    """Mend a wrong answer. The photo becomes a view of `right` and, if that is not enough, a negative of `wrong`."""
    boxes, lessons = parse_boxes(roi), []
    wrong, right = clean_name(wrong), right and clean_name(right)
    if wrong == right:
        raise InputError("The right name is the same as the wrong one.")
    with saved([image]) as uploads:
        pictures = _pictures(service, uploads.paths[0], boxes)
        if right:
            lessons.append(EnrollResponse.of(service.recognizer.enroll(right, pictures)))
        if not right or any(each.label == wrong for each in service.recognizer.predict_batch(pictures)):
            lessons.append(EnrollResponse.of(service.recognizer.enroll_negative(wrong, pictures)))
    return lessons


def _unless_stopping(service: Service, items: Iterable[Thing]) -> Iterator[Thing]:
    for item in items:
        if service.ended.is_set():
            raise HTTPException(503, "The server is stopping, so nothing was learnt. Teach again when it is back.")
        yield item


def _pictures(service: Service, path: str, boxes: BoxesLike | None) -> list[np.ndarray]:
    regions = Regions.of(boxes, service.regions.finder)
    side = decode_side(service.recognizer.model.manifest.size) if regions.is_whole else None
    return regions.pointed_at(read_photo(path, min_side=side))
