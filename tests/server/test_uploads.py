import base64
import io
import json
import socket
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from PIL import Image

from edgefsl import Recognizer
from edgefsl_runtime.server.http import bodies
from edgefsl_runtime.server.http.schemas import Teaching
from edgefsl_runtime.sources.photos import read_photo
from edgefsl_runtime.sources.source import parse_source
from tests.pictures import encoded, save_clip, save_photos
from tests.server.rig import eventually, picture, png


def test_an_upload_gets_the_answer_that_the_file_does(server, tmp_path):
    colours = {"red": (20, 20, 220), "blue": (220, 20, 20)}
    recognizer = server.service.recognizer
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
    for roi in (
        "1,2,3",
        "a,b,c,d",
        "5,5,5,5",
        "900,0,999,9",
        "NaN,0,1,1",
        f"0,0,1,{10**400}",
        "[{}]",
        json.dumps([[0, 0, 9, 9]] * 999),
    ):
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
        assert server.enroll("cup", *files, status=400)["error"].endswith("not a photo.")
    assert server.post("enroll", data={"name": "cup", "images": str(clip)}, status=422)["error"]
    assert server.names() == ["mug"]


def test_what_is_too_large_is_refused_with_its_limit(server, monkeypatch):
    header = b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 8, 2, 0, 0, 0)
    huge = b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"
    assert "120 megapixels" in server.enroll("mug", ("huge.png", huge), status=400)["error"]
    for path, form in (("predict", {}), ("similar", {"name": "a"}), ("correct", {"wrong": "a"})):
        refusal = server.post(path, data=form, files={"image": ("a.png", huge)}, status=400)
        assert "120 megapixels" in refusal["error"]
    assert "1000" in server.enroll("mug", *[("a.png", b"a")] * 1001, status=400)["error"]
    for refusal in (
        server.enroll("x" * 10**6, picture(2), status=400),
        server.post("gallery/rename", {"old": "x" * 10**6, "new": "y"}, status=400),
    ):
        assert refusal == {"error": "A name can have at most 200 characters."}
    with socket.create_connection(("127.0.0.1", server.http.base_url.port), 30) as connection:
        head = "Host: localhost\r\nContent-Type: multipart/form-data; boundary=x\r\nContent-Length: 9000000000"
        connection.sendall(f"POST /api/enroll HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert b" 413 " in connection.recv(100)  # before a byte of it has been sent
    monkeypatch.setattr(bodies, "MAX_UPLOAD", 2**20)
    opening = b'--x\r\nContent-Disposition: form-data; name="images"; filename="a"\r\n\r\n'
    unannounced = {
        "content": iter([opening, bytes(2**20)]),
        "headers": {"Content-Type": "multipart/form-data; boundary=x"},
    }
    assert "limit of 1 MB" in server.post("enroll", status=413, **unannounced)["error"]


def test_red_and_blue_stay_apart_as_a_lent_frame_a_served_clip_and_a_viewers_picture(serve, tiny_model, tmp_path):
    images = {name: np.full((96, 128, 3), bgr, np.uint8) for name, bgr in (("red", (0, 0, 220)), ("blue", (220, 0, 0)))}
    with Recognizer(tiny_model, device="cpu", metric=False, threshold=0.5) as recognizer:
        recognizer.enroll_many({name: save_photos(tmp_path / name, [image]) for name, image in images.items()})
        clips = [parse_source(save_clip(tmp_path / f"{name}.mp4", [image] * 3)) for name, image in images.items()]
        played, lent = serve(*clips, recognizer=recognizer), serve(recognizer=recognizer)
        for number, (name, image) in enumerate(images.items()):
            lent.post("cameras/0/frame", content=png(image)[1], status=204)
            eventually(lambda name=name: lent.get("cameras/0/frame")["predictions"][0]["label"] == name)
            frame = played.get(f"cameras/{number}/frame")
            shown = read_photo(io.BytesIO(base64.b64decode(frame["jpeg"])))
            assert frame["predictions"][0]["label"] == played.predict(shown)[0]["label"] == name


def test_every_kind_of_photo_is_read_whatever_it_is_called(server):
    server.enroll("other", picture(3))
    plain = Image.fromarray(picture(2)[..., ::-1]).convert("L")
    server.enroll("mug", np.asarray(plain))
    copies = [(plain.convert(mode), "PNG") for mode in ("L", "P", "LA", "RGBA")]
    copies += [(plain.convert("RGB"), kind) for kind in ("WEBP", "AVIF", "HEIF")]
    copies += [(plain.convert("CMYK"), "JPEG"), (Image.fromarray(np.asarray(plain).astype(np.uint16) * 257), "TIFF")]
    for (copy, kind), name in zip(copies, ["a.JPG", "b.txt", "../苹果"] * 3, strict=True):
        answer = server.post("predict", files={"image": (name, encoded(copy, kind, quality=95))})
        assert (answer["source"], answer["predictions"][0]["label"]) == (name, "mug"), (copy.mode, kind)


def test_long_enrolments_hold_up_no_question(serve, monkeypatch):
    server, started, go_on, teach = serve(), threading.Semaphore(0), threading.Event(), Teaching.enroll

    def slow(*arguments, **options):
        started.release()
        go_on.wait(60)
        return teach(*arguments, **options)

    monkeypatch.setattr(Teaching, "enroll", slow)
    with ThreadPoolExecutor(3) as senders:
        reports = [senders.submit(server.enroll, f"thing {seed}", picture(seed)) for seed in range(3)]
        try:
            assert started.acquire(timeout=30) and started.acquire(timeout=30)
            assert server.predict(picture(1))[0]["label"] is None
            server.post("cameras/0/frame", content=png(picture(1))[1], status=204)
        finally:
            go_on.set()
    assert [each.result()["views"] for each in reports] == [1, 1, 1]


def test_an_enrolment_that_the_stop_overtakes_says_so_and_teaches_nothing(server, monkeypatch):
    embedder = server.service.recognizer.embedder
    embed = embedder.embed
    monkeypatch.setattr(embedder, "embed", lambda images: server.service.ended.set() or embed(images))
    assert "stopping" in server.enroll("mug", *map(picture, range(12)), status=503)["error"]
    assert server.names() == []
