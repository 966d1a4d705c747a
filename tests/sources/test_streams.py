"""Live sources against a real server on loopback."""

import gc
import itertools
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from contextlib import closing

import numpy as np
import psutil
import pytest

from edgefsl import InputError, Notice, Result, SourceError
from edgefsl_runtime.sources import reader, video
from edgefsl_runtime.sources.source import parse_source
from tests.pictures import save_clip, scene
from tests.sources.network_camera import NetworkCamera


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(reader, "FIRST_RETRY", 0.02)
    monkeypatch.setattr(reader, "LONGEST_RETRY", 0.1)


def until(items, condition):
    """The first item that meets `condition`. Idle ticks come ten a second, so the wait is bounded."""
    return next(item for item in itertools.islice(items, 3000) if item is not None and condition(item))


def notice(kind):
    return lambda item: isinstance(item, Notice) and item.kind == kind


def is_result(item):
    return isinstance(item, Result)


def test_a_slow_consumer_gets_the_newest_frame_and_drops_are_counted(tiny):
    with NetworkCamera() as camera, closing(tiny.stream(camera.url)) as results:
        next(results)
        for count in range(2, 5):
            waited_for = camera.sent + 20
            while camera.sent < waited_for:
                time.sleep(0.01)
            result = next(results)
            assert result.image.mean() > waited_for - 12
            assert result.dropped == result.frame + 1 - count


def test_a_file_loses_no_frame_to_a_slow_consumer(tiny, tmp_path):
    clip = save_clip(tmp_path / "clip.mp4", map(scene, range(50)))
    with NetworkCamera(recording=clip.read_bytes()) as server:
        for source in (clip, server.url):
            results = tiny.stream(source)
            first = next(results)
            time.sleep(0.2)
            assert [(each.frame, each.dropped) for each in (first, *results)] == [(index, 0) for index in range(50)]


def test_a_stream_that_is_down_stalls_closes_and_returns_at_another_size(tiny, monkeypatch):
    monkeypatch.setattr(video, "READ_TIMEOUT", 0.5)
    with NetworkCamera() as camera, NetworkCamera() as debounce:
        camera.state = "down"
        with closing(tiny.watch(camera.url, debounce.url)) as items:
            frames = []
            for failure, side in (("down", 64), ("stalled", 96), ("down", 128)):
                camera.state = failure
                assert until(items, notice("offline")).source == camera.url
                assert [until(items, is_result).source for _ in range(3)] == [debounce.url] * 3
                camera.state, camera.side = "up", side
                until(items, notice("online"))
                result = until(items, lambda item: is_result(item) and item.source == camera.url)
                assert result.predictions[0].box == (0, 0, side, side)
                frames.append(result.frame)
    assert frames == sorted(set(frames))


def test_a_camera_that_returns_smaller_than_the_box_is_offline_until_it_grows(tiny):
    with NetworkCamera() as camera, closing(tiny.watch(camera.url, roi=(40, 40, 60, 60))) as items:
        until(items, is_result)
        camera.side = 32
        assert "outside the 32×32 frame" in until(items, notice("offline")).message
        camera.side = 64
        until(items, notice("online"))
        assert until(items, is_result).predictions[0].box == (40, 40, 60, 60)


def test_a_slow_model_answers_for_the_newest_frame(tiny, monkeypatch):
    def slow(images, head):
        started.append(camera.sent)
        while camera.sent < started[-1] + 6:  # 200 ms of this camera
            time.sleep(0.005)
        return rank(images, head)

    started, rank = [], tiny.embedder.rank
    monkeypatch.setattr(tiny.embedder, "rank", slow)
    with NetworkCamera() as camera, closing(tiny.stream(camera.url, reuse=False)) as results:
        answered = list(itertools.islice(results, 8))
    assert answered[-1].dropped == answered[-1].frame - 7 >= 25
    assert started[-1] - answered[-1].image.mean() < 9


