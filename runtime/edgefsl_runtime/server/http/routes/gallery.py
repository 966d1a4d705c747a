"""Routes that show and edit the gallery. Names travel in bodies, never in paths."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.history import describe_undo
from edgefsl_runtime.gallery.store import EMPTY_SCENE, Gallery
from edgefsl_runtime.recognizer import Recognizer
from edgefsl_runtime.server.http.schemas import Forgetting, Renaming, TheService, Undoing
from edgefsl_runtime.server.jpegs import view_jpeg
from edgefsl_runtime.verification.checkup import GalleryCheck

router = APIRouter(prefix="/api/gallery", tags=["gallery"])


class Checks:
    """Every open page asks for a check after every change. One serves them all, and those that wait hold no thread."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer, self._lock = recognizer, asyncio.Lock()
        self._last: tuple[str, GalleryCheck] | None = None

    async def current(self) -> GalleryCheck:
        async with self._lock:
            return await run_in_threadpool(self._check)

    def _check(self) -> GalleryCheck:
        with self._recognizer.gallery.snapshot() as revision:
            is_current = self._last is not None and self._last[0] == revision
        if self._last is None or not is_current:
            self._last = revision, self._recognizer.check()
        return self._last[1]


@router.get("")
def list_objects(service: TheService) -> dict[str, Any]:
    """Every object with its fields and views' digests, the empty scene's views, and what undo and redo would do."""
    gallery = service.recognizer.gallery
    with gallery.snapshot() as revision:
        digests, undo, redo = gallery.digests_by_name(), gallery.last_change(), gallery.last_change("redo")
        data = gallery.all_fields()
    _, empty = digests.pop(EMPTY_SCENE, ([], []))
    base_classes = set(service.recognizer.model.manifest.base_classes)
    objects = [
        {"name": name, "shots": len(views), "views": views, "negatives": negatives, "data": data.get(name, {})}
        for name, (views, negatives) in digests.items()
        if views or name in base_classes  # negatives alone make no object
    ]
    return {"objects": objects, "empty": empty, "undo": undo, "redo": redo, "revision": revision}


@router.get("/check")
async def check(request: Request) -> GalleryCheck:
    """What `edgefsl gallery check` says."""
    return await request.app.state.checks.current()


@router.get("/views/{digest}.jpg", response_class=Response)
def view_picture(service: TheService, digest: str) -> Response:
    """A view's picture. If its object has an outline, the rest is faded."""
    try:
        return Response(view_jpeg(service.recognizer.gallery.picture(digest)), media_type="image/jpeg")
    except InputError:
        raise HTTPException(404, "There is no such view.") from None


@router.post("/rename")
def rename(service: TheService, renaming: Renaming) -> dict[str, str]:
    """Give an object another name."""
    with editing(service.recognizer) as gallery:
        gallery.rename(renaming.old, renaming.new, merge=renaming.merge)
    return {"renamed": renaming.old, "to": renaming.new}


@router.post("/forget")
def forget(service: TheService, forgetting: Forgetting) -> dict[str, Any]:
    """Remove an object, one of its views, its negatives, or the empty scene."""
    name = forgetting.checked_name()
    with editing(service.recognizer) as gallery:
        gallery.forget(
            name or EMPTY_SCENE, view=forgetting.view, negatives=forgetting.negatives, purge=forgetting.purge
        )
    return {"forgot": name, "view": forgetting.view, "purged": forgetting.purge}


@router.get("/undo")
def preview_undo(service: TheService) -> dict[str, Any]:
    """What undo would take back, and how many objects would go with it."""
    gallery = service.recognizer.gallery
    with gallery.snapshot() as revision:
        return {"undo": gallery.last_change(), "objects_lost": gallery.objects_lost_by_undo(), "revision": revision}


@router.post("/undo")
def undo(service: TheService, undoing: Undoing | None = None, received: bool = False) -> dict[str, str | None]:
    """Take this device's last change back, or with `received` the last that came from another device."""
    with editing(service.recognizer) as gallery:
        undone = gallery.undo(revision=undoing.revision if undoing else None, received=received)
        with gallery.snapshot() as revision:
            return {"undid": undone, "message": describe_undo(undone), "revision": revision}


@router.post("/redo")
def redo(service: TheService, redoing: Undoing | None = None) -> dict[str, str]:
    """Bring back what undo took last."""
    with editing(service.recognizer) as gallery:
        redone = gallery.redo(revision=redoing.revision if redoing else None)
        with gallery.snapshot() as revision:
            return {"redid": redone, "message": f"Redid: {redone}.", "revision": revision}


@contextmanager
def editing(recognizer: Recognizer) -> Iterator[Gallery]:
    """An edit is answered once every later request will show it. The cameras go on meanwhile, with the old head."""
    yield recognizer.gallery
    recognizer.refresh()
