"""The connection to an MQTT broker, which mends itself and has a last will."""

import hashlib
import logging
import re
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from edgefsl_runtime.errors import InputError

log = logging.getLogger(__name__)

MOST_QUEUED = 1000
_KEEP_ALIVE = 15
# The password runs to the last "@", so that it may itself hold "@", "#" or "/".
_URL = re.compile(
    r"(?P<scheme>mqtts?)://(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?"
    r"(?P<host>(?:[\w-]{1,63}\.?)|(?:[\w-]{1,63}\.)+[\w-]{0,63}|\[[0-9a-f:.]+\])(?::(?P<port>\d{1,5}))?"
    r"(?P<prefix>(?:/[\w.-]+)*)/?",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class BrokerAddress:
    host: str
    port: int
    tls: bool = False
    prefix: str = "edgefsl"
    """What every topic starts with."""
    user: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, url: str) -> "BrokerAddress":
        """From mqtt://user:password@host:port/prefix, of which only the host is needed."""
        parts = _URL.fullmatch(url if "://" in url else f"mqtt://{url}")
        if parts is None or not 0 < int(parts["port"] or 1) < 2**16:  # the URL is not quoted: it may hold a password
            raise InputError("A broker's URL is mqtt://[USER:PASSWORD@]HOST[:PORT][/PREFIX], or mqtts:// for TLS.")
        tls = parts["scheme"].lower() == "mqtts"
        port = int(parts["port"] or (8883 if tls else 1883))
        login = (_unescape(parts[key]) for key in ("user", "password"))
        return cls(parts["host"].strip("[]"), port, tls, parts["prefix"][1:] or cls.prefix, *login)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def topic_word(text: str) -> str:
    """`text`, if it is safe as one level of a topic and as an id in Home Assistant."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", text):
        raise InputError(f"{text[:70]!r} cannot be part of a topic. Use up to 64 ASCII letters, digits, - and _.")
    return text


def default_device_name(port: int) -> str:
    """The same after a restart, and different for two servers, even on machines that are both called raspberrypi."""
    machine = ""
    with suppress(OSError):
        machine = Path("/etc/machine-id").read_text()
    host = re.sub(r"[^A-Za-z0-9-]", "-", socket.gethostname().partition(".")[0])[:40]
    return f"{host}-{hashlib.sha256(f'edgefsl {machine} {port}'.encode()).hexdigest()[:6]}"


class Broker:
    """No method waits for the network unless it says so. Callbacks run on the network's thread, and must be brief."""

    def __init__(self, address: BrokerAddress, device: str) -> None:
        self.address, self.device = address, topic_word(device)
        self.root = f"{address.prefix}/{device}"
        self.availability = f"{self.root}/availability"
        self.on_connect: list[Callable[[], None]] = []
        """Called at every connection, as the broker may have lost all that it was told."""
        self._connected = threading.Event()
        self._problem: str | None = None
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id=f"edgefsl-{device}")
        if address.user is not None:
            client.username_pw_set(address.user, address.password)
        if address.tls:
            client.tls_set()
        client.will_set(self.availability, "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, 8)
        client.max_queued_messages_set(MOST_QUEUED)
        client.connect_timeout = 3
        client.on_connect, client.on_connect_fail, client.on_disconnect = self._opened, self._failed, self._closed

    def __enter__(self) -> "Broker":
        self._client.connect_async(self.address.host, self.address.port, _KEEP_ALIVE)
        self._client.loop_start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self.is_connected:  # an orderly goodbye does not set off the will
            self.deliver(self.availability, "offline", timeout=2)
        self._client.disconnect()
        self._client.loop_stop()

    @property
    def is_connected(self) -> bool:
        return self._connected.is_set()

    def to_dict(self) -> dict[str, Any]:
        return {
            "broker": str(self.address),
            "topic": self.root,
            "connected": self.is_connected,
            "problem": self._problem,
        }

    def set_state(self, topic: str, payload: str) -> None:
        """Retain a value. It is not queued, as an old one could then overtake what `on_connect` sends."""
        self._client.publish(topic, payload, qos=0, retain=True)

    def send(self, topic: str, payload: str) -> None:
        """Publish at least once. While the broker is away, `MOST_QUEUED` messages wait for it."""
        self._client.publish(topic, payload, qos=1)

    def deliver(self, topic: str, payload: str | bytes, *, timeout: float = 10) -> bool:
        """Retain a value, and wait until the broker has it. False if it does not in time."""
        try:
            message = self._client.publish(topic, payload, qos=1, retain=True)
            message.wait_for_publish(timeout)
            return message.is_published()
        except (RuntimeError, ValueError):  # no connection, or a full queue
            return False

    def route(self, topics: str, receive: Callable[[str, bytes], None]) -> None:
        """Say where messages go whose topic matches. `subscribe` makes them come."""

        def callback(client: Client, userdata: object, message: MQTTMessage) -> None:
            receive(message.topic, bytes(message.payload))

        self._client.message_callback_add(topics, callback)

    def subscribe(self, topics: str) -> None:
        """Until the connection is lost."""
        self._client.subscribe(topics, qos=1)

    def unsubscribe(self, topics: str) -> None:
        self._client.unsubscribe(topics)

    def _opened(self, client: Client, userdata: object, flags: object, reason: ReasonCode, properties: object) -> None:
        if reason.is_failure:
            is_login = reason in ("Not authorized", "Bad user name or password")
            self._report("it refused the user name or password" if is_login else f"it answered: {reason}")
            return
        log.info("Connected to the broker at %s. Topics start with %s/.", self.address, self.root)
        self._problem = None
        self._connected.set()
        for callback in self.on_connect:
            callback()
        self.set_state(self.availability, "online")

    def _failed(self, client: Client, userdata: object) -> None:
        error = sys.exc_info()[1]  # paho calls this while it handles the error, and does not pass it
        self._report(getattr(error, "strerror", None) or "it does not answer")

    def _closed(self, client: Client, userdata: object, flags: object, reason: ReasonCode, properties: object) -> None:
        self._connected.clear()
        if reason.is_failure and self._problem is None:
            self._report("the connection was lost")

    def _report(self, problem: str) -> None:
        if problem != self._problem:
            log.warning("Cannot use the broker at %s: %s. Trying again.", self.address, problem)
        self._problem = problem


def _unescape(part: str | None) -> str | None:
    is_escaped = part is not None and re.fullmatch(r"(?:[^%@#/]|%[0-9A-Fa-f]{2})*", part)
    return unquote(part) if part is not None and is_escaped else part