def test_reconnects_and_a_stalled_consumer_leave_nothing_behind(tiny, monkeypatch):
    def held():
        gc.collect()
        return np.array([threading.active_count(), psutil.Process().num_fds(), tracemalloc.get_traced_memory()[0]])

    def reconnect(times, work):
        goal = camera.connections + times
        while camera.connections < goal:
            work()

    monkeypatch.setattr(reader, "FIRST_RETRY", 0)
    tiny.enroll("it", scene(0))
    with NetworkCamera(fps=5000, hangs_up_after=20) as camera, closing(tiny.watch(camera.url, reuse=False)) as items:
        tracemalloc.start()
        try:
            reconnect(10, lambda: next(items))
            before = held()
            reconnect(50, lambda: next(items))
            reconnect(50, lambda: time.sleep(0.01))
            grown = held() - before
        finally:
            tracemalloc.stop()
        until(items, is_result)
    # One connection may be open at either moment. A frame is 12 KB, and 2,000 have passed.
    assert (grown <= [2, 4, 400_000]).all(), grown


def test_an_idle_loop_sleeps(tiny):
    with NetworkCamera(fps=5) as camera, closing(tiny.watch(camera.url)) as items:
        until(items, is_result)
        start, ticks = time.monotonic(), 0
        while camera.sent < 6:
            ticks += next(items) is None
        assert ticks <= 10 * (time.monotonic() - start) + 1


def test_threads_end_with_the_stream(tiny):
    with NetworkCamera() as camera:
        for _ in range(3):
            with closing(tiny.stream(camera.url)) as results:
                next(results)
    for thread in threading.enumerate():
        if thread.name == "edgefsl-capture":
            thread.join(20)
            assert not thread.is_alive()


def test_a_password_with_odd_characters_works_and_is_never_shown(tiny, caplog, capfd):
    with NetworkCamera(login="admin:s3@c#r%t") as camera:
        with closing(tiny.stream(camera.url)) as results:
            shown = repr(next(results))
        with pytest.raises(SourceError, match="refused the user name or password") as refusal:
            next(tiny.stream(camera.url.replace("admin", "guest")))
    assert "admin:***@" in shown
    assert "s3" not in shown + str(refusal.value) + caplog.text + "".join(capfd.readouterr())


def test_enrolling_watches_a_live_source_for_a_while(tiny):
    with NetworkCamera() as camera:
        camera.sent = 100
        assert tiny.enroll("grey", camera.url, seconds=0.3).views >= 1
        camera.state = "down"
        with pytest.raises(SourceError):
            tiny.enroll("other", camera.url)
    assert tiny.labels == ["grey"]


def test_an_error_in_a_source_reaches_the_caller_after_its_good_frames(tiny):
    results = tiny.stream([scene(0), scene(1), b"no"])
    assert [next(results).frame, next(results).frame] == [0, 1]
    with pytest.raises(InputError):
        next(results)


def test_a_script_that_leaves_a_stream_open_ends_its_threads_before_the_interpreter(tiny_model):
    script = (
        "import atexit, sys, threading, edgefsl;"
        "atexit.register(lambda: print([each.name for each in threading.enumerate()]));"
        "results = edgefsl.Recognizer(sys.argv[1]).stream(sys.argv[2]); next(results)"
    )
    with NetworkCamera() as camera:
        assert subprocess.check_output([sys.executable, "-c", script, tiny_model, camera.url]) == b"['MainThread']\n"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_a_stalled_run_and_finishes_its_video(tiny_model, tmp_path, stop):
    def unmute():  # the tests themselves may run under nohup
        signal.signal(stop, signal.SIG_DFL)

    with NetworkCamera() as camera:
        command = [sys.executable, "-m", "edgefsl", "run", camera.url, "--json", "--model", tiny_model]
        with subprocess.Popen(
            [*command, "--save", tmp_path / "out.mp4"], stdout=subprocess.PIPE, preexec_fn=unmute
        ) as process:
            try:
                assert process.stdout.readline().startswith(b'{"source"')
                camera.state = "stalled"
                process.send_signal(stop)
                assert process.wait(30) == 0
            finally:
                process.kill()
    assert next(reader.read(parse_source(tmp_path / "out.mp4"))).size_wh == (64, 64)
