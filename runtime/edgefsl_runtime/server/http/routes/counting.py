"""Routes for the totals, and for the line that objects have to cross."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException
from pydantic import Field

from edgefsl_runtime.pipeline.counting import Line, ObjectCounter
from edgefsl_runtime.server.http.schemas import Body, TheCamera, TheService

router = APIRouter(prefix="/api", tags=["counting"])


async def _counter(service: TheService) -> ObjectCounter:
    if service.counter is None:
        raise HTTPException(409, "This server does not count. Start it with --count.")
    return service.counter


TheCounter = Annotated[ObjectCounter, Depends(_counter)]


class Drawing(Body):
    line: list[float] | None = Field(description="x1, y1, x2, y2 in pixels. With null, all that appears is counted.")


@router.get("/counts")
async def counts(service: TheService, counter: TheCounter) -> dict[str, Any]:
    """The totals of all cameras, as `edgefsl run --count --json` ends, and under `cameras` each one's with its line."""
    return {**counter.to_dict(), "cameras": [counter.state(camera.index) for camera in service.cameras]}


@router.post("/counts/reset")
async def reset(counter: TheCounter) -> dict[str, Any]:
    """Start every camera from zero. The answer holds the totals up to that moment, so none is lost."""
    return counter.reset()


@router.post("/cameras/{camera}/counts/reset")
async def reset_camera(camera: TheCamera, counter: TheCounter) -> dict[str, Any]:
    """The same for one camera."""
    return counter.reset(camera.index)


@router.post("/cameras/{camera}/line")
def draw_line(service: TheService, camera: TheCamera, counter: TheCounter, drawing: Drawing) -> dict[str, Any]:
    """Count only what crosses this line, also after a restart. The totals so far stay."""
    line = None if drawing.line is None else Line.of(drawing.line)
    if line and service.regions.finder is None:
        raise HTTPException(409, "A line needs objects that are located. Start the server with --find.")
    if line and (last := camera.last):
        line.require_within(*last.image.shape[1::-1])
    service.lines.draw(camera.index, line)
    return counter.state(camera.index)
