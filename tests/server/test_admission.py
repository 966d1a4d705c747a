"""Heavy uploads. No test decodes one: a header is enough to be weighed by."""

import select
import socket
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest
from PIL import Image

from edgefsl import client
from edgefsl_runtime.common import parallel
from edgefsl_runtime.server.http import admission, app, bodies
from edgefsl_runtime.server.http.schemas import Teaching
from edgefsl_runtime.sources.source import parse_source
from edgefsl_runtime.verification.labelled import Examiner
from tests.pictures import encoded, save_photos
from tests.server.rig import eventually, picture, png


def claiming(width, height, *, colour_type=2):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, colour_type, 0, 0, 0)
    return "big.png", b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"


@pytest.fixture
def queue(monkeypatch):
    """The admission of each server that is started afterwards."""
    made = []
    monkeypatch.setattr(app, "Admission", lambda ended: made.append(admission.Admission(ended)) or made[-1])
    return made


@pytest.fixture
def held(monkeypatch):
    """Enrolments called `slow` release `started`, and stand until `go_on` is set."""
    started, go_on, teach = threading.Semaphore(0), threading.Event(), Teaching.enroll

    def slow(teaching, *arguments):
        if teaching.name == "slow":
            started.release()
            go_on.wait(60)
        return teach(teaching, *arguments)

    monkeypatch.setattr(Teaching, "enroll", slow)
    yield started, go_on
    go_on.set()


@contextmanager
def sending(server, name, *files, cut=None):
    """A connection on which an enrolment has been sent, or its first bytes."""
    request = server.http.build_request("POST", "api/enroll", data={"name": name}, files=[("images", f) for f in files])
    head = "".join(f"{key}: {value}\r\n" for key, value in request.headers.items())
    with socket.create_connection(("127.0.0.1", server.http.base_url.port), 30) as connection:
        connection.sendall(f"POST /api/enroll HTTP/1.1\r\n{head}\r\n".encode() + request.read()[:cut])
        yield connection


def test_every_route_refuses_too_many_pixels_from_the_headers(serve):
    server = serve()
    server.enroll("mug", picture(2))
    huge, large = claiming(10_900, 10_900), claiming(8000, 6000)
    for route, form in (("predict", {}), ("similar", {"name": "mug"}), ("correct", {"right": "mug"})):
        refusal = server.post(route, data=form, files={"image": huge}, status=413)["error"]
        assert refusal.startswith("big.png has 119 megapixels, more than the limit of 50")
    for photo, limit in (
        (huge, "limit of 50 "),
        (large, "limit of 1,000"),
        (claiming(8000, 6000, colour_type=6), "28"),
    ):
        names = {"names": ["mug"] * 24}
        forms = {"enroll": {"name": "cup"}, "gallery/test": names, "gallery/calibration": {**names, "max_wrong": 5}}
        for route, form in forms.items():
            assert limit in server.post(route, data=form, files=[("images", photo)] * 24, status=413)["error"]
    assert "limit of 12" in server.post("cameras/0/frame", content=large[1], status=413)["error"]
    sheet = {"sheet": ("a.csv", b"name,sku\n" + b"a,1\n" * 3_000_000)}
    assert "limit of 8 MB" in server.post("gallery/data.csv", files=sheet, status=413)["error"]
    assert server.names() == ["mug"]


def test_a_phones_largest_jpeg_is_taken_unless_all_its_pixels_are_needed(server):
    jpeg = {"image": ("big.jpg", encoded(Image.new("L", (12_000, 9000)), "JPEG"))}
    assert server.post("predict", files=jpeg)["predictions"][0]["box"] == [0, 0, 12_000, 9000]
    assert "limit of 50" in server.post("predict", data={"roi": "0,0,9,9"}, files=jpeg, status=413)["error"]


