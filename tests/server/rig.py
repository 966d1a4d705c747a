"""A camera, a server and a broker that tests run for themselves, all on loopback."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass

import cv2
import httpx2
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edgefsl_runtime.server.service import Service
from edgefsl_runtime.sources.frames import Unreachable
from edgefsl_runtime.sources.source import Kind, Source
from tests.pictures import photos, scene

HARD_NAMES = ["苹果", "Käse", "M6/20 #2+", "<b>x</b>", "=1+1"]
EXACT = {"metric": False, "threshold": 0.99}
"""With these the tiny model names the very pictures that it was taught, and no others."""
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
COUNTED = '<b>x</b> "1"'
NEW_PHOTOS = {name: photos(name, 4, seed=1) for name in ("can", "dice")}


def picture(seed):
    return cv2.resize(scene(seed), (320, 200), interpolation=cv2.INTER_CUBIC)


def png(image, name="photo.png"):
    return name, cv2.imencode(".png", image)[1].tobytes()


def eventually(check, seconds=30):
    """What `check` returns, once that is true."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still {value!r}"
        time.sleep(0.02)
    return value


def private_certificate(folder):
    """The files of a private authority's certificate, of one that it signed for 127.0.0.1, and of that one's key."""
    authority, certificate, key = (folder / f"{name}.pem" for name in ("authority", "certificate", "key"))
    request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    signing = ["-subj", "/CN=authority", "-addext", "keyUsage=keyCertSign", "-keyout", folder / "authority.key"]
    signed = ["-subj", "/CN=server", "-CA", authority, "-CAkey", folder / "authority.key", "-keyout", key]
    signed += ["-addext", "subjectAltName=IP:127.0.0.1,DNS:till.test", "-addext", "basicConstraints=CA:FALSE"]
    for options in ([*signing, "-out", authority], [*signed, "-out", certificate]):
        subprocess.run([*request, *options], check=True, capture_output=True)
    return authority, certificate, key


class FakeCamera:
    """Shows `image` until the test changes it. With None it is unplugged."""

    period = 0.03

    def __init__(self, image, name="desk"):
        self.image = image
        self.source = Source(Kind.MEMORY, "", name, self, live=True)

    def __iter__(self):
        while (image := self.image) is not None:
            yield image
            time.sleep(self.period)
        raise Unreachable(f"{self.source.name} is unplugged.")


@dataclass
class Served:
    service: Service
    url: str
    http: httpx2.Client

    def get(self, path, **options):
        return self._json(self.http.get(f"api/{path}", **options), 200)

    def post(self, path, body=None, *, status=200, **options):
        return self._json(self.http.post(f"api/{path}", json=body, **options), status)

    def enroll(self, name, *images, status=200, **form):
        files = [("images", image if isinstance(image, tuple) else png(image)) for image in images]
        return self.post("enroll", data={"name": name, **form}, files=files, status=status)

    def predict(self, image, **form):
        return self.post("predict", data=form, files={"image": png(image)})["predictions"]

    def names(self):
        return [each["name"] for each in self.get("gallery")["objects"]]

    def present(self, camera=0):
        return [each["label"] for each in self.get("status")["cameras"][camera]["present"]]

    @staticmethod
    def _json(response, status):
        assert response.status_code == status, response.text
        return response.json() if response.content else None


class Mosquitto:
    """A real broker that keeps nothing across a restart."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.settings = "allow_anonymous true"
        self._folder, self._process = folder, None

    def start(self):
        config = self._folder / "mosquitto.conf"
        lines = [f"user {getpass.getuser()}", f"listener {self.port} 127.0.0.1", self.settings]
        config.write_text("\n".join(lines) + "\n")
        self._process = subprocess.Popen([MOSQUITTO, "-c", config], stderr=subprocess.PIPE, text=True)
        assert any("running" in line for line in self._process.stderr)

    def restart(self, settings):
        self.stop()
        self.settings = settings
        self.start()

    def freeze(self):
        """It keeps its connections open, and reads nothing."""
        self._process.send_signal(signal.SIGSTOP)

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
        self._process = None


class Listener:
    """Hears everything on a broker."""

    def __init__(self, port, login=None):
        self.messages = []
        self.client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        if login:
            self.client.username_pw_set(*login)
        self.client.on_message = lambda _, __, message: self.messages.append((message.topic, message.payload))
        self.client.connect("127.0.0.1", port)
        self.client.subscribe("#", qos=1)
        self.client.loop_start()
        self.client.publish("listener", mark := f"{id(self)}".encode(), qos=1)
        eventually(lambda: mark in self.all("listener"))  # so all that is retained has come

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.client.disconnect()
        self.client.loop_stop()

    def all(self, topic):
        return [
            _decoded(payload) if topic != "listener" else payload for each, payload in self.messages if each == topic
        ]

    def last(self, topic):
        return (self.all(topic) or [None])[-1]


def _decoded(payload):
    with suppress(ValueError):
        return json.loads(payload)
    return payload.decode(errors="replace")
