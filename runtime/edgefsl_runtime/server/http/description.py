"""What the API's description says beyond the routes' signatures: the token, a call of each route, and its answer."""

import copy
import json
import re
from typing import Any

INTRODUCTION = """
**The token.** A server that other machines can reach has one. Send it with each call as the header
`Authorization: Bearer TOKEN`, or as `?token=TOKEN` where a client cannot set headers. A browser that has signed in
sends a cookie instead, so *Try it out* works as it is.

**The examples** use two variables:

    SERVER=http://127.0.0.1:8000
    TOKEN=...

**A failure** has the status 4XX or 5XX and the body `{"error": "cause and remedy"}`.
"""

_ID, _DIGEST, _REVISION = "30189172dba5e849", "2cb9e1c136cf3c22c96914d9e0dd0b4e", "3ab15097113cce39"
_IN_PATHS = {"camera": 0, "number": 133, "lesson": _ID, "sighting": _ID, "digest": _DIGEST}
_LABELLED = "-F images=@a.jpg -F names=mug -F images=@b.jpg -F names=cup"
_BODIES: dict[str, str | dict[str, Any]] = {
    "predict": "-F image=@shelf.jpg",
    "similar": "-F image=@shelf.jpg -F name=mug",
    "enroll": "-F name=mug -F images=@a.jpg -F images=@b.jpg",
    "correct": "-F image=@shelf.jpg -F wrong=cup -F right=mug",
    "enroll_from_camera": {"name": "mug", "seconds": 3},
    "start_lesson": {"name": "mug"},
    "enroll_sighting": {"name": "mug"},
    "rename": {"old": "cup", "new": "beaker"},
    "forget": {"name": "beaker"},
    "undo": {},
    "redo": {},
    "set_data": {"name": "mug", "data": {"sku": "00123"}},
    "upload_sheet": "-F sheet=@objects.csv",
    "test": _LABELLED,
    "calibrate": f"{_LABELLED} -F max_wrong=5",
    "send_frame": "-H 'Content-Type: image/jpeg' --data-binary @frame.jpg",
    "draw_line": {"line": [160, 0, 160, 200]},
}
"""By the name of the route's function: curl's arguments, or JSON."""

