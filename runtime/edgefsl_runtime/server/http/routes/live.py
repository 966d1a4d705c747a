"""Routes for what is happening now: the cameras, their pictures, and the events."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse

from edgefsl_runtime.server.http.schemas import TheCamera, TheService, found
from edgefsl_runtime.server.http.uploads import read_frame
from edgefsl_runtime.server.jpegs import frame_json, offline_jpeg, tile_jpeg

router = APIRouter(prefix="/api")

_KEEP_ALIVE = 15.0
_UNBUFFERED = {"X-Accel-Buffering": "no"}  # or nginx would hold a stream back

Sender = Annotated[str, Query(max_length=64, description="Tells one sender from another.")]


@router.get("/status", tags=["cameras"])
def status(service: TheService) -> dict[str, Any]:
    """The model and device in use, each camera with its newest answers, and the last few events."""
    recognizer = service.recognizer
    return {
        "model": recognizer.model.manifest.name,
        "device": recognizer.device,
        "precision": recognizer.embedder.precision,
        "find": service.regions.finder is not None,
        "count": service.counter is not None,
        "roi": service.regions.boxes,
        "browser": service.browser is not None,
        "revision": recognizer.gallery.revision(),
        "calibration": calibration.to_dict() if (calibration := service.calibration) else None,
        "dismissed": service.unknowns.dismissed,
        "cameras": [camera.to_dict() for camera in service.cameras],
        "events": [event.to_dict() for _, event in service.events_after(service.last_event - 8)],
        **{name: describe() for name, describe in service.links.items()},
    }


@router.get("/cameras/{camera}/frame", tags=["cameras"], responses={204: {"description": "No new frame"}})
async def frame(
    camera: TheCamera,
    request: Request,
    after: Annotated[int | None, Query(description="Wait up to a second for another frame than this one.")] = None,
    full: Annotated[bool, Query(description="The picture at full size and quality.")] = False,
) -> Response:
    """The newest frame as `edgefsl run --json` prints it, with its `size` and its picture as base64 in `jpeg`."""
    if full:
        result = await camera.next_result(after, 1.0)
        content = await asyncio.to_thread(frame_json, result, full=True) if result else None
    else:
        content = (await camera.view(request.app.state.shown.render, after) or (0, None))[1]
    return Response(content, media_type="application/json") if content else Response(status_code=204)


@router.get("/cameras/{camera}/frames/{number}", tags=["cameras"])
def shown_frame(camera: TheCamera, number: int, request: Request) -> Response:
    """A frame that a viewer has just been given, again at full size and quality. Only the last few are kept."""
    result = found(request.app.state.shown.get(camera.index, number), "frame any more")
    return Response(frame_json(result, full=True), media_type="application/json")


@router.get("/cameras/{camera}/snapshot.jpg", tags=["cameras"], response_class=Response)
async def snapshot(
    service: TheService,
    camera: TheCamera,
    small: Annotated[bool, Query(description="A thumbnail, with no labels.")] = False,
) -> Response:
    """The newest frame with its labels drawn in."""
    if (view := await camera.view(tile_jpeg if small else service.annotated_jpeg, None)) is None:
        raise HTTPException(503, f"{camera.name} is offline.")
    return Response(view[1], media_type="image/jpeg")


@router.get("/cameras/{camera}/video.mjpg", tags=["cameras"], response_class=StreamingResponse)
async def video(service: TheService, camera: TheCamera) -> StreamingResponse:
    """Motion JPEG with the labels drawn in. A slow viewer gets fewer frames."""

    async def parts() -> AsyncIterator[bytes]:
        number = None
        while not service.ended.is_set():
            if view := await camera.view(service.annotated_jpeg, number):
                number, jpeg = view
                yield _part(jpeg)
            elif number is not None and camera.latest is None and camera.last:
                # Or the viewer would show the last label for good. Some show a part only when the next one comes.
                number = None
                yield 2 * _part(await asyncio.to_thread(offline_jpeg, camera.last))
            else:
                yield b""

    return StreamingResponse(parts(), media_type="multipart/x-mixed-replace; boundary=frame", headers=_UNBUFFERED)


@router.post(
    "/cameras/{camera}/frame",
    tags=["cameras"],
    status_code=204,
    openapi_extra={"requestBody": {"required": True, "content": {"image/jpeg": {}}}},
)
async def send_frame(service: TheService, camera: TheCamera, request: Request, sender: Sender = "") -> None:
    """Give a server that has no source its next frame. This returns when the frame has been recognised."""
    if service.browser is None:
        raise HTTPException(409, "This server has cameras of its own. To name a photo, use /api/predict.")
    image = await read_frame(request, None if service.regions.boxes else 1080)
    service.regions.crop(image)  # in the frame loop, this error would be fatal
    before = camera.latest
    service.browser.send(image, sender)
    await camera.next_result(before.frame if before else None, 2.0)


@router.delete("/cameras/{camera}/frame", tags=["cameras"], status_code=204)
async def stop_sending(service: TheService, camera: TheCamera, sender: Sender = "") -> None:
    """Say that no more frames will come, so that the camera goes offline at once and is free for others."""
    if service.browser is not None:
        service.browser.release(sender)


@router.get("/events", tags=["events"], response_class=StreamingResponse)
async def events(
    service: TheService,
    last_event_id: Annotated[int | None, Header(description="Resume after the event with this id.")] = None,
) -> StreamingResponse:
    """Server-sent events, each a JSON object whose `event` is `appeared`, `left`, `unknown`, `crossed`, `offline`
    or `online`.
    """
    start = service.last_event if last_event_id is None else min(last_event_id, service.last_event)
    start = max(start, service.first_event)

    async def messages(number: int) -> AsyncIterator[str]:
        yield f"retry: 1000\nid: {number}\n\n"
        while not service.ended.is_set() or number < service.last_event:
            news = await service.next_events(number, _KEEP_ALIVE)
            number = news[-1][0] if news else number
            lines = (f"id: {each}\ndata: {json.dumps(event.to_dict(), ensure_ascii=False)}\n\n" for each, event in news)
            yield "".join(lines) or ":\n\n"

    return StreamingResponse(messages(start), media_type="text/event-stream", headers=_UNBUFFERED)


def _part(jpeg: bytes) -> bytes:
    return b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
