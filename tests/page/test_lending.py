"""The browser's own camera."""

import pytest

from tests.page import browsers
from tests.server.rig import eventually

LEND = "Use this device's camera"
UPRIGHT_CAMERA = """
self.streams = [];
navigator.mediaDevices.enumerateDevices = async () => [{ kind: "videoinput" }, { kind: "videoinput" }];
navigator.mediaDevices.getUserMedia = async () => {
    const canvas = Object.assign(document.createElement("canvas"), { width: 180, height: 320 });
    const pen = Object.assign(canvas.getContext("2d"), { fillStyle: "peru" });
    setInterval(() => pen.fillRect(20, 60, 100, 200), 50);
    streams.push(canvas.captureStream());
    await new Promise((wake) => setTimeout(wake, 700));
    return streams.at(-1);
};
"""


def test_an_upright_cameras_label_is_clear_and_a_double_tap_leaves_none_on(visit, serve):
    server = serve()
    page = visit(server, "phone")
    page.run(UPRIGHT_CAMERA)
    page.press_twice(LEND)
    page.type("#name", "God-Morgon-Orange-Juice")
    page.press("Hold to teach", seconds=0.5)
    page.sees_only(".box", "God-Morgon-Orange-Juice")
    label = page.box(".box span")
    assert page.is_in_sight(".box span") and page.is_in_sight("#hold")
    assert all(page.box(each)["top"] >= label["bottom"] for each in ("Switch camera", "Stop camera"))
    page.press("Switch camera")
    page.until(lambda: page.run("return streams.length") == 2)
    page.press("Stop camera")
    page.sees(LEND)
    page.until(lambda: page.run("return streams.map((each) => each.active)") == [False, False])
    assert not server.get("status")["cameras"][0]["online"]


@pytest.mark.skipif(browsers.NAME == "webkit", reason="WebKit's driver cannot allow the camera")
def test_lending_outlasts_a_restart_behind_a_proxy_and_a_reload(visit, serve, relay):
    first, second = serve(), serve()
    page = visit(link := relay(first))
    page.press(LEND)
    page.sees_only("#label", "Unknown")
    link.stop(as_proxy=True)
    page.sees("#offline")
    link.lead_to(second)
    page.sees_only("#label", "Unknown")
    page.reload()
    page.sees("Stop camera")
    frames = second.service.cameras[0].frames
    eventually(lambda: second.service.cameras[0].frames > frames + 2)
