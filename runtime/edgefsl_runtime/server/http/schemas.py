"""The bodies of requests and answers, as OpenAPI describes them."""

from dataclasses import dataclass, field, fields, make_dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field

from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.enrollment.collecting import LIVE_SECONDS, EnrollInput
from edgefsl_runtime.enrollment.report import EnrollReport
from edgefsl_runtime.recognizer import Recognizer
from edgefsl_runtime.results.names import clean_name
from edgefsl_runtime.results.predictions import Prediction
from edgefsl_runtime.server.camera import Camera
from edgefsl_runtime.server.service import Service
from edgefsl_runtime.server.sessions import LONGEST

TWIN_HELP = "Make a new object although its name is nearly another's. Otherwise that gets 409, with `twin`."
Thing = TypeVar("Thing")


def found(thing: Thing | None, what: str) -> Thing:
    if thing is None:
        raise HTTPException(404, f"There is no such {what}.")
    return thing


async def _service(request: Request) -> Service:
    return request.app.state.service


TheService = Annotated[Service, Depends(_service)]


async def _camera(camera: int, request: Request) -> Camera:
    cameras = request.app.state.service.cameras
    return found(cameras[camera] if 0 <= camera < len(cameras) else None, "camera")


TheCamera = Annotated[Camera, Depends(_camera)]


class Body(BaseModel):
    # A misspelt `view` must not turn into forgetting the whole object.
    model_config = ConfigDict(extra="forbid")


class Subject(Body):
    name: str | None = Field(default=None, description="The object. Left out only with `empty`.")
    empty: bool = Field(default=False, description="The scene with no object, in place of a name.")

    def checked_name(self) -> str | None:
        if self.empty == (self.name is not None):
            raise HTTPException(400, "Give either `name` or `empty`.")
        return None if self.name is None else clean_name(self.name)


class Teaching(Subject):
    negative: bool = Field(default=False, description="The views show something that is not this object.")
    allow_twin: bool = Field(default=False, description=TWIN_HELP)

    def enroll(self, recognizer: Recognizer, images: EnrollInput, regions: Regions | None = None) -> EnrollReport:
        if (name := self.checked_name()) is None or self.negative:
            return recognizer.enroll_negative(name, images, roi=regions)
        return recognizer.enroll(name, images, roi=regions, allow_twin=self.allow_twin)


class CameraTeaching(Teaching):
    roi: list[float] | list[list[float]] | None = Field(
        default=None, description="x1, y1, x2, y2 in pixels. Left out: the server's first `--roi`, or the whole frame."
    )
    find: bool | None = Field(
        default=None, description="Locate the object. Left out: as the server does, unless `roi` is given."
    )


class TimedTeaching(CameraTeaching):
    seconds: float = Field(default=LIVE_SECONDS, gt=0, le=LONGEST, description="How long to watch.")


class Forgetting(Subject):
    view: str | None = Field(default=None, max_length=64, description="Remove only the view with this digest.")
    negatives: bool = Field(default=False, description="Remove only the views of what the object is not.")
    purge: bool = Field(default=False, description="Also erase the pictures from the undo history. This is final.")


class Renaming(Body):
    old: str
    new: str
    merge: bool = Field(default=False, description="If `new` is another object, join the two.")


class Undoing(Body):
    revision: str | None = Field(
        default=None, description="Refuse if the gallery has changed since it had this revision."
    )


@dataclass(frozen=True)
class EnrollResponse(EnrollReport):
    message: str = ""
    """The report in words."""

    @classmethod
    def of(cls, report: EnrollReport) -> "EnrollResponse":
        return cls(**vars(report), message=str(report))


_JSON_FIELDS = [(each.name, each.type, field(default=each.default)) for each in fields(Prediction) if each.repr]
_Prediction = make_dataclass("Prediction", _JSON_FIELDS, kw_only=True)


@dataclass(frozen=True)
class Answers:
    source: str
    predictions: list[_Prediction]  # type: ignore[valid-type]


@dataclass(frozen=True)
class Failure:
    error: str
