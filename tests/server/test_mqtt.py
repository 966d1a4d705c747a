import re
import shutil
import socket
import subprocess
from contextlib import ExitStack

import jinja2
import pytest

from edgefsl import InputError
from edgefsl_runtime.server.mqtt.address import BrokerAddress
from edgefsl_runtime.server.mqtt.connection import MqttClient
from edgefsl_runtime.server.mqtt.publisher import Publisher
from edgefsl_runtime.server.mqtt.sync.exchange import Exchange
from edgefsl_runtime.server.service import Service
from tests.server.rig import FakeCamera, Listener, eventually, picture, private_certificate

NAME = "M6/20 #2+ 苹果"
PASSWORD = "p@ss#w%rd/:1"


@pytest.fixture
def announce(server):
    with ExitStack() as running:

        def start(url):
            broker = MqttClient(BrokerAddress.parse(url), "till")
            Publisher(server.service, broker)
            return running.enter_context(broker)

        yield start


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("broker", BrokerAddress("broker", 1883)),
        ("mqtts://a.b.example/", BrokerAddress("a.b.example", 8883, tls=True)),
        ("mqtt://[::1]:99/shop/north", BrokerAddress("::1", 99, prefix="shop/north")),
        (f"mqtt://me:{PASSWORD}@host", BrokerAddress("host", 1883, user="me", password=PASSWORD)),
        ("mqtt://me:p%40ss@host", BrokerAddress("host", 1883, user="me", password="p@ss")),
    ],
)
def test_urls(url, expected):
    assert BrokerAddress.parse(url) == expected
    assert "ss" not in repr(expected).removeprefix("BrokerAddress")


@pytest.mark.parametrize("url", ["http://me:hush@host", "mqtt://me:hush@", "mqtt://me:hush@host:99999", "mqtt://h/#"])
def test_a_bad_url_is_not_repeated(url):
    with pytest.raises(InputError, match="mqtt://") as error:
        BrokerAddress.parse(url)
    assert "hush" not in str(error.value)


def test_events_and_state_outlive_a_restart_of_the_broker(server, camera, mosquitto, announce):
    broker = announce(mosquitto.url)
    state = "edgefsl/till/camera/0/state"
    with Listener(mosquitto.port) as heard:
        eventually(lambda: heard.last("edgefsl/till/availability") == "online")
        server.enroll(NAME, picture(1))
        shown = {"source": "desk", "label": NAME, "data": {}, "labels": [NAME], "count": 1}
        eventually(lambda: heard.last(state) == shown)
        [event] = eventually(lambda: heard.all("edgefsl/till/events"))
        assert (event["event"], event["label"]) == ("appeared", NAME)
        assert all(re.fullmatch(r"[\w/]+", topic, re.ASCII) for topic, _ in heard.messages)
    mosquitto.stop()
    eventually(lambda: not server.get("status")["mqtt"]["connected"])
    broker._client.loop_stop()  # keeps it away until the listener is there to hear what was queued
    server.enroll("cup", picture(2))
    server.http.post("/api/gallery/data", json={"name": "cup", "data": {"sku": "007"}}).raise_for_status()
    camera.image = picture(2)
    eventually(lambda: server.present() == ["cup"])
    mosquitto.start()
    with Listener(mosquitto.port) as heard:
        broker.__enter__()
        eventually(lambda: len(heard.all("edgefsl/till/events")) >= 2)
        events = [(each["event"], each["label"]) for each in heard.all("edgefsl/till/events")]
        assert events[-2:] == [("left", NAME), ("appeared", "cup")]
        assert heard.last("edgefsl/till/events")["data"] == {"sku": "007"}
    mosquitto.stop()
    eventually(lambda: not broker.is_connected)
    mosquitto.start()
    eventually(lambda: broker.is_connected)
    with Listener(mosquitto.port) as heard:
        eventually(lambda: heard.last("edgefsl/till/availability") == "online")
        assert (heard.last(state)["label"], heard.last(state)["data"]) == ("cup", {"sku": "007"})
        assert heard.last("homeassistant/sensor/edgefsl_till/label_0/config")
        camera.image = None
        eventually(lambda: heard.last("edgefsl/till/camera/0/availability") == "offline")
        assert heard.last(state)["label"] is None


def test_the_state_follows_a_price_that_changes_while_the_object_is_in_view(server, camera, mosquitto, announce):
    announce(mosquitto.url)
    server.enroll("mug", camera.image)
    with Listener(mosquitto.port) as heard:
        eventually(lambda: (heard.last("edgefsl/till/camera/0/state") or {}).get("label"))
        server.post("gallery/data", {"name": "mug", "data": {"price": "2.00"}})
        eventually(lambda: heard.last("edgefsl/till/camera/0/state")["data"] == {"price": "2.00"})
    assert server.get("status")["cameras"][0]["present"][0]["data"] == {"price": "2.00"}


