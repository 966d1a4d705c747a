"""Events and states over MQTT, and their description for Home Assistant."""

import importlib.metadata
import json
import threading
from collections.abc import Iterator
from typing import Any

from edgefsl_runtime.live.events import Event
from edgefsl_runtime.server.broker import Broker
from edgefsl_runtime.server.camera import Camera
from edgefsl_runtime.server.station import Station

DISCOVERY_PREFIX = "homeassistant"


class Announcer:
    """Objects' names go in payloads only. Topics hold nothing but the device's name and cameras' numbers."""

    def __init__(self, station: Station, broker: Broker, *, discovery: bool = True) -> None:
        self._station, self._broker = station, broker
        self._lock = threading.Lock()  # or a state that was read first could be sent last
        station.listeners.append(self._hear)
        station.links["mqtt"] = broker.to_dict
        if discovery:
            broker.route(f"{DISCOVERY_PREFIX}/status", self._home_assistant_spoke)
            broker.on_connect += [lambda: broker.subscribe(f"{DISCOVERY_PREFIX}/status"), self._describe]
        broker.on_connect.append(self._send_states)

    def _hear(self, event: Event) -> None:
        # `event_type` is what Home Assistant looks for.
        self._broker.send(f"{self._broker.root}/events", _json({**event.to_dict(), "event_type": event.kind}))
        self._send_state(self._station.cameras[event.lane])

    def _send_states(self) -> None:
        for camera in self._station.cameras:
            self._send_state(camera)

    def _send_state(self, camera: Camera) -> None:
        with self._lock:
            present = camera.present
            state = {
                "source": camera.name,
                "label": present[-1].label if present else None,
                "labels": [event.label for event in present],
                "count": len(present),
            }
            self._broker.set_state(f"{self._topic(camera)}/state", _json(state))
            self._broker.set_state(f"{self._topic(camera)}/availability", "offline" if camera.problem else "online")

    def _home_assistant_spoke(self, topic: str, payload: bytes) -> None:
        if payload == b"online":
            self._describe()
            self._send_states()

    def _describe(self) -> None:
        device = f"edgefsl_{self._broker.device}"
        version = importlib.metadata.version("edgefsl")
        shared = {
            "device": {"identifiers": [device], "name": self._broker.device, "model": "edgefsl", "sw_version": version},
            "origin": {"name": "edgefsl", "sw_version": version},
            "availability": [{"topic": self._broker.availability}],
        }
        for component, key, entity in self._entities():
            config = {**shared, "unique_id": f"{device}_{key}", **entity}
            self._broker.set_state(f"{DISCOVERY_PREFIX}/{component}/{device}/{key}/config", _json(config))

    def _entities(self) -> Iterator[tuple[str, str, dict[str, Any]]]:
        kinds = ["appeared", "left", "offline", "online"]
        yield "event", "events", {"name": "Events", "state_topic": f"{self._broker.root}/events", "event_types": kinds}
        for camera in self._station.cameras:
            topic, suffix = self._topic(camera), f" {camera.index}" if len(self._station.cameras) > 1 else ""
            sensor = {
                "state_topic": f"{topic}/state",
                "availability": [{"topic": self._broker.availability}, {"topic": f"{topic}/availability"}],
                "availability_mode": "all",
            }
            label = {"value_template": "{{ value_json.label or 'nothing' }}", "json_attributes_topic": f"{topic}/state"}
            count = {"value_template": "{{ value_json.count }}", "state_class": "measurement"}
            link = {"state_topic": f"{topic}/availability", "payload_on": "online", "payload_off": "offline"}
            yield "sensor", f"label_{camera.index}", {"name": f"Object{suffix}", **sensor, **label}
            yield "sensor", f"count_{camera.index}", {"name": f"Count{suffix}", **sensor, **count}
            link |= {"name": f"Camera{suffix}", "device_class": "connectivity"}
            yield "binary_sensor", f"camera_{camera.index}", link

    def _topic(self, camera: Camera) -> str:
        return f"{self._broker.root}/camera/{camera.index}"


def _json(fields: dict[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False)
