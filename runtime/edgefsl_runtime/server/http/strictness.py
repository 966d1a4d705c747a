"""No field of a request is passed over: a misspelt `negative` would teach the opposite."""

import difflib
import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, get_origin

from fastapi import HTTPException, Request, params
from fastapi.dependencies.models import Dependant


async def refuse_stray_fields(request: Request) -> None:
    """Stands before every route, and holds the request to what that route declares."""
    if request.method in ("GET", "HEAD"):  # viewers add a query of their own, to get past caches
        return
    route = request.scope["route"]
    in_query = [each.alias for each in _declared(route.dependant, "query_params")]
    _check((name for name, _ in request.query_params.multi_items()), "The URL", [*in_query, "token"])
    in_body = list(_declared(route.dependant, "body_params"))
    if any(isinstance(each.field_info, params.Form) for each in in_body):
        lists = [each.alias for each in in_body if get_origin(each.field_info.annotation) is list]
        given = (await request.form()).multi_items()
        _check_files(request, [each for each in in_body if isinstance(each.field_info, params.File)], given)
        _check((name for name, _ in given), "The form", [each.alias for each in in_body], lists)
    elif in_body:  # its model refuses what is unknown, but only sees the last of a repeated key
        if request.headers.get("content-type", "").partition(";")[0].endswith("json") and await request.body():
            json.loads(await request.body(), object_pairs_hook=_check_object)
    elif "requestBody" not in (route.openapi_extra or {}) and (await request.body()).strip() not in (b"", b"{}"):
        raise HTTPException(422, "This route takes no fields. Send it an empty body.")


def _declared(dependant: Dependant, kind: str) -> Iterator[Any]:
    yield from getattr(dependant, kind)
    for each in dependant.dependencies:
        yield from _declared(each, kind)


def _check_files(request: Request, declared: list[Any], given: list[tuple[str, Any]]) -> None:
    is_multipart = request.headers.get("content-type", "").lower().startswith("multipart/")
    for field in declared:
        is_text = any(name == field.alias and isinstance(value, str) and value for name, value in given)
        if is_text or (field.field_info.is_required() and not is_multipart):
            how = f"With curl, give -F {field.alias}=@FILE, with the @."
            raise HTTPException(422, f"`{field.alias}` must be uploaded as a file of a multipart form. {how}")


def _check_object(pairs: list[tuple[str, Any]]) -> None:
    _check((name for name, _ in pairs), "The JSON", dict(pairs))


def _check(given: Iterable[str], place: str, known: Collection[str], lists: Collection[str] = ()) -> None:
    for name, times in Counter(given).items():
        if name not in known:
            close = difflib.get_close_matches(name[:100].lower(), known, n=1)
            advice = f"Did you mean `{close[0]}`?" if close else f"It takes {', '.join(known)}."
            raise HTTPException(422, f"{place} has the unknown field {name[:100]!r}. {advice}")
        if times > 1 and name not in lists:
            advice = "Give several boxes as one JSON list." if name == "roi" else "Give it once."
            raise HTTPException(422, f"{place} has the field {name[:100]!r} {times} times. {advice}")
