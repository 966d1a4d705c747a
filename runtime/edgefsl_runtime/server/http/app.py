"""The web application: the page, the API under it, and what monitors ask for."""

import functools
import importlib.metadata
import mimetypes
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from edgefsl_runtime.errors import EdgeFSLError, InputError, SourceError, TwinNameError
from edgefsl_runtime.server.http.admission import Admission
from edgefsl_runtime.server.http.auth import Access, AuthMiddleware
from edgefsl_runtime.server.http.bodies import BodyLimitMiddleware, answer_to
from edgefsl_runtime.server.http.description import INTRODUCTION, with_examples
from edgefsl_runtime.server.http.metrics import registry_of
from edgefsl_runtime.server.http.routes import counting, fields, gallery, live, photos, teaching, verifying
from edgefsl_runtime.server.http.schemas import Failure
from edgefsl_runtime.server.http.strictness import refuse_stray_fields
from edgefsl_runtime.server.jpegs import ShownFrames
from edgefsl_runtime.server.service import Service
from edgefsl_runtime.server.virtual_cameras import Busy

_PAGE = Path(__file__).with_name("static")
_SESSION_SECONDS = 365 * 24 * 3600


def create_app(service: Service, access: Access) -> ASGIApp:
    app = FastAPI(
        title="edgefsl",
        summary="Teach a running camera new objects, and hear what it sees.",
        description=INTRODUCTION,
        version=importlib.metadata.version("edgefsl"),
        docs_url=None,  # FastAPI's own pages load scripts from elsewhere
        redoc_url=None,
        dependencies=[Depends(refuse_stray_fields)],
        responses={"4XX": {"model": Failure, "description": "What is wrong, and the remedy"}},
    )
    app.state.service, app.state.admission = service, Admission(service.ended)
    app.state.checks, app.state.shown = gallery.Checks(service.recognizer), ShownFrames()
    described = [Depends(HTTPBearer(auto_error=False))] if access.token else []  # for OpenAPI; the middleware checks
    routers = [each.router for each in (teaching, gallery, fields, verifying, live, counting)]
    for router in (photos.asking, photos.teaching, *routers):
        app.include_router(router, dependencies=described)
    for kind in (EdgeFSLError, HTTPException, RequestValidationError, ClientDisconnect, OSError):
        app.add_exception_handler(kind, _explain)
    mimetypes.add_type("text/javascript", ".js")  # Windows may have another type on record, and modules insist
    app.mount("/static/viewer", StaticFiles(packages=[("fastapi_offline", "static")]))
    app.mount("/static", StaticFiles(directory=_PAGE))
    registry = registry_of(service)

    @app.get("/", include_in_schema=False)
    def page(request: Request) -> Response:
        return HTMLResponse((_PAGE / "index.html").read_bytes(), 200 if access.admits(request) else 401)

    @app.get("/docs", include_in_schema=False)
    def docs(request: Request) -> Response:
        return HTMLResponse((_PAGE / "docs.html").read_bytes(), 200 if access.admits(request) else 401)

    @app.post("/api/session", tags=["server"], status_code=204, dependencies=described)
    async def sign_in(request: Request, response: Response) -> None:
        """Exchange the token for a cookie, which a browser also sends for pictures."""
        secure = request.url.scheme == "https"
        response.set_cookie(*access.cookie(request), _SESSION_SECONDS, httponly=True, samesite="strict", secure=secure)

    @app.get("/healthz", tags=["server"], responses={503: {"description": "The frame loop is stuck"}})
    async def health(response: Response) -> dict[str, Any]:
        """Whether the frame loop runs. A camera that is offline is counted, but restarting would not cure it."""
        response.status_code = 200 if service.is_healthy else 503
        online = sum(camera.latest is not None for camera in service.cameras)
        return {"status": "ok" if service.is_healthy else "stuck", "cameras": len(service.cameras), "online": online}

    @app.get("/metrics", tags=["server"], response_class=Response, dependencies=described)
    def metrics() -> Response:
        """Figures for Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    describe = app.openapi

    @functools.cache
    def describe_with_examples() -> dict[str, Any]:
        return with_examples(describe())

    app.openapi = describe_with_examples  # type: ignore[method-assign]
    return AuthMiddleware(BodyLimitMiddleware(app), access)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        if error.detail in ("Not Found", "Method Not Allowed"):  # the router's own words
            error.detail = f"There is no route {request.method} {request.url.path[:100]!r}. /docs lists them."
        return answer_to(error)
    if isinstance(error, TwinNameError):
        return JSONResponse({"error": error.warning, "name": error.name, "twin": error.twin}, 409)
    if isinstance(error, RequestValidationError):  # its own answer would repeat the whole input
        status, message = 422, _describe(error.errors()[0])
    elif isinstance(error, OSError):
        status, message = 500, f"The server cannot use its disk: {error.strerror}. Nothing changed."
    else:
        is_senders = isinstance(error, InputError | SourceError | ClientDisconnect)
        status, message = 409 if isinstance(error, Busy) else 400 if is_senders else 500, str(error)
    return JSONResponse({"error": message.encode(errors="backslashreplace").decode()}, status)


def _describe(fault: dict[str, Any]) -> str:
    if fault["type"] == "json_invalid":
        return f"The body is not valid JSON at character {fault['loc'][-1]}: {fault['ctx']['error']}."
    if isinstance(fault.get("input"), bytes):  # a body of another type is left unparsed
        return "This route takes JSON, sent with `Content-Type: application/json`. With curl, give --json."
    return f"{'.'.join(map(str, fault['loc']))[:100]}: {fault['msg']}."
