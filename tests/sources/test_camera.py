"""Source strings, and cameras through a stand-in for OpenCV's capture."""

import logging
import sys

import cv2
import pytest

from edgefsl import SourceError
from edgefsl_runtime.sources import camera
from edgefsl_runtime.sources.source import Kind, Source, parse_source, parse_sources
from tests.pictures import scene


@pytest.mark.parametrize(
    ("text", "kind", "name"),
    [
        (0, Kind.CAMERA, "0"),
        ("1", Kind.CAMERA, "1"),
        ("/dev/v4l/by-id/usb-cam", Kind.CAMERA, "/dev/v4l/by-id/usb-cam"),
        ("csi://0", Kind.PIPELINE, "csi://0"),
        ("rtsp://cam:554/live", Kind.STREAM, "rtsp://cam:554/live"),
        ("rtsp://me:12/34@cam/live", Kind.STREAM, "rtsp://me:***@cam/live"),
        ("rtsp://me:my pass@[fe80::1%eth0]/live", Kind.STREAM, "rtsp://me:***@[fe80::1%eth0]/live"),
        ("http://cam/v.cgi?loginuse=me&loginpas=secret", Kind.STREAM, "http://cam/v.cgi?loginuse=me&loginpas=***"),
        ("rtsp://me:p@#%/w@cam:554/live", Kind.STREAM, "rtsp://me:***@cam:554/live"),
        ("http://cam/video?user=me&pwd=secret&fps=5", Kind.STREAM, "http://cam/video?user=me&pwd=***&fps=5"),
        (
            "rtspsrc location=rtsp://me:pw@cam ! decodebin",
            Kind.PIPELINE,
            "rtspsrc location=rtsp://me:***@cam ! decodebin",
        ),
    ],
)
def test_source_strings(text, kind, name):
    source = parse_source(text)
    assert (source.kind, source.name, repr(source)) == (kind, name, f"Source({name!r})")


def test_a_later_at_sign_does_not_move_the_host():
    assert (
        parse_source("http://me:p@ss@cam/v?user=bob@mail.invalid").location
        == "http://me:p%40ss@cam/v?user=bob@mail.invalid"
    )


def test_a_repeated_source_gets_its_own_name():
    assert [source.name for source in parse_sources([["0", "0"], "1"])] == ["0", "0 #2", "1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("missing.mp4", "no such file"),
        ("me:pw@cam/live", r"me:\*\*\*@cam"),
        ("ftp://me:pw@cam/", r"me:\*\*\*@cam/: use"),
    ],
)
def test_unknown_sources_are_explained(text, message):
    with pytest.raises(SourceError, match=message):
        parse_source(text)


def test_a_pipeline_says_when_opencv_lacks_gstreamer(tiny, monkeypatch):
    monkeypatch.setattr(camera, "has_gstreamer", lambda: False)
    with pytest.raises(SourceError, match="python3-opencv"):
        next(tiny.stream("videotestsrc ! videoconvert"))


class StubbornCapture:
    """Ignores its settings, and fails after two frames."""

    def __init__(self, path, opened):
        self.path, self.asked, self.frames = path, {}, [scene(0), scene(1)]
        opened.append(self)

    def isOpened(self):
        return True

    def set(self, key, value):
        self.asked[key] = value

    def get(self, key):
        return {cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"YUYV"), cv2.CAP_PROP_FPS: 5}[key]

    def read(self):
        return (True, self.frames.pop()) if self.frames else (False, None)

    def release(self):
        self.frames = None


@pytest.mark.skipif(sys.platform != "linux", reason="V4L2 paths")
def test_a_stable_path_is_resolved_at_each_open_and_the_real_mode_reported(tiny, tmp_path, monkeypatch, caplog):
    opened, link = [], tmp_path / "usb-cam"
    monkeypatch.setattr(cv2, "VideoCapture", lambda path, api: StubbornCapture(path, opened))
    for name in ("video0", "video2"):
        (tmp_path / name).touch()
    link.symlink_to(tmp_path / "video0")
    with caplog.at_level(logging.INFO):
        for item in tiny.watch(Source(Kind.CAMERA, str(link), "usb-cam")):
            if getattr(item, "kind", None) == "offline":
                link.unlink()
                link.symlink_to(tmp_path / "video2")
            if opened and opened[-1].path.endswith("video2") and opened[-1].frames is None:
                break
    assert opened[0].path.endswith("video0")
    assert opened[0].asked[cv2.CAP_PROP_FOURCC] == cv2.VideoWriter.fourcc(*"MJPG")
    assert "64×64 at 5 fps YUYV" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="V4L2 paths")
def test_a_csi_camera_or_a_missing_one_names_the_source_to_use(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(camera, "V4L_DEVICES", tmp_path)
    (tmp_path / "video0").mkdir()
    (tmp_path / "video0" / "name").write_text("vi-output, imx219 9-0010\n")
    (tmp_path / "video0" / "index").write_text("0\n")
    for source in (Source(Kind.CAMERA, str(tmp_path / "video0"), "0"), "99"):
        with pytest.raises(SourceError, match="csi://0"):
            list(tiny.stream(source))
