"""Routes that set objects' own fields, one by one or from a sheet."""

from typing import Any

from fastapi import APIRouter, Response, UploadFile
from pydantic import Field

from edgefsl_runtime.gallery.fields.sheets import load_sheet, write_sheet
from edgefsl_runtime.server.http.routes.gallery import editing
from edgefsl_runtime.server.http.schemas import Body, TheService
from edgefsl_runtime.server.http.uploads import Sheet

router = APIRouter(prefix="/api/gallery", tags=["gallery"])


class DataEdit(Body):
    name: str
    data: dict[str, str | None] = Field(description="Values are text. Null or an empty text removes a field.")


@router.post("/data")
def set_data(service: TheService, edit: DataEdit) -> dict[str, Any]:
    """Set some of an object's fields, such as SKU and price. The answer has them all."""
    with editing(service.recognizer) as gallery:
        gallery.set_fields({edit.name: edit.data})
        return {"name": edit.name, "data": gallery.fields(edit.name)}


@router.get("/data.csv", response_class=Response)
def download_sheet(service: TheService) -> Response:
    """Every object and its fields, for a spreadsheet."""
    headers = {"Content-Disposition": 'attachment; filename="objects.csv"'}
    return Response(write_sheet(service.recognizer.gallery), media_type="text/csv", headers=headers)


@router.post("/data.csv")
def upload_sheet(service: TheService, sheet: UploadFile, uploads: Sheet) -> dict[str, Any]:
    """Set fields from a CSV sheet whose column `name` picks the object, as one change."""
    with editing(service.recognizer) as gallery:
        return load_sheet(gallery, uploads.paths[0]).to_dict()
