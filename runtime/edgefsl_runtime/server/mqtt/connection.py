"""The connection to an MQTT broker, which mends itself and has a last will."""

import logging
import socket
import ssl
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from edgefsl_runtime.server.mqtt.address import BrokerAddress, topic_word
from edgefsl_runtime.server.mqtt.size_limit import SizeLimit

log = logging.getLogger(__name__)

MOST_QUEUED = 1000
GOODBYE = 1.0
"""Seconds for which each step of stopping waits for the broker."""
_KEEP_ALIVE = 15
_UNDER_WAY = 16  # deliveries; paho sends up to 20 messages unconfirmed, which leaves room for events


class Undelivered(Exception):
    """The connection was lost, or the caller gave up."""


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
        self.size_limit = SizeLimit()
        self._losses, self._is_delivering = 0, False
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
        with suppress(Undelivered):
            list(self.deliver([(self.availability, b"offline")], give_up=lambda: time.monotonic() > deadline))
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

    def deliver(self, messages: Iterable[tuple[str, bytes]], *, give_up: Callable[[], bool]) -> Iterator[str]:
        """Retain each payload at its topic, and yield the topic once the broker has it. This waits.

        Several are under way at once, or a far broker would cost a round trip each. One that is too large is left out.
        """
        losses = self._losses
        sent: deque[tuple[str, int, MQTTMessageInfo]] = deque()

        def go_on() -> None:
            if self._losses != losses or not self.is_connected or give_up():
                raise Undelivered

        def confirm() -> str:
            topic, size, message = sent.popleft()
            try:
                while not message.is_published():
                    go_on()
                    message.wait_for_publish(0.2)
            except (RuntimeError, ValueError):  # no connection, or a full queue
                raise Undelivered from None
            self.size_limit.note_taken(size)
            return topic

        for topic, payload in messages:
            if len(payload) < self.size_limit.refused:
                go_on()
                self._is_delivering = True
                sent.append((topic, len(payload), self._client.publish(topic, payload, qos=1, retain=True)))
            if len(sent) == _UNDER_WAY:
                yield confirm()
        while sent:
            yield confirm()
        self._is_delivering = False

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
        self._losses += 1
        size = self._withdraw_deliveries() if self._is_delivering else 0
        may_be_too_large = was_connected and self.size_limit.note_loss(0 if reason == "Keep alive timeout" else size)
        if not reason.is_failure or self._problem is not None:
            return
        if not was_connected:
            self._report("it gave no answer as a broker; check the port, and whether it wants mqtts://")
        elif may_be_too_large:
            lost = f"the connection was lost in a message of {size // 1000} kB"
            self._report(f"{lost}; check its limit on a packet's size")
        else:
            self._report("the connection was lost")

    def _withdraw_deliveries(self) -> int:
        """The bytes of the largest that was under way. paho would send them at each connection, and lose each."""
        queued = self._client.drop_out_messages()
        for event in (each for each in queued if not each.retain):
            self.send(event.topic, event.payload.decode())
        return max((len(each.payload) for each in queued if each.retain), default=0)

    def _report(self, problem: str) -> None:
        if problem != self._problem:
            log.warning("Cannot use the broker at %s: %s. Trying again.", self.address, problem)
        self._problem = problem


def _send_at_once(client: Client, userdata: object, connection: Any) -> None:
    """Or an event that follows another would wait some 40 ms for that one to be acknowledged."""
    with suppress(OSError):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
