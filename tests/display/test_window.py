"""`run --show` in a real window, on a virtual screen."""

import json
import shutil
import subprocess
import sys
import time
from unittest import mock

import pytest

from edgefsl_runtime.display import window
from edgefsl_runtime.display.window import window_problem
from tests.pictures import photos, save_clip


@pytest.fixture
def display(monkeypatch):
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    with subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-noreset", "-nolisten", "tcp"], stdout=subprocess.PIPE
    ) as server:
        try:
            monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().decode().strip()}")
            if problem := window_problem():
                pytest.skip(problem)
            yield
        finally:
            server.terminate()


def xdotool(*arguments):
    return subprocess.run(["xdotool", *arguments], check=True, capture_output=True, text=True, timeout=30).stdout


def test_a_key_teaches_what_is_in_view(display, tmp_path, edgefsl):
    clip = save_clip(tmp_path / "clip.mp4", [photo[::2, ::2] for photo in photos("can", 4)] * 75, fps=5)
    command = [sys.executable, "-m", "edgefsl", "run", clip, "--show", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            labels = (json.loads(line)["predictions"][0]["label"] for line in process.stdout)
            assert [next(labels), next(labels)] == [None, None]
            xdotool("search", "--sync", "--onlyvisible", "--name", "^edgefsl$", "windowfocus", "--sync")
            for key in ("t", "t", "i", "x", "BackSpace", "n", "space", "q", "Return"):
                xdotool("key", key)
                time.sleep(0.1)
            assert next(filter(None, labels)) == "tin q"
            xdotool("key", "q")
            assert process.wait(20) == 0
        finally:
            process.kill()
    assert [record["name"] for record in edgefsl("gallery", "list", "--json").records] == ["tin q"]


def test_a_twin_name_takes_a_second_enter(tiny, monkeypatch):
    monkeypatch.setattr(window, "window_problem", lambda: None)
    monkeypatch.setattr(window, "cv2", mock.MagicMock())
    tiny.enroll("tin", photos("can", 1))
    for keys, labels in (("tTin\r", ["tin"]), ("tTin\rx\b\r", ["tin"]), ("tTin\r\r", ["Tin", "tin"])):
        with window.Window(tiny, tiny.regions()) as shown:
            shown.show(next(tiny.stream(photos("gear", 1))), "")
            for key in keys:
                shown._press(ord(key))
        assert tiny.labels == labels


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_closing_the_last_window_ends_the_run(display, tiny_model, tmp_path):
    # With no window manager there is no button to click. This is what OpenCV 5 does once it has been.
    script = "import cv2, unittest.mock; cv2.getWindowProperty = unittest.mock.Mock(side_effect=cv2.error);"
    script += "from edgefsl.cli.main import main; main()"
    clip = save_clip(tmp_path / "clip.mp4", photos("can", 3))
    command = [sys.executable, "-c", script, "run", clip, "--show", "--json", "--model", tiny_model]
    assert len(subprocess.check_output(command).splitlines()) == 1


def test_no_display_is_an_error_not_a_crash(edgefsl, tiny_model, tmp_path, monkeypatch):
    for variable in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(variable, raising=False)
    clip = save_clip(tmp_path / "clip.mp4", photos("can", 1))
    assert "window" in edgefsl("run", clip, "--show", "--model", tiny_model, status=1).err
