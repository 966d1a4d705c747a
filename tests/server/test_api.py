import base64
import io
import json
import socket
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import cv2
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from edgefsl import Recognizer
from edgefsl_runtime.gallery.transfer import read_views
from edgefsl_runtime.server import sessions
from edgefsl_runtime.server import virtual_cameras as stand_ins
from edgefsl_runtime.server.jpegs import offline_jpeg
from edgefsl_runtime.sources import reader, video
from edgefsl_runtime.sources.photos import read_photo
from edgefsl_runtime.sources.source import parse_source, parse_sources
from tests.pictures import photos, save_clip
from tests.server.rig import EXACT, HARD_NAMES, FakeCamera, eventually, picture, png
from tests.sources.network_camera import NetworkCamera


def next_event(lines):
    fields = {}
    while "data" not in fields:
        key, _, value = next(lines).partition(": ")
        fields[key] = value
    return {**json.loads(fields["data"]), "id": fields["id"]}


def test_an_empty_gallery_gives_well_formed_answers(server):
    for _ in ("at the start", "once its last object is forgotten"):
        nothing = {"label": None, "status": "unknown", "confidence": 0, "score": 0, "candidates": []}
        assert server.predict(picture(1)) == [{**nothing, "box": [0, 0, 320, 200], "data": {}}]
        assert server.get("gallery/check").items() >= {"objects": [], "warnings": []}.items()
        assert server.names() == []
        server.post("similar", data={"name": "mug"}, files={"image": png(picture(1))}, status=400)
        eventually(lambda: not server.present() and server.get("cameras/0/frame")["predictions"][0]["score"] == 0)
        server.enroll("mug", picture(1))
        assert len(server.predict(picture(1))[0]["candidates"]) == 1
        eventually(server.present)
        server.post("gallery/forget", {"name": "mug"})


def test_edits_from_elsewhere_show_and_none_is_lost(serve, camera, tiny_model, tmp_path):
    with ExitStack() as opened, ThreadPoolExecutor(2) as editors:
        own, other = (opened.enter_context(Recognizer(tiny_model, tmp_path / "g.db", "cpu", **EXACT)) for _ in "ab")
        server = serve(camera, recognizer=own)
        edits = [editors.submit(each.enroll, f"{n}", picture(n)) for n, each in enumerate([server, other] * 3, 1)]
        assert all(edit.result() for edit in edits)
        assert server.names() == list("123456")
        other.rename("1", "mug")
        eventually(lambda: server.present() == ["mug"])
        other.forget("mug")
        eventually(lambda: server.present() == [])


def test_an_answered_edit_shows_at_once_though_the_gallery_is_busy(server, monkeypatch):
    server.enroll("mug", picture(2))
    monkeypatch.setattr(server.service.recognizer.gallery.database, "revision", lambda: None)  # as while it is read
    for path, body, label in (
        ("rename", {"old": "mug", "new": "cup"}, "cup"),
        ("forget", {"name": "cup"}, None),
        ("undo", {}, "cup"),
    ):
        server.post(f"gallery/{path}", body)
        assert server.predict(picture(2))[0]["label"] == label


def test_many_pages_share_one_check_of_each_change(server, monkeypatch):
    checks, check = [], server.service.recognizer.check
    monkeypatch.setattr(server.service.recognizer, "check", lambda: checks.append(1) or check())
    for count in (1, 2):
        server.enroll(f"thing {count}", picture(count))
        with ThreadPoolExecutor(4) as pages:
            assert {len(each["objects"]) for each in pages.map(server.get, ["gallery/check"] * 4)} == {count}
        assert len(checks) == count


def test_a_source_whose_name_is_not_unicode_is_served(serve):
    assert serve(FakeCamera(picture(1), "k\udce4se.mp4")).get("status")["cameras"][0]["source"] == "k?se.mp4"


def test_network_cameras_that_are_down_stall_or_refuse_a_password(serve, monkeypatch, caplog):
    monkeypatch.setattr(video, "READ_TIMEOUT", 0.5)
    monkeypatch.setattr(reader, "LONGEST_RETRY", 0.25)
    with NetworkCamera(login="me:hu@sh#%") as camera:
        camera.state = "down"
        server = serve(*parse_sources([camera.url, camera.url.replace("#%", "#%2")]))
        told = []

        def cameras():
            told.append(server.get("status"))
            return told[-1]["cameras"]

        assert not any(each["online"] for each in cameras())
        for state, side in (("up", 64), ("stalled", 64), ("up", 96)):
            camera.side, camera.state = side, state
            eventually(lambda state=state: cameras()[0]["online"] == (state == "up"))
        assert eventually(lambda: server.get("cameras/0/frame"))["size"] == [96, 96]
        assert "refused the user name or password" in cameras()[1]["problem"]
        told += [server.http.get(path).text for path in ("api/cameras/1/snapshot.jpg", "metrics")]
        told.append(server.post("cameras/1/lessons", {"name": "mug"}, status=400))
    assert not any(secret in f"{told}{caplog.text}" for secret in ("sh#", "sh%23"))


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


