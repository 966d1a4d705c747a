"""Source strings, and cameras through a stand-in for OpenCV's capture."""

import logging
import sys
import threading
from contextlib import closing

import cv2
import pytest

from edgefsl import SourceError
from edgefsl_runtime.sources import camera, feed
from edgefsl_runtime.sources.source import Kind, Source, parse_source, parse_sources
from tests.pictures import scene
from tests.sources.test_streams import is_result, notice, until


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


class StubbornCapture:
    """Ignores its settings, spoils two frames between two good ones, and then fails."""

    def __init__(self, path, opened):
        self.path, self.asked, self.frames = path, {}, [scene(0), None, cv2.error(), scene(1)]
        opened.append(self)

    def isOpened(self):
        return True

    def set(self, key, value):
        self.asked[key] = value

    def get(self, key):
        return {cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"YUYV"), cv2.CAP_PROP_FPS: 5}[key]

    def grab(self):
        return bool(self.frames)

    def retrieve(self):
        if isinstance(frame := self.frames.pop(), Exception):
            raise frame
        return frame is not None, frame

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


@pytest.mark.skipif(sys.platform != "linux", reason="V4L2 paths")
def test_only_capture_devices_are_offered(tiny, tmp_path, monkeypatch):
    devices = {
        "video0": ("USB camera", 0x04200001),
        "video1": ("a camera's metadata", 0x04A00000),
        "video10": ("some decoder", 0x04204000),
        "video13": ("some display", 0x04200002),
        "video14": ("bcm2835-isp-capture0", 0x04200001),
    }
    for node, (name, flags) in devices.items():
        (tmp_path / "sys" / node).mkdir(parents=True)
        (tmp_path / "sys" / node / "name").write_text(name)
        (tmp_path / "sys" / node / "index").write_text("0")
        (tmp_path / node).write_bytes(bytes(88) + flags.to_bytes(4, sys.byteorder) + bytes(12))
    monkeypatch.setattr(camera, "V4L_DEVICES", tmp_path / "sys")
    monkeypatch.setattr(camera, "NODES", tmp_path)
    monkeypatch.setattr("fcntl.ioctl", lambda device, request, answer: device.read(len(answer)))
    assert list(camera.list_cameras().values()) == ["USB camera"]
    with pytest.raises(SourceError, match=r"There is no camera 10\. Try /dev/"):
        list(tiny.stream(Source(Kind.CAMERA, str(tmp_path / "video10"), "10")))


def test_spoilt_frames_are_passed_over_and_a_silent_camera_is_offline_until_it_speaks(tiny, monkeypatch):
    class Hanging(StubbornCapture):
        def grab(self):
            if not self.frames:
                resume.wait()
                self.frames = [scene(2)]
            return True

    opened, resume = [], threading.Event()
    monkeypatch.setattr(camera, "_open_device", lambda source: Hanging(source.location, opened))
    monkeypatch.setattr(feed, "SILENCE", 0.2)
    with closing(tiny.watch(0)) as items:
        until(items, lambda item: is_result(item) and item.frame == 1)
        assert "silent" in until(items, notice("offline")).message
        resume.set()
        until(items, notice("online"))
    assert len(opened) == 1
