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


def focus(title):
    xdotool("search", "--sync", "--onlyvisible", "--name", f"^{title}$", "windowfocus", "--sync")


@pytest.fixture
def shown(display, tiny):
    pytest.importorskip("tkinter")
    tiny.enroll("tin", photos("can", 1))
    with window.Window(tiny, tiny.regions()) as shown:
        shown.show(next(tiny.stream(photos("gear", 1))), "")
        yield shown


def answer(shown, *keys):
    """Press `keys` in the name field, which the last of them closes."""
    field = shown._prompt.text_field
    focus("edgefsl name")
    xdotool("key", *keys)
    while field.is_open:
        time.sleep(0.01)
    assert shown.poll()


def test_a_key_teaches_what_is_in_view_under_a_name_in_any_script(display, tmp_path, edgefsl):
    pytest.importorskip("tkinter")
    clip = save_clip(tmp_path / "clip.mp4", [photo[::2, ::2] for photo in photos("can", 4)] * 75, fps=5)
    command = [sys.executable, "-m", "edgefsl", "run", clip, "--show", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            labels = (json.loads(line)["predictions"][0]["label"] for line in process.stdout)
            assert [next(labels), next(labels)] == [None, None]
            focus("edgefsl")
            xdotool("key", "t")
            focus("edgefsl name")
            xdotool("type", "--delay", "0", "Tin Q_2x")
            xdotool("key", "BackSpace")
            xdotool("type", "--delay", "250", "äЖ苹")  # each is mapped to a spare key for just that long
            xdotool("key", "Return")
            assert next(filter(None, labels)) == "Tin Q_2äЖ苹"
            focus("edgefsl")
            xdotool("key", "q")
            assert process.wait(20) == 0
        finally:
            process.kill()
    assert [record["name"] for record in edgefsl("gallery", "list", "--json").records] == ["Tin Q_2äЖ苹"]


def test_the_field_can_be_cancelled_and_asks_again_about_a_twin(shown, tiny):
    shown._press(ord("t"))
    answer(shown, "x", "Escape")
    assert shown._prompt is None
    shown._press(ord("t"))
    answer(shown, "T", "i", "n", "Return")
    assert not shown._prompt.named
    answer(shown, "Return")
    shown.__exit__()
    assert tiny.labels == ["Tin", "tin"]


def test_without_tk_the_picture_takes_the_keys_and_a_twin_a_second_enter(tiny, monkeypatch, caplog):
    monkeypatch.setattr(window, "window_problem", lambda: None)
    monkeypatch.setattr(window, "cv2", mock.MagicMock(waitKey=lambda milliseconds: -1))
    monkeypatch.setattr(
        window, "NameField", lambda question: mock.Mock(is_open=False, **{"answer.side_effect": OSError})
    )
    tiny.enroll("tin", photos("can", 1))
    for keys, labels in (("tTin\r", ["tin"]), ("tTin\rx\b\r", ["tin"]), ("tTin\r\r", ["Tin", "tin"])):
        with window.Window(tiny, tiny.regions()) as shown:
            shown.show(next(tiny.stream(photos("gear", 1))), "")
            for key in keys:
                shown._press(ord(key))
                shown.poll()
        assert tiny.labels == labels
    assert "python3-tk" in caplog.text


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