def test_home_assistant_is_told_what_each_topic_means(server, mosquitto, announce):
    server.enroll(NAME, picture(1))
    eventually(server.present)
    announce(mosquitto.url)
    with Listener(mosquitto.port) as heard:
        eventually(lambda: heard.last("edgefsl/till/availability") == "online")
        configs = {topic: heard.last(topic) for topic, _ in heard.messages if topic.startswith("homeassistant/")}
        assert configs.pop("homeassistant/sensor/edgefsl_till/counted_0/config", "") == ""  # it does not count
        assert len({config["unique_id"] for config in configs.values()}) == len(configs) == 4
        shown = {}
        for config in configs.values():
            assert {heard.last(each["topic"]) for each in config["availability"]} == {"online"}
            if template := config.get("value_template"):
                shown[config["name"]] = jinja2.Template(template).render(value_json=heard.last(config["state_topic"]))
        assert shown == {"Object": NAME, "Count": "1"}
        heard.client.publish("homeassistant/status", "online")
        eventually(lambda: all(len(heard.all(topic)) == 2 for topic in configs))


@pytest.mark.skipif(not shutil.which("mosquitto_passwd"), reason="mosquitto_passwd is not installed")
def test_a_password_works_and_is_never_shown(server, mosquitto, announce, tmp_path, caplog):
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "me", PASSWORD], check=True)
    mosquitto.restart(f"password_file {tmp_path / 'users'}")
    accepted = announce(f"mqtt://me:{PASSWORD}@127.0.0.1:{mosquitto.port}")
    eventually(lambda: accepted.is_connected)
    announce(f"mqtt://me:{PASSWORD}2@127.0.0.1:{mosquitto.port}")
    eventually(lambda: "refused the user name or password" in caplog.text)
    with Listener(mosquitto.port, ("me", PASSWORD)) as heard:
        assert "w%rd" not in caplog.text + server.http.get("api/status").text + str(heard.messages)


def test_only_a_camera_that_gives_frames_is_online(tiny, camera, mosquitto, announce):
    with Listener(mosquitto.port) as heard:
        service = Service(tiny, [camera.source, FakeCamera(picture(2), "second").source])
        broker = MqttClient(BrokerAddress.parse(mosquitto.url), "till")
        Publisher(service, broker)
        with broker:
            eventually(lambda: heard.last("edgefsl/till/availability") == "online")
            assert heard.last("edgefsl/till/camera/1/availability") == "offline"
            with service:
                eventually(lambda: heard.last("edgefsl/till/camera/1/availability") == "online")
        announce(mosquitto.url)  # the next run has one camera
        eventually(lambda: heard.last("edgefsl/till/camera/1/availability") == "")
    with Listener(mosquitto.port) as heard:
        retained = [topic for topic, _ in heard.messages]
    assert "homeassistant/sensor/edgefsl_till/label_0/config" in retained
    assert not any("1" in topic for topic in retained)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls_needs_a_trusted_certificate_for_the_right_name(mosquitto, tmp_path, monkeypatch):
    def outcome(url):
        with MqttClient(BrokerAddress.parse(f"{url}:{mosquitto.port}"), "till") as broker:
            return eventually(lambda: broker.is_connected or broker.to_dict()["problem"])

    monkeypatch.setattr("edgefsl_runtime.server.mqtt.connection.GOODBYE", 0.1)
    authority, certificate, key = private_certificate(tmp_path)
    assert "use mqtt://" in outcome("mqtts://127.0.0.1")
    mosquitto.restart(f"allow_anonymous true\ncertfile {certificate}\nkeyfile {key}")
    assert "mqtts://" in outcome("mqtt://127.0.0.1")
    assert "SSL_CERT_FILE" in outcome("mqtts://127.0.0.1")
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    assert outcome("mqtts://127.0.0.1") is True
    assert "mismatch" in outcome("mqtts://localhost")


def test_events_and_sharing_over_tls_with_a_private_authority(serve, camera, mosquitto, tmp_path, monkeypatch):
    authority, certificate, key = private_certificate(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    mosquitto.restart(f"allow_anonymous true\nlistener {port} 127.0.0.1\ncertfile {certificate}\nkeyfile {key}")
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    till, robot = serve(FakeCamera(picture(2))), serve(camera)
    with ExitStack() as running:
        heard = running.enter_context(Listener(mosquitto.port))
        for name, server in (("till", till), ("robot", robot)):
            broker = MqttClient(BrokerAddress.parse(f"mqtts://127.0.0.1:{port}"), name)
            Publisher(server.service, broker)
            exchange = Exchange(server.service.recognizer, broker, "shop")
            running.enter_context(broker)
            running.enter_context(exchange)
        till.enroll(NAME, camera.image)
        eventually(lambda: NAME in [each["label"] for each in heard.all("edgefsl/robot/events")])


def test_a_stalled_broker_cannot_hold_up_the_stop(mosquitto, monkeypatch):
    monkeypatch.setattr("edgefsl_runtime.server.mqtt.connection.GOODBYE", 0.1)
    with MqttClient(BrokerAddress.parse(mosquitto.url), "till") as broker:
        eventually(lambda: broker.is_connected)
        mosquitto.freeze()
        broker.send("large", "x" * 2**25)  # more than the sockets hold
    assert broker.is_connected  # so the stop has not waited for the connection to time out
