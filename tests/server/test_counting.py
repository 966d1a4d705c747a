"""Totals and the line over HTTP, metrics, MQTT and the page."""

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from edgefsl import ObjectCounter
from edgefsl_runtime.server.http import metrics
from edgefsl_runtime.server.mqtt.address import BrokerAddress
from edgefsl_runtime.server.mqtt.connection import MqttClient
from edgefsl_runtime.server.mqtt.publisher import Publisher
from tests.detection.scenery import laid, shown
from tests.server.rig import HARD_NAMES, FakeCamera, Listener, eventually
from tests.server.test_page import button

NAME = '<b>x</b> "1"'
BARE = laid("steel")[0]


@pytest.fixture
def belt(serve, recognizer):
    """A counting server that knows the can, and a function that sends an object across its picture."""
    recognizer.enroll(NAME, shown("can", "steel"), find=True)
    camera = FakeCamera(BARE)
    server = serve(camera, recognizer=recognizer, find=True, counter=ObjectCounter())

    def send(name):
        for image in [*(laid("steel", (name, x, 200))[0] for x in range(80, 600, 60)), BARE]:
            camera.image = image
            eventually(lambda: server.service.cameras[0].latest.image is camera.image)
        eventually(lambda: not server.present())

    return server, send


def gauges(server):
    samples = (
        each for family in text_string_to_metric_families(server.http.get("metrics").text) for each in family.samples
    )
    return {each.labels.get("name", each.name): each.value for each in samples if "counted" in each.name}


def test_totals_reach_http_metrics_and_mqtt(belt, mosquitto):
    server, send = belt
    broker = MqttClient(BrokerAddress.parse(mosquitto.url), "till")
    Publisher(server.service, broker)
    with broker, Listener(mosquitto.port) as heard:
        eventually(lambda: heard.last("homeassistant/sensor/edgefsl_till/counted_0/config"))
        assert server.post("cameras/0/line", {"line": [320, 0, 320, 400]})["line"] == [320, 0, 320, 400]
        send("can")
        send("gear")
        totals = {"counts": {NAME: 1}, "unknown": 1}
        state = {"camera": 0, **totals, "line": [320, 0, 320, 400]}
        eventually(lambda: heard.last("edgefsl/till/camera/0/counts") == {**state, "total": 2})
        assert server.get("counts") == {**totals, "cameras": [state]}
        assert gauges(server) == {NAME: 1, "edgefsl_counted_other": 0, "edgefsl_counted_unknown": 1}
        crossings = lambda: [each for each in heard.all("edgefsl/till/events") if each["event"] == "crossed"]  # noqa: E731
        eventually(lambda: [(each.get("label"), each["direction"]) for each in crossings()] == [(NAME, 1), (None, 1)])
        assert server.post("counts/reset") == totals
        eventually(lambda: heard.last("edgefsl/till/camera/0/counts")["total"] == 0)


def test_metrics_name_a_bounded_number_of_objects(serve, camera, monkeypatch):
    monkeypatch.setattr(metrics, "MOST_NAMES", 2)
    server = serve(camera, counter=(counter := ObjectCounter()))
    for name in HARD_NAMES:
        counter.enter(0, name)
        gauges(server)
    assert gauges(server) == {"苹果": 1, "Käse": 1, "edgefsl_counted_other": 3, "edgefsl_counted_unknown": 0}


def test_bad_requests_say_why_and_change_nothing(serve, camera):
    assert "--count" in serve(camera).post("counts/reset", status=409)["error"]
    plain = serve(camera, counter=ObjectCounter())
    assert "--find" in plain.post("cameras/0/line", {"line": [9, 0, 9, 99]}, status=409)["error"]
    server = serve(FakeCamera(BARE), find=True, counter=ObjectCounter((9, 0, 9, 99)))
    for line in ([1, 2, 3], [5, 5, 5, 5], [900, 0, 900, 99], [0, 0, 1e30, 5]):
        assert "line" in server.post("cameras/0/line", {"line": line}, status=400)["error"]
    server.post("cameras/0/line", {}, status=422)
    server.post("cameras/1/line", {"line": None}, status=404)
    assert server.get("counts")["cameras"][0]["line"] == [9, 0, 9, 99]


@pytest.mark.parametrize("size", [(1280, 800), (390, 720)])
def test_the_page_draws_the_line_and_resets_the_totals(visit, belt, size, tmp_path):
    server, send = belt
    is_phone = size[0] < 500
    page = visit(server.url, viewport={"width": size[0], "height": size[1]}, is_mobile=is_phone, has_touch=is_phone)
    button(page, "Draw a line").click()
    expect(page.locator("#picture")).to_be_in_viewport(ratio=0.95)
    expect(page.locator("#video")).to_have_js_property("width", 640)
    picture = page.locator("#picture").bounding_box()
    start, end = (
        {"x": picture["x"] + picture["width"] / 2, "y": picture["y"] + at * picture["height"]} for at in (0.1, 0.9)
    )
    if is_phone:
        touches = page.context.new_cdp_session(page)
        for kind, points in (("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])):
            touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    else:
        page.mouse.move(**start)
        page.mouse.down()
        page.mouse.move(**end, steps=3)
        page.mouse.up()
    expect(page.locator("#counting .hint")).to_contain_text("crosses the line")
    assert server.get("counts")["cameras"][0]["line"] == pytest.approx([320, 40, 320, 360], abs=3)
    expect(page.locator("#selection")).to_be_hidden()
    send("can")
    send("gear")
    expect(page.locator("#totals li")).to_have_text([f"{NAME}1", "Unknown1"])
    page.screenshot(path=tmp_path / "counted.png")
    button(page, "Reset").click()
    page.screenshot(path=tmp_path / "reset.png")
    button(page, "Reset to zero").click()
    expect(page.locator("#totals li")).to_have_count(0)
    button(page, "Remove line").click()
    expect(page.locator("#line-sheet svg")).to_be_hidden()
    assert server.get("counts") == {"counts": {}, "unknown": 0, "cameras": [server.service.counter.state(0)]}