def test_large_uploads_take_turns_let_small_ones_by_and_are_dropped_when_their_senders_leave(queue, serve, held):
    server, (started, go_on), large = serve(), held, [claiming(8000, 6000)] * 8
    with sending(server, "slow", png(picture(2)), *large):
        assert started.acquire(timeout=30)
        with sending(server, "a", png(picture(3)), *large), sending(server, "b", png(picture(4)), *large):
            eventually(lambda: len(queue[0].waiting) == 2)
            refusal = server.http.post("api/enroll", data={"name": "c"}, files=[("images", each) for each in large])
            assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "1")
            assert server.enroll("mug", picture(5))["views"] == 1
            assert server.predict(picture(5))[0]["label"] == "mug"
        eventually(lambda: not queue[0].waiting)
    server.get("status")  # by now the server has heard that the first sender left too
    go_on.set()
    assert server.enroll("cup", png(picture(6)), *large)["views"] == 1  # which waits for that one to end
    assert sorted(server.names()) == ["cup", "mug"]


def test_bulk_teaching_leaves_room_for_a_single_photo(queue, serve, held):
    server, many = serve(), [claiming(2000, 2000)] * 11
    with sending(server, "slow", *many), sending(server, "slow", *many):
        eventually(lambda: queue[0].waiting)
        assert server.enroll("mug", picture(2))["views"] == 1
        held[1].set()


def test_those_that_wait_hear_that_the_server_stops(queue, serve, held):
    server, (started, _), large = serve(), held, claiming(8000, 6000)
    with sending(server, "slow", large), ThreadPoolExecutor(1) as sender:
        assert started.acquire(timeout=30)
        waiting = sender.submit(server.enroll, "mug", large, status=503)
        eventually(lambda: queue[0].waiting)
        server.service.ended.set()
        assert "stopping" in waiting.result()["error"]
        held[1].set()


def test_the_bytes_of_all_uploads_are_limited_and_a_stalled_one_gives_its_share_back(serve, monkeypatch):
    monkeypatch.setattr(bodies, "MOST_HELD", 300_000)
    monkeypatch.setattr(bodies, "LONGEST_PAUSE", 1.0)
    server, padded = serve(), ("a.png", png(picture(2))[1].ljust(200_000))

    def is_refused_at_the_door():
        with sending(server, "cup", padded, cut=0) as connection:
            return select.select([connection], [], [], 0.1)[0] and b" 503 " in connection.recv(100)

    with sending(server, "mug", padded, cut=190_000) as stalled:
        eventually(is_refused_at_the_door)
        assert b" 408 " in stalled.recv(100)
    eventually(lambda: server.http.post("api/predict", files={"image": padded}).status_code == 200)


@pytest.mark.parametrize(("token", "size", "status"), [("a", 20, 401), (None, 65, 413)])
def test_a_sender_that_asks_to_hang_up_still_hears_why_it_is_refused(serve, token, size, status):
    with closing(HTTPConnection("127.0.0.1", serve(token=token).http.base_url.port)) as connection:
        headers = {"Connection": "close", "Content-Type": "multipart/form-data; boundary=x"}
        connection.request("POST", "/api/enroll", bytes(size * 2**20), headers)
        assert connection.getresponse().status == status


def test_large_photos_to_test_with_are_decoded_one_at_a_time(server, monkeypatch):
    threads, look = set(), Examiner._look
    monkeypatch.setattr(parallel, "core_count", lambda: 16)
    monkeypatch.setattr(Examiner, "_look", lambda *each: threads.add(threading.current_thread().name) or look(*each))
    server.enroll("mug", picture(2))
    files = [("images", each) for each in (png(picture(3)), claiming(4000, 3000), claiming(4000, 3000))]
    server.post("gallery/test", data={"names": ["mug"] * 3}, files=files)
    assert len(threads) == 1 and not threads.pop().startswith("edgefsl-work")


def test_the_client_keeps_each_request_within_the_pixels(server, tmp_path, monkeypatch):
    for module in (client, admission):
        monkeypatch.setattr(module, "MOST_PIXELS", 2 * 320 * 200)
    save_photos(tmp_path / "mug", [picture(seed) for seed in range(5)])
    reports = client.HttpClient(server.url).enroll("mug", [parse_source(tmp_path / "mug")])
    assert [each.views for each in reports] == [2, 2, 1]
