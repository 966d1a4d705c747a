"""Pipelines, through a stand-in for OpenCV's capture, since pip's has no GStreamer. The parser is the real one."""

import ctypes.util
import itertools
import threading
from contextlib import closing
from types import SimpleNamespace

import cv2
import pytest

from edgefsl import SourceError
from edgefsl_runtime.sources import gstreamer, reader
from edgefsl_runtime.sources.source import parse_source
from tests.pictures import scene
from tests.sources.test_streams import is_result, notice, until

PIPELINE = "camerasrc ! decodebin"


@pytest.fixture
def played(monkeypatch):
    """Each opening gives `count` frames. It then stalls until `resume` is set, and ends."""

    class Capture:
        def __init__(self, source):
            self.left = state.count
            state.opened += 1

        def get(self, key):
            return state.length if key == cv2.CAP_PROP_FRAME_COUNT else 0

        def grab(self):
            self.left -= 1
            return self.left >= 0 or not state.resume.wait()

        def retrieve(self):
            return True, scene(0)

        def release(self):
            state.released += 1

    state = SimpleNamespace(count=3, length=-1, opened=0, released=0, resume=threading.Event())
    state.resume.set()
    monkeypatch.setattr(gstreamer, "open_pipeline", Capture)
    monkeypatch.setattr(gstreamer, "_stalled", {})
    monkeypatch.setattr(reader, "FIRST_RETRY", 0.01)
    yield state
    state.resume.set()


@pytest.fixture
def stalling(played, monkeypatch):
    monkeypatch.setattr(gstreamer, "LONGEST_WAIT", 0.2)
    monkeypatch.setattr(gstreamer, "_CLOSING", 0)
    played.resume.clear()
    return played


def test_it_says_when_opencv_lacks_gstreamer(tiny, monkeypatch):
    monkeypatch.setattr(gstreamer, "has_gstreamer", lambda: False)
    with pytest.raises(SourceError, match="python3-opencv"):
        next(tiny.stream(PIPELINE))


@pytest.mark.skipif(not ctypes.util.find_library("gstreamer-1.0"), reason="GStreamer is not installed")
def test_a_misspelt_element_or_property_is_named_and_nothing_is_started(tiny, monkeypatch):
    monkeypatch.setattr(gstreamer, "has_gstreamer", lambda: True)
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: pytest.fail("it was started"))
    with pytest.raises(SourceError, match=r'cannot build .*"fakesrcc"'):
        next(tiny.stream("fakesrcc ! identity"))
    assert "sylent" in gstreamer._find_mistake("fakesrc sylent=true ! fakesink")
    assert gstreamer._find_mistake("fakesrc silent=true ! fakesink") is None


@pytest.mark.parametrize("sink", ["", " ! appsink", " !appsink drop=true"])
def test_every_sink_gets_bgr(sink):
    location = parse_source("camerasrc ! video/x-raw,format=NV12" + sink).location
    assert "NV12 ! videoconvert ! video/x-raw,format=BGR ! appsink" in location


@pytest.mark.parametrize(("pipeline", "length"), [(PIPELINE, 3), ("camerasrc num-buffers=3 ! decodebin", -1)])
def test_a_recording_is_played_once(tiny, played, pipeline, length):
    played.length = length
    assert [result.frame for result in itertools.islice(tiny.stream(pipeline), 4)][-1] == 2
    assert played.opened == played.released == 1


def test_any_other_is_started_again(tiny, played):
    with closing(tiny.watch(PIPELINE)) as items:
        until(items, lambda item: is_result(item) and item.frame > 3)
    assert played.opened > 1


def test_it_is_released_when_its_reader_has_enough(played):
    played.count = 10**6
    with closing(reader.read(parse_source(PIPELINE))) as frames:
        assert [frame.index for frame in itertools.islice(frames, 3)] == [0, 1, 2]
    assert played.released == 1


def test_teaching_does_not_wait_for_ever(tiny, stalling):
    with pytest.raises(SourceError, match="no frame for"):
        tiny.enroll("mug", PIPELINE)
    assert not tiny.labels


def test_one_that_never_starts_is_offline_and_is_not_opened_twice_at_once(tiny, stalling):
    stalling.count = 0
    with closing(tiny.watch(PIPELINE)) as items:
        assert "no frame for" in until(items, notice("offline")).message
        assert list(itertools.islice(items, 3)) == [None] * 3
        assert stalling.opened == 1
        stalling.count = 3
        stalling.resume.set()
        until(items, notice("online"))
