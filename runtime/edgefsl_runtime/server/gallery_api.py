"""Routes that show and edit the gallery. Names travel in bodies, never in paths."""

from typing import Any

from fastapi import APIRouter, HTTPException, Response

from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.checkup import GalleryCheck
from edgefsl_runtime.gallery.database import read_revision
from edgefsl_runtime.gallery.history import describe_undo
from edgefsl_runtime.gallery.store import EMPTY_SCENE, Member
from edgefsl_runtime.server.shapes import Forgetting, Renaming, TheStation, Undoing

router = APIRouter(prefix="/api/gallery", tags=["gallery"])


@router.get("")
def list_objects(station: TheStation) -> dict[str, Any]:
    """Every object with the digests of its views, the views of the empty scene, and what undo would take back."""
    gallery = station.recognizer.gallery
    with gallery.database.reading() as connection:
        objects = [
            {
                "name": name,
                "shots": len(views := gallery.digests(Member(name))),
                "views": views,
                "negatives": gallery.digests(Member(name, negative=True)),
            }
            for name in sorted({member.name for member in gallery.counts()} - {EMPTY_SCENE})
        ]
        return {
            "objects": objects,
            "empty": gallery.digests(Member(EMPTY_SCENE, negative=True)),
            "undo": gallery.last_change(),
            "revision": read_revision(connection),
        }


@router.get("/check")
def check(station: TheStation) -> GalleryCheck:
    """What `edgefsl gallery check` says."""
    return station.recognizer.check()


@router.get("/views/{digest}.jpg", response_class=Response)
def view_picture(station: TheStation, digest: str) -> Response:
    """A view's picture."""
    try:
        return Response(station.recognizer.gallery.picture(digest), media_type="image/jpeg")
    except InputError:
        raise HTTPException(404, "There is no such view.") from None


@router.post("/rename")
def rename(station: TheStation, renaming: Renaming) -> dict[str, str]:
    """Give an object another name."""
    station.recognizer.rename(renaming.old, renaming.new, merge=renaming.merge)
    return {"renamed": renaming.old, "to": renaming.new}


@router.post("/forget")
def forget(station: TheStation, forgetting: Forgetting) -> dict[str, Any]:
    """Remove an object, one of its views, or the empty scene."""
    name = forgetting.checked_name()
    station.recognizer.gallery.forget(name or EMPTY_SCENE, view=forgetting.view, purge=forgetting.purge)
    return {"forgot": name, "view": forgetting.view, "purged": forgetting.purge}


@router.post("/undo")
def undo(station: TheStation, undoing: Undoing | None = None) -> dict[str, str | None]:
    """Take the last change back."""
    undone = station.recognizer.gallery.undo(revision=undoing.revision if undoing else None)
    return {"undid": undone, "message": describe_undo(undone)}
