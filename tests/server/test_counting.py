"""Totals and the line over HTTP, metrics and MQTT."""

from prometheus_client.parser import text_string_to_metric_families

from edgefsl import ObjectCounter
from edgefsl_runtime.server.http import metrics
from edgefsl_runtime.server.mqtt.address import BrokerAddress
from edgefsl_runtime.server.mqtt.connection import MqttClient
from edgefsl_runtime.server.mqtt.publisher import Publisher
from tests.detection.scenery import laid
from tests.server.rig import COUNTED, HARD_NAMES, FakeCamera, Listener, eventually

BARE = laid("steel")[0]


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
        totals = {"counts": {COUNTED: 1}, "unknown": 1}
        state = {"camera": 0, **totals, "line": [320, 0, 320, 400]}
        eventually(lambda: heard.last("edgefsl/till/camera/0/counts") == {**state, "total": 2})
        assert server.get("counts") == {**totals, "cameras": [state]}
        assert gauges(server) == {COUNTED: 1, "edgefsl_counted_other": 0, "edgefsl_counted_unknown": 1}
        crossings = lambda: [each for each in heard.all("edgefsl/till/events") if each["event"] == "crossed"]  # noqa: E731
        eventually(
            lambda: [(each.get("label"), each["direction"]) for each in crossings()] == [(COUNTED, 1), (None, 1)]
        )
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
