import base64
import io
import json
import socket
import struct
import time
import unicodedata
import zlib

import cv2
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from edgefsl_runtime.server import access, lessons, stand_ins
from edgefsl_runtime.sources.photos import read_photo
from edgefsl_runtime.sources.source import parse_source
from tests.pictures import photos, save_clip, save_photos
from tests.server.rig import HARD_NAMES, FakeCamera, eventually, picture, png


def next_event(lines):
    fields = {}
    while "data" not in fields:
        key, _, value = next(lines).partition(": ")
        fields[key] = value
    return {**json.loads(fields["data"]), "id": fields["id"]}


def test_an_upload_gets_the_answer_that_the_file_does(server, tmp_path):
    colours = {"red": (20, 20, 220), "blue": (220, 20, 20)}
    recognizer = server.station.recognizer
    for name, colour in colours.items():
        image = cv2.circle(np.full((900, 1200, 3), 128, np.uint8), (600, 450), 400, colour, -1)
        [path] = save_photos(tmp_path / name, [image], ".jpg")
        recognizer.enroll(name, path)
        answer = server.post("predict", files={"image": ("shelf.jpg", path.read_bytes())})
        assert answer == {"source": "shelf.jpg", "predictions": [recognizer.predict(path).to_dict()]}
        assert answer["predictions"][0]["label"] == name
        assert server.enroll(name, ("again.jpg", path.read_bytes()))["views"] == 0


def test_a_detectors_boxes_are_named(server):
    server.enroll("left", picture(2))
    server.enroll("right", np.hstack([picture(2), picture(3)]), roi="320,0,640,200")
    both = np.hstack([picture(2), picture(3)])
    predictions = server.predict(both, roi=json.dumps([[320.2, 0, 640, 200], [0, 0, 320, 200]]))
    assert [(each["label"], each["box"][0]) for each in predictions] == [("right", 320), ("left", 0)]
    assert server.predict(both, roi="[]") == []
    for roi in ("1,2,3", "a,b,c,d", "5,5,5,5", "900,0,999,9", "NaN,0,1,1", "[{}]", json.dumps([[0, 0, 9, 9]] * 999)):
        assert "box" in server.post("predict", data={"roi": roi}, files={"image": png(both)}, status=400)["error"]


def test_unreadable_uploads_are_named_and_change_nothing(server, tmp_path):
    report = server.enroll("mug", picture(2), ("empty.jpg", b""), ("Thumbs.db", b"junk"))
    assert report["views"] == len(report["kept"]) == 1
    assert [message.split(":")[0] for message in report["skipped"]] == [
        "Cannot read empty.jpg",
        "Cannot read Thumbs.db",
    ]
    clip = save_clip(tmp_path / "clip.mp4", [picture(3)] * 3)
    for files in ([("list.m3u8", f"#EXTM3U\n#EXTINF:1,\n{clip}\n".encode())], [("a", b"1"), ("b", b"2")]):
        assert server.enroll("cup", *files, status=400)["error"].endswith(("not a photo.", "no readable photo."))
    assert server.post("enroll", data={"name": "cup", "images": str(clip)}, status=422)["error"]
    assert server.names() == ["mug"]