def test_another_devices_change_is_undone_only_on_request(server, tiny_model):
    with Recognizer(tiny_model, device="cpu") as other:
        other.enroll("mug", picture(2))
        views = {view.digest: view for _, view in read_views(other.gallery)}
        server.service.recognizer.gallery.merge_ledger(other.gallery.read_ledger({}), views, other.identity)
    assert "nothing to undo" in server.post("gallery/undo", status=400)["error"]
    assert server.post("gallery/undo?received=true")["undid"] == "another device's change to mug"
    assert server.names() == []
    server.post("gallery/redo")
    assert server.names() == ["mug"]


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
    eventually(lambda: server.service.sessions.get(lesson).report.done())
    assert "went offline" in server.post(f"lessons/{lesson}/finish", status=400)["error"]
    camera.image = picture(1)
    eventually(lambda: server.service.cameras[0].latest)
    monkeypatch.setattr(sessions, "LONGEST", 0.1)
    abandoned = server.post("cameras/0/lessons", {"name": "mug"}, status=201)["lesson"]
    eventually(lambda: server.service.sessions.get(abandoned).report.done())
    assert server.names() == []


def test_a_senders_new_lesson_cancels_the_one_that_it_lost(server):
    lessons = [server.post("cameras/0/lessons", {"name": "mug", "sender": "tab"}, status=201) for _ in range(6)]
    assert "cancelled" in server.post(f"lessons/{lessons[-2]['lesson']}/finish", status=400)["error"]
    assert server.post(f"lessons/{lessons[-1]['lesson']}/finish")["views"] == 1


def test_a_correction_changes_the_answer(server):
    server.enroll("mug", picture(2))
    similar = np.clip(picture(2) * 0.97, 0, 255).astype(np.uint8)
    for right in ("cup", None):
        assert server.predict(similar)[0]["label"] == "mug"
        reports = server.post("correct", data={"wrong": "mug", "right": right}, files={"image": png(similar)})
        assert server.predict(similar)[0]["label"] == right
        assert server.predict(picture(2))[0]["label"] == "mug"
        assert [(each["views"], each["blocked"]) for each in reports] == [(1, None)]
        server.post("gallery/undo")


def test_a_twin_name_is_refused_before_anything_is_filmed(server, edgefsl, tmp_path):
    server.enroll("banana", picture(2))
    photo = {"image": png(picture(3))}
    for refusal in (
        server.enroll("Banana", picture(3), status=409),
        server.post("cameras/0/lessons", {"name": "Banana"}, status=409),
        server.post("correct", data={"wrong": "banana", "right": "Banana"}, files=photo, status=409),
    ):
        assert refusal["twin"] == "banana" and "--" not in refusal["error"]
    assert "--allow-twin" in edgefsl("enroll", "Banana", "--server", server.url, status=1).err
    assert server.names() == ["banana"]
    edgefsl("enroll", "Banana", "--server", server.url, "--seconds", 0.1, "--allow-twin")
    server.enroll("BANANA", picture(3), allow_twin=True)
    assert server.names() == ["BANANA", "Banana", "banana"]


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


def test_motion_jpeg_does_not_keep_a_label_through_an_outage(server, camera):
    cleared = offline_jpeg(server.service.cameras[0].latest)
    with server.http.stream("GET", "api/cameras/0/video.mjpg") as stream:
        chunks = stream.iter_bytes()
        received = next(chunks)
        assert cleared not in received
        camera.image = None
        while cleared not in received:
            received += next(chunks)
    assert server.http.get("api/cameras/0/snapshot.jpg").status_code == 503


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
    assert read_photo(io.BytesIO(server.http.get("api/cameras/0/snapshot.jpg?small=true").content)).shape[1] == 320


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


def test_an_empty_list_of_boxes_explains_and_corrects_nothing(server):
    server.enroll("mug", picture(2))
    for route, form in (("similar", {"name": "mug"}), ("correct", {"wrong": "mug"})):
        refusal = server.post(route, data={**form, "roi": "[]"}, files={"image": png(picture(2))}, status=400)
        assert "at least one box" in refusal["error"]
