"""RTSP against a real server."""

import signal
import threading
import time
from contextlib import closing

import numpy as np
import pytest

from edgefsl import SourceError
from edgefsl_runtime.sources import video
from edgefsl_runtime.sources.frames import Frame
from edgefsl_runtime.sources.reader import stay_connected
from edgefsl_runtime.sources.source import parse_source
from tests.pictures import save_clip, scene
from tests.sources.rtsp_server import MEDIAMTX, RtspServer
from tests.sources.test_streams import is_result, notice, until

pytestmark = pytest.mark.skipif(MEDIAMTX is None, reason="needs mediamtx, which conda-forge has")


@pytest.fixture
def clip(tmp_path):
    return save_clip(tmp_path / "clip.mp4", [scene(0)] * 6, fps=20)


def test_a_camera_that_reboots_or_freezes_goes_offline_and_returns(tiny, clip, tmp_path, monkeypatch):
    monkeypatch.setattr(video, "READ_TIMEOUT", 1.0)
    tiny.enroll_many({"it": scene(0), "other": scene(1)})
    with RtspServer(tmp_path, clip) as server, closing(tiny.watch(server.urls)) as items:
        assert until(items, is_result).predictions[0].candidates[0].label == "it"
        server.drop()
        until(items, notice("offline"))
        until(items, notice("online"))
        until(items, is_result)
        server.process.send_signal(signal.SIGSTOP)  # the socket stays open
        assert "nothing in time" in until(items, notice("offline")).message
        server.process.send_signal(signal.SIGCONT)
        assert until(items, is_result).predictions[0].candidates[0].label == "it"


def test_a_password_with_odd_characters_is_accepted_or_refused_and_never_shown(tiny, clip, tmp_path, caplog, capfd):
    with RtspServer(tmp_path, clip, password="s3@c#ret") as server:
        with closing(tiny.stream(server.urls[0])) as results:
            shown = repr(next(results))
        with pytest.raises(SourceError, match="refused the user name or password") as refusal:
            next(tiny.stream(server.urls[0].replace("ret", "r%t")))
    assert "s3" not in shown + str(refusal.value) + caplog.text + "".join(capfd.readouterr())


def test_a_stall_is_reported_after_one_time_limit_and_not_two(clip, tmp_path, monkeypatch):
    """FFmpeg answers the first with a frame that it had held back, and then waits again."""

    def counted(packets):
        for packet in packets:
            yield packet
            asked.append(time.monotonic())

    monkeypatch.setattr(video, "READ_TIMEOUT", 1.0)
    asked, pace = [], video.pace
    monkeypatch.setattr(video, "pace", lambda packets, *rest, **options: pace(counted(packets), *rest, **options))
    with RtspServer(tmp_path, clip) as server:
        items = stay_connected(parse_source(server.urls[0]), threading.Event(), patient=True)
        with closing(items):
            until(items, lambda item: isinstance(item, Frame))
            server.process.send_signal(signal.SIGSTOP)
            until(items, notice("offline"))
    assert np.diff(asked).max() < 1.0