def test_what_is_too_large_is_refused_with_its_limit(server, monkeypatch):
    header = b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 8, 2, 0, 0, 0)
    huge = b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"
    assert "120 megapixels" in server.enroll("mug", ("huge.png", huge), status=400)["error"]
    for refusal in (
        server.enroll("x" * 10**6, picture(2), status=400),
        server.post("gallery/rename", {"old": "x" * 10**6, "new": "y"}, status=400),
    ):
        assert refusal == {"error": "A name can have at most 200 characters."}
    with socket.create_connection(("127.0.0.1", server.http.base_url.port), 30) as connection:
        head = "Host: localhost\r\nContent-Type: multipart/form-data; boundary=x\r\nContent-Length: 9000000000"
        connection.sendall(f"POST /api/enroll HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert b" 413 " in connection.recv(100)  # before a byte of it has been sent
    monkeypatch.setattr(access, "MAX_UPLOAD", 2**20)
    opening = b'--x\r\nContent-Disposition: form-data; name="images"; filename="a"\r\n\r\n'
    unannounced = {
        "content": iter([opening, bytes(2**20)]),
        "headers": {"Content-Type": "multipart/form-data; boundary=x"},
    }
    assert "limit of 1 MB" in server.post("enroll", status=413, **unannounced)["error"]


def test_names_stay_whole_through_every_edit(server):
    for seed, name in enumerate(HARD_NAMES, 2):
        assert server.enroll(name, picture(seed))["name"] == name
    assert not server.enroll(unicodedata.normalize("NFD", "Käse"), picture(9))["is_new"]
    assert server.names() == sorted(HARD_NAMES)
    assert [server.predict(picture(seed))[0]["label"] for seed in (4, 5)] == ["M6/20 #2+", "<b>x</b>"]
    before = server.get("gallery")["objects"]
    [view, _] = next(each["views"] for each in before if each["name"] == "Käse")
    assert read_photo(io.BytesIO(server.http.get(f"api/gallery/views/{view}.jpg").content)).shape == (200, 320, 3)
    server.post("gallery/forget", {"name": "Käse", "view": view})
    server.post("gallery/rename", {"old": "M6/20 #2+", "new": "../x"})
    server.post("gallery/forget", {"name": "苹果"})
    assert server.names() == ["../x", "<b>x</b>", "=1+1", "Käse"]
    assert [server.post("gallery/undo")["undid"][:6] for _ in range(3)] == ["forget", "rename", "forget"]
    assert server.get("gallery")["objects"] == before
    assert {each["kind"] for each in server.get("gallery/check")["warnings"]} >= {"few views"}


def test_mistaken_edits_lose_nothing(server):
    server.enroll("mug", picture(2))
    seen = server.get("gallery")["revision"]
    server.enroll("cup", picture(3))
    assert "has changed" in server.post("gallery/undo", {"revision": seen}, status=400)["error"]
    assert "veiw" in server.post("gallery/forget", {"name": "mug", "veiw": "1"}, status=422)["error"]
    assert "Did you mean" in server.post("gallery/forget", {"name": "mugs"}, status=400)["error"]
    server.post("gallery/forget", {"name": "mug", "view": ""}, status=400)
    server.post("gallery/forget", {}, status=400)
    server.post("gallery/rename", {"old": "mug", "new": "cup"}, status=400)
    assert server.names() == ["cup", "mug"]


def test_a_lesson_teaches_what_the_camera_saw_while_it_lasted(server, camera):
    cancelled = server.post("cameras/0/lessons", {"name": "no"}, status=201)["lesson"]
    assert server.http.delete(f"api/lessons/{cancelled}").status_code == 204
    assert "cancelled" in server.post(f"lessons/{cancelled}/finish", status=400)["error"]
    lesson = server.post("cameras/0/lessons", {"name": "mug"}, status=201)["lesson"]
    assert server.names() == []
    assert server.post(f"lessons/{lesson}/finish")["message"].startswith("Enrolled mug")
    eventually(lambda: server.present() == ["mug"])
    assert server.post("cameras/0/enroll", {"name": "corner", "seconds": 0.1, "roi": [0, 0, 99, 99]})["views"] == 1
    assert server.predict(picture(1)[:99, :99])[0]["label"] == "corner"
    server.post("cameras/0/lessons", {"name": "far", "roi": [900, 0, 999, 9]}, status=400)
    server.post("cameras/1/lessons", {"name": "mug"}, status=404)


def test_a_broken_off_lesson_teaches_nothing(server, camera, monkeypatch):
    lesson = server.post("cameras/0/lessons", {"name": "mug"}, status=201)["lesson"]
    camera.image = None
    eventually(lambda: server.station.lessons.get(lesson).report.done())
    assert "went offline" in server.post(f"lessons/{lesson}/finish", status=400)["error"]
    camera.image = picture(1)
    eventually(lambda: server.station.cameras[0].latest)
    monkeypatch.setattr(lessons, "LONGEST", 0.1)
    abandoned = server.post("cameras/0/lessons", {"name": "mug"}, status=201)["lesson"]
    eventually(lambda: server.station.lessons.get(abandoned).report.done())
    assert server.names() == []


def test_a_correction_changes_the_answer(server):
    server.enroll("mug", picture(2))
    similar = np.clip(picture(2) * 0.97, 0, 255).astype(np.uint8)
    for right in ("cup", None):
        assert server.predict(similar)[0]["label"] == "mug"
        reports = server.post("correct", data={"wrong": "mug", "right": right}, files={"image": png(similar)})
        assert server.predict(similar)[0]["label"] == right
        assert server.predict(picture(2))[0]["label"] == "mug"
        for _ in reports:
            server.post("gallery/undo")


def test_where_objects_are_found_a_box_teaches_the_object_without_its_table(serve):
    [can] = photos("can", 1)
    server = serve(FakeCamera(can), find=True)
    [found] = server.predict(can)
    x1, y1, x2, y2 = found["box"]
    server.enroll("can", can, roi=f"{x1 - 20},{y1 - 20},{x2 + 20},{y2 + 20}")
    eventually(lambda: server.present() == ["can"])


def test_an_unknown_thing_is_listed_once_and_can_be_taught_or_dismissed(serve):
    server = serve(FakeCamera(picture(1)), FakeCamera(picture(1), "twin"), FakeCamera(255 - picture(1), "other"))
    eventually(lambda: len(server.get("sightings")) == 2)
    sightings = {each["source"] == "other": each["id"] for each in server.get("sightings")}
    assert server.http.get(f"api/sightings/{sightings[True]}.jpg").headers["content-type"] == "image/jpeg"
    server.http.delete(f"api/sightings/{sightings[True]}")
    server.post(f"sightings/{sightings[False]}/enroll", {"name": "mug"})
    eventually(lambda: server.present(0) == server.present(1) == ["mug"])
    assert server.get("sightings") == []


def test_the_event_stream_follows_an_outage_and_can_be_resumed(serve, camera):
    server = serve(camera, FakeCamera(picture(2), "other"))
    with server.http.stream("GET", "api/events") as stream:
        lines = stream.iter_lines()
        server.enroll("苹果", picture(1))
        appeared = next_event(lines)
        assert (appeared["event"], appeared["label"], appeared["source"]) == ("appeared", "苹果", "desk")
        camera.image = None
        assert [next_event(lines)["event"] for _ in range(2)] == ["left", "offline"]
    down, other = server.get("status")["cameras"]
    assert (down["online"], down["predictions"], down["present"], other["online"]) == (False, [], [], True)
    assert server.http.get("healthz").json() == {"status": "ok", "cameras": 2, "online": 1}
    camera.image = cv2.resize(picture(1), (640, 400))
    with server.http.stream("GET", "api/events", headers={"Last-Event-ID": appeared["id"]}) as stream:
        lines = stream.iter_lines()
        assert [next_event(lines)["event"] for _ in range(4)] == ["left", "offline", "online", "appeared"]
    assert server.get("cameras/0/frame")["size"] == [640, 400]
    families = text_string_to_metric_families(server.http.get("metrics").text)
    figures = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert figures["edgefsl_events_total", "0", "appeared"] == 2
    assert figures["edgefsl_gallery_objects",] == figures["edgefsl_camera_online", "0"] == 1


def test_a_viewer_that_stops_reading_holds_up_nobody(serve):
    noise = np.random.default_rng(0).integers(0, 256, (700, 900, 3), np.uint8)  # so that buffers fill at once
    server = serve(FakeCamera(noise))
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", server.http.base_url.port))
        stalled.sendall(b"GET /api/cameras/0/video.mjpg HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b" 200 " in stalled.recv(20)
        number = -1
        for _ in range(25):
            frame = server.get("cameras/0/frame", params={"after": number})
            assert frame["frame"] > number
            number = frame["frame"]
    assert read_photo(io.BytesIO(base64.b64decode(frame["jpeg"]))).shape == noise.shape
    assert read_photo(io.BytesIO(server.http.get("api/cameras/0/snapshot.jpg").content)).shape == noise.shape


def test_a_file_plays_in_a_loop_and_no_faster_than_it_was_filmed(serve, tmp_path):
    start = time.monotonic()
    server = serve(parse_source(save_clip(tmp_path / "clip.mp4", [picture(1)] * 3)))
    eventually(lambda: server.get("cameras/0/frame")["frame"] > 10)
    assert server.get("cameras/0/frame")["frame"] < 5 + 30 * (time.monotonic() - start)


def test_one_browser_at_a_time_lends_its_camera(serve, monkeypatch):
    server = serve(roi=[0, 0, 320, 200])
    server.enroll("mug", picture(1))

    def send(sender, content=None):
        return server.http.post(
            f"api/cameras/0/frame?sender={sender}", content=content or png(picture(1))[1]
        ).status_code

    assert [send("a"), send("b"), send("a", b"junk")] == [204, 409, 400]
    eventually(lambda: send("a") and server.present() == ["mug"])
    monkeypatch.setattr(stand_ins, "SILENCE", 0.2)
    send("a")
    eventually(lambda: not server.get("status")["cameras"][0]["online"])
    assert server.present() == []
    eventually(lambda: send("b") == 204 and server.present() == ["mug"])


@pytest.mark.parametrize("path", ["predict", "enroll", "events", "gallery/undo", "cameras/{camera}/lessons"])
def test_openapi_describes(path, serve):
    assert f"/api/{path}" in serve().http.get("openapi.json").json()["paths"]
