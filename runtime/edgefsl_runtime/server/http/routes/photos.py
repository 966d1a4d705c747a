"""Routes that take photos: to name what they show, and to teach from them."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, File, Form, HTTPException, UploadFile

from edgefsl_runtime.common.parallel import most_at_once
from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.enrollment.collecting import EnrollInput
from edgefsl_runtime.server.http.schemas import TWIN_HELP, Answers, EnrollResponse, Teaching, TheService
from edgefsl_runtime.server.http.uploads import PhotosToAsk, PhotosToTeach, parse_boxes
from edgefsl_runtime.sources.source import Kind, Source
from edgefsl_runtime.verification.checkup import SimilarView

asking = APIRouter(prefix="/api", tags=["recognise"])
teaching = APIRouter(prefix="/api", tags=["teach"])

Photo = Annotated[UploadFile, File(description="A photo in any format that `edgefsl predict` reads.")]
Boxes = Annotated[str | None, Form(description="`x1,y1,x2,y2` in pixels, or a JSON list of such boxes.")]
AllowTwin = Annotated[bool, Form(description=TWIN_HELP)]
Find = Annotated[
    bool | None, Form(description="Locate the objects. Left out: as the server does, unless `roi` is given.")
]


@asking.post("/predict", response_model=None, responses={200: {"model": Answers}})
def predict(
    service: TheService, uploads: PhotosToAsk, image: Photo, roi: Boxes = None, find: Find = None
) -> dict[str, Any]:
    """Name what a photo shows: as a whole, in each of a detector's boxes, or each object that is found."""
    [(path, name)] = uploads.names.items()
    predictions = service.recognizer.predict_regions(path, roi=service.regions_for(parse_boxes(roi), find))
    return {"source": name, "predictions": [prediction.to_dict() for prediction in predictions]}


@asking.post("/similar")
def similar(
    service: TheService, uploads: PhotosToAsk, image: Photo, name: Annotated[str, Form()], roi: Boxes = None
) -> list[SimilarView]:
    """The stored views of an object that a photo most resembles, which explains an answer."""
    pictures = service.recognizer.pictures(uploads.paths[0], roi=Regions.of(parse_boxes(roi), service.regions.finder))
    return service.recognizer.similar_views(pictures[0], name)


@teaching.post("/enroll")
def enroll(
    service: TheService,
    uploads: PhotosToTeach,
    images: Annotated[list[UploadFile], File(description="One or more photos.")],
    name: Annotated[str | None, Form(description="The object. Left out only with `empty`.")] = None,
    empty: Annotated[bool, Form(description="The scene with no object, in place of a name.")] = False,
    negative: Annotated[bool, Form(description="The photos show something that is not this object.")] = False,
    frames: Annotated[bool, Form(description="They are a video's frames, of which a few are chosen.")] = False,
    roi: Boxes = None,
    find: Find = None,
    allow_twin: AllowTwin = False,
) -> EnrollResponse:
    """Teach from photos. Those that cannot be read are named in `skipped`."""
    teaching = Teaching(name=name, empty=empty, negative=negative, allow_twin=allow_twin)
    regions = service.regions_for(parse_boxes(roi), find)
    given: EnrollInput
    if frames:
        given = Source(Kind.MEMORY, "", "The video", uploads.turn.while_wanted(uploads.paths))
    elif len(images) > 1:
        given = (Source(Kind.FOLDER, "", "photos", photos=(each,)) for each in uploads.turn.while_wanted(uploads.paths))
    elif regions.boxes and find is None:
        pointed = replace(regions, finder=service.regions.finder)
        given, regions = service.recognizer.pictures(uploads.paths[0], roi=pointed), Regions()
    else:
        given = uploads.paths[0]
    with most_at_once(1):  # a new thread for each photo would leave each one's memory in an arena of its own
        taught = teaching.enroll(service.recognizer, given, regions)
    return EnrollResponse.of(replace(taught, skipped=tuple(map(uploads.in_senders_words, taught.skipped))))


@teaching.post("/correct")
def correct(
    service: TheService,
    uploads: PhotosToTeach,
    image: Photo,
    wrong: Annotated[str | None, Form(description="The name that was given, if it was wrong.")] = None,
    right: Annotated[str | None, Form(description="The true name. Left out: it is none of the objects.")] = None,
    roi: Boxes = None,
    allow_twin: AllowTwin = False,
) -> list[EnrollResponse]:
    """Mend an answer, or with `right` alone confirm one.

    The list has one report, whose `blocked` says if the picture does not get that answer afterwards.
    """
    if not (wrong or right):
        raise HTTPException(400, "Give `right`, `wrong` or both.")
    regions = Regions.of(parse_boxes(roi), service.regions.finder)
    report = service.recognizer.correct(
        uploads.paths[0], right or None, roi=regions, wrong=wrong or None, allow_twin=allow_twin
    )
    return [EnrollResponse.of(report)]
