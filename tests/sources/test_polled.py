"""Cameras that are asked again and again: for a snapshot, or for a playlist's next segment."""

import itertools
import time
from contextlib import closing

import cv2
import numpy as np
import pytest

from edgefsl import Notice
from edgefsl_runtime.sources import video
from tests.pictures import encode_video, scene
from tests.sources.network_camera import NetworkCamera


def grey(level):
    return np.full((64, 64, 3), level, np.uint8)


def levels_until_notice(items, most):
    """The grey level of each result, up to `most` of them or the first notice."""
    results = itertools.takewhile(lambda item: not isinstance(item, Notice), filter(None, items))
    return [round(result.image.mean()) for result in itertools.islice(results, most)]


@pytest.mark.parametrize(("path", "kind"), [("capture", ".jpg"), ("snapshot.cgi?ch=1", ".png"), ("snap.jpg", ".jpg")])
def test_a_snapshot_url_is_polled_as_a_camera(tiny, monkeypatch, path, kind):
    def snapshot(path):
        return None if (level := next(levels, None)) is None else cv2.imencode(kind, grey(level))[1].tobytes()

    monkeypatch.setattr(video, "READ_TIMEOUT", 0.5)
    levels = iter(range(0, 200, 40))
    with NetworkCamera(files=snapshot, login="admin:p@ss") as camera:
        url = camera.url.replace("video", path)
        with closing(tiny.watch(url)) as items:
            seen = levels_until_notice(items, 6)
    assert len(seen) > 2 and seen == sorted(set(seen)) and seen[-1] == 160


def test_a_snapshot_camera_gives_events(tiny):
    tiny.enroll_many({"it": scene(0), "other": scene(1)})
    png = cv2.imencode(".png", scene(0))[1].tobytes()
    with NetworkCamera(files=lambda path: png) as camera, closing(tiny.events(camera.url)) as events:
        event = next(events).to_dict()
    assert (event["event"], event["label"]) == ("appeared", "it")


def test_a_live_playlist_stays_online_and_gives_each_frame_once(tiny, tmp_path, monkeypatch):
    def serve(path):
        if path.endswith(".ts"):
            return segments[int(path[1:-3])]
        asked.append(time.monotonic())
        count = min(len(segments), 2 + int(asked[-1] - asked[0]))
        listed = "".join(f"#EXTINF:1,\n{number}.ts\n" for number in range(count))
        return f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n{listed}".encode()

    monkeypatch.setattr(video, "READ_TIMEOUT", 0.4)  # segments outlast it, as those of 6 s outlast the real one
    asked, frames = [], [grey(12 * index) for index in range(20)]
    segments = [
        encode_video(
            tmp_path / "a.ts", frames[5 * at :][:5], "libx264", start=at + 1, fps=5, options={"tune": "zerolatency"}
        ).read_bytes()
        for at in range(3)
    ]
    with NetworkCamera(files=serve) as camera, closing(tiny.watch(camera.url + ".m3u8")) as items:
        seen = [round(level / 12) for level in levels_until_notice(items, 30)]
        assert len(seen) > 5 and seen == sorted(set(seen)) and seen[0] >= 5 and seen[-1] == 14
        # It has stalled, and each new connection finds the last segment again.
        stalled = len(asked)
        while len(asked) < stalled + 4:
            assert next(items) is None