_DATA = {"sku": "00123"}
_SEEN = {"label": "mug", "confidence": 0.97, "score": 0.83, "box": [0, 0, 640, 480], "data": _DATA}
_PREDICTION = {**_SEEN, "status": "named", "candidates": [{"label": "mug", "score": 0.83, "data": _DATA}]}
_EVENT = {"event": "appeared", "source": "0", "camera": 0, "frame": 83, "time": 2.97, "timestamp": 1.8e9, **_SEEN}
_FRAME = {"source": "0", "frame": 133, "time": 4.63, "dropped": 0, "predictions": [_PREDICTION]}
_FRAME |= {"size": [640, 480], "jpeg": "/9j/4AAQ…"}
_CAMERA = {"camera": 0, "source": "0", "online": True, "problem": None, "fps": 29.9, "frames": 134, "dropped": 0}
_TOTALS = {"counts": {"mug": 4}, "unknown": 1}
_COUNTED = {"camera": 0, **_TOTALS, "line": [160, 0, 160, 200]}
_MISTAKE = {"source": "a.jpg", "truth": "mug", "label": "cup", "status": "named", "confidence": 0.6, "nearest": "cup"}
_ANSWERS: dict[str, Any] = {
    "predict": {"source": "shelf.jpg", "predictions": [_PREDICTION]},
    "start_lesson": {"lesson": _ID},
    "list_sightings": [{"id": _ID, "source": "0", "timestamp": 1.8e9, "nearest": ["mug"], "status": "unknown"}],
    "list_objects": {
        "objects": [{"name": "mug", "shots": 1, "views": [_DIGEST], "negatives": [], "data": _DATA}],
        "empty": [],
        "undo": "enroll mug",
        "redo": None,
        "revision": _REVISION,
    },
    "rename": {"renamed": "cup", "to": "beaker"},
    "forget": {"forgot": "beaker", "view": None, "purged": False},
    "preview_undo": {"undo": "enroll mug", "objects_lost": 1, "revision": _REVISION},
    "undo": {"undid": "enroll mug", "message": "Undid: enroll mug.", "revision": _REVISION},
    "redo": {"redid": "enroll mug", "message": "Redid: enroll mug.", "revision": _REVISION},
    "set_data": {"name": "mug", "data": _DATA},
    "upload_sheet": {"objects": 1, "changed": 1, "removed": 0, "unmatched": [{"line": 3, "name": "x"}], "message": "…"},
    "test": {
        "photos": 100,
        "top1": 99.0,
        "top3": 100.0,
        "right": 95.0,
        "misnamed": 1.0,
        "untaught_named": None,
        "wrong_among_named": 1.0,
        "confusions": [{"truth": "mug", "label": "cup", "count": 1}],
        "mistakes": [_MISTAKE],
        "notes": [],
        "plot": "/9j/4AAQ…",
    },
    "calibrate": {"max_wrong": 5, "least_confidence": 0.6, "photos": 200, "named": 180, "wrong": 2, "message": "…"},
    "remove_calibration": {"removed": True},
    "status": {
        "model": "mobilenetv3-192",
        "device": "cpu",
        "precision": "fp32",
        "find": False,
        "count": False,
        "roi": None,
        "browser": False,
        "revision": _REVISION,
        "calibration": None,
        "dismissed": 0,
        "cameras": [{**_CAMERA, "present": [_EVENT], "predictions": [_PREDICTION]}],
        "events": [_EVENT],
    },
    "frame": _FRAME,
    "shown_frame": _FRAME,
    "counts": {**_TOTALS, "cameras": [_COUNTED]},
    "reset": _TOTALS,
    "reset_camera": _TOTALS,
    "draw_line": _COUNTED,
    "health": {"status": "ok", "cameras": 1, "online": 1},
}
"""For the routes whose types do not say it."""
_OTHER_ANSWERS = {
    **dict.fromkeys(("sighting_picture", "view_picture", "snapshot"), ("image/jpeg", "(a picture)")),
    "video": ("multipart/x-mixed-replace", "(one JPEG after another)"),
    "download_sheet": ("text/csv", "name,sku\nmug,'00123"),
    "events": ("text/event-stream", f"id: 1800000000001\ndata: {json.dumps(_EVENT)}"),
    "metrics": ("text/plain", 'edgefsl_frames_total{camera="0"} 134.0'),
}


def with_examples(description: dict[str, Any]) -> dict[str, Any]:
    """A completed copy of an OpenAPI description."""
    description = copy.deepcopy(description)
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            name = operation["operationId"].removesuffix(re.sub(r"\W", "_", f"{path}_{method}"))
            operation["description"] = f"{operation.get('description', '')}\n\n    {_call(name, method, path)}"
            if isinstance(body := _BODIES.get(name), dict):
                operation["requestBody"]["content"]["application/json"]["example"] = body
            success = operation["responses"][min(operation["responses"])]
            if name in _ANSWERS:
                success["content"]["application/json"]["example"] = _ANSWERS[name]
            elif name in _OTHER_ANSWERS:
                kind, example = _OTHER_ANSWERS[name]
                success["content"] = {kind: {"example": example}}
    return description


def _call(name: str, method: str, path: str) -> str:
    body = _BODIES.get(name, "" if method == "get" else f"-X {method.upper()}")
    arguments = body if isinstance(body, str) else f"--json '{json.dumps(body)}'"
    words = ("curl", '-H "Authorization: Bearer $TOKEN"', arguments, f"$SERVER{path.format(**_IN_PATHS)}")
    return " ".join(filter(None, words))
