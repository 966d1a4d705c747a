"""The examples in the API's description."""

import json
import os
import shutil
import subprocess

import pytest

from edgefsl import ObjectCounter
from tests.server.rig import picture, png

# These need an id that the server has just given out, or never end, or need more photos or another kind of server.
NOT_RUN = ("{lesson}", "{sighting}", "{digest}", "{number}", "events", "mjpg", "post /api/gallery/calibration")
NOT_RUN += ("post /api/cameras/{camera}/frame", "{camera}/enroll", "{camera}/line")


def has_keys_of(answer, example):
    if isinstance(example, list) and isinstance(answer, list):
        return all(map(has_keys_of, answer, example))
    if not (isinstance(example, dict) and isinstance(answer, dict)):
        return True
    return all(
        key in answer and (key in ("data", "counts") or has_keys_of(answer[key], example[key])) for key in example
    )


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_every_route_describes_its_answer_and_its_example_call_gives_that(serve, camera, tmp_path):
    server = serve(camera, token="t0ken", counter=ObjectCounter())
    for seed, name in enumerate(("mug", "cup", "a.jpg", "b.jpg", "shelf.jpg")):
        (tmp_path / name).write_bytes(png(picture(seed))[1])
    (tmp_path / "objects.csv").write_text("name,sku\nmug,7")
    server.service.recognizer.enroll_many({"mug": picture(0), "cup": picture(1)})
    environment = {"PATH": os.environ["PATH"], "SERVER": server.url.rstrip("/"), "TOKEN": "t0ken"}
    for path, operations in server.http.get("openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            route, status = f"{method} {path}", min(operation["responses"])
            [described] = operation["responses"][status].get("content", {"": {}}).values()
            assert status == "204" or "example" in described or "$ref" in json.dumps(described), route
            if any(each in route for each in NOT_RUN):
                continue
            call = f"{operation['description'].splitlines()[-1]} --silent --output answer --write-out '%{{http_code}}'"
            done = subprocess.run(call, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.stdout == status, (route, done.stderr, (tmp_path / "answer").read_bytes())
            if isinstance(example := described.get("example"), dict | list):
                assert has_keys_of(json.loads((tmp_path / "answer").read_bytes()), example), route
