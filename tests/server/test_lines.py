import cv2
import numpy as np

from edgefsl import ObjectCounter
from tests.server.rig import FakeCamera

BARE = np.full((200, 320, 3), 128, np.uint8)
LINE = [160, 0, 160, 200]


def test_a_drawn_line_outlasts_the_server_and_stays_with_its_camera(serve, tmp_path, caplog):
    def start(*names, line=None, find=True):
        cameras = (FakeCamera(BARE, name) for name in names)
        return serve(*cameras, find=find, counter=ObjectCounter(line), lines_file=tmp_path / "lines")

    def lines(server):
        return [each["line"] for each in server.get("counts")["cameras"]]

    start("belt").post("cameras/0/line", {"line": LINE})
    assert lines(start("door", "belt")) == [None, LINE]
    assert lines(start("belt", line=[9, 0, 9, 99])) == [[9, 0, 9, 99]]
    assert lines(start("belt", find=False)) == [None]
    start("belt", line=LINE).post("cameras/0/line", {"line": None})
    assert lines(start("belt", line=LINE)) == [None]
    (tmp_path / "lines").write_text('{"belt": {"line": [1, 2')
    assert lines(start("belt")) == [None] and "Draw them again" in caplog.text


def test_a_line_that_cannot_be_kept_is_not_set(serve, tmp_path):
    (tmp_path / "file").touch()
    server = serve(FakeCamera(BARE), find=True, counter=ObjectCounter(), lines_file=tmp_path / "file" / "lines")
    assert "disk" in server.post("cameras/0/line", {"line": LINE}, status=500)["error"]
    assert server.service.counter.line() is None


def test_the_video_and_the_snapshot_show_the_line(serve):
    server = serve(FakeCamera(BARE), find=True, counter=ObjectCounter(LINE))
    with server.http.stream("GET", "api/cameras/0/video.mjpg") as video:
        chunks, part = video.iter_bytes(), b""
        while b"\xff\xd9" not in part:
            part += next(chunks)
    for jpeg in (part.partition(b"\r\n\r\n")[2], server.http.get("api/cameras/0/snapshot.jpg").content):
        change = abs(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).astype(int) - BARE)
        assert change[50, 158:162].max() > 50 > change[50, :100].max()
