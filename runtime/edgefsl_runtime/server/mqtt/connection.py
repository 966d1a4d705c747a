"""The connection to an MQTT broker, which mends itself and has a last will."""

import logging
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from edgefsl_runtime.server.mqtt.address import BrokerAddress, topic_word

log = logging.getLogger(__name__)

MOST_QUEUED = 1000
GOODBYE = 1.0
"""Seconds for which each step of stopping waits for the broker."""
_KEEP_ALIVE = 15
_LARGE_MESSAGE = 64 * 2**10


class MqttClient:
    """No method waits for the network unless it says so. Callbacks run on the network's thread, and must be brief."""

    def __init__(self, address: BrokerAddress, device: str) -> None:
        self.address, self.device = address, topic_word(device)
        self.root = f"{address.prefix}/{device}"
        self.availability = f"{self.root}/availability"
        self.on_connect: list[Callable[[], None]] = []
        """Called at every connection, as the broker may have lost all that it was told."""
        self._connected = threading.Event()
        self._problem: str | None = None
        self._overflowed = False
        self._unconfirmed = 0  # the bytes of a message that was delivered with no answer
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
        client.on_socket_open = _send_at_once

    def __enter__(self) -> "MqttClient":
        self._client.connect_async(self.address.host, self.address.port, _KEEP_ALIVE)
        self._client.loop_start()
        return self

    def __exit__(self, *exception: object) -> None:
        deadline = time.monotonic() + GOODBYE  # an orderly goodbye does not set off the will
        self.deliver(self.availability, "offline", give_up=lambda: time.monotonic() > deadline)
        self._client.disconnect()
        # paho waits for its thread with no limit, and that may be stuck on a name server or on a stalled broker.
        stopping = threading.Thread(target=self._stop_thread, name="edgefsl-mqtt-stop", daemon=True)
        stopping.start()
        stopping.join(GOODBYE)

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
        is_full = self._client.publish(topic, payload, qos=1).rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE
        if is_full and not self._overflowed:
            log.warning("%d messages wait for the broker at %s. Newer ones are dropped.", MOST_QUEUED, self.address)
        self._overflowed = is_full

    def deliver(self, topic: str, payload: str | bytes, *, give_up: Callable[[], bool]) -> bool:
        """Retain a value, and wait until the broker has it. False if the connection is lost first, or on `give_up`."""
        if not self.is_connected or give_up():
            return False
        self._unconfirmed = max(self._unconfirmed, len(payload))
        message = self._client.publish(topic, payload, qos=1, retain=True)
        with suppress(RuntimeError, ValueError):  # no connection, or a full queue
            while self.is_connected and not give_up():
                message.wait_for_publish(0.2)
                if message.is_published():
                    self._unconfirmed = 0
                    return True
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

    def _stop_thread(self) -> None:
        with suppress(AttributeError):  # paho forgets its thread when that ends, even while it is about to join it
            self._client.loop_stop()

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
        if isinstance(error, ssl.SSLCertVerificationError):
            reason = error.verify_message.rstrip(".")
            self._report(f"its certificate is not trusted ({reason}); name a private authority in SSL_CERT_FILE")
        elif isinstance(error, ssl.SSLError | ConnectionResetError) and self.address.tls:
            self._report("it does not speak TLS on this port; check the port, or use mqtt://")
        else:
            self._report(getattr(error, "strerror", None) or "it does not answer")

    def _closed(self, client: Client, userdata: object, flags: object, reason: ReasonCode, properties: object) -> None:
        was_connected = self.is_connected
        self._connected.clear()
        if not reason.is_failure or self._problem is not None:
            return
        if not was_connected:
            self._report("it gave no answer as a broker; check the port, and whether it wants mqtts://")
        elif self._unconfirmed > _LARGE_MESSAGE:  # MQTT 3.1.1 has no other way to refuse a message
            size = self._unconfirmed // 1000
            self._report(f"the connection was lost in a message of {size} kB; check its limit on a packet's size")
        else:
            self._report("the connection was lost")

    def _report(self, problem: str) -> None:
        if problem != self._problem:
            log.warning("Cannot use the broker at %s: %s. Trying again.", self.address, problem)
        self._problem = problem


def _send_at_once(client: Client, userdata: object, connection: Any) -> None:
    """Or an event that follows another would wait some 40 ms for that one to be acknowledged."""
    with suppress(OSError):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
