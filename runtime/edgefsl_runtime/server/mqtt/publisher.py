"""Events and states over MQTT, and their description for Home Assistant."""

import importlib.metadata
import json
import re
import threading
from collections.abc import Iterator
from typing import Any, get_args

from edgefsl_runtime.results.events import Event, EventKind
from edgefsl_runtime.server.camera import Camera
from edgefsl_runtime.server.mqtt.connection import MqttClient
from edgefsl_runtime.server.service import Service

DISCOVERY_PREFIX = "homeassistant"


class Publisher:
    """Objects' names go in payloads only. Topics hold nothing but the device's name and cameras' numbers."""

    def __init__(self, service: Service, broker: MqttClient, *, discovery: bool = True) -> None:
        self._service, self._broker = service, broker
        self._lock = threading.Lock()  # or a state that was read first could be sent last
        service.listeners.append(self._on_event)
        service.watchers.append(self._send_state)
        if service.counter:
            service.counter.watchers.append(self._send_counts)
        service.links["mqtt"] = broker.to_dict
        cameras = f"{broker.root}/camera/+/availability"
        broker.route(cameras, self._withdraw_if_gone)
        if discovery:
            broker.route(f"{DISCOVERY_PREFIX}/status", self._home_assistant_spoke)
            broker.on_connect += [lambda: broker.subscribe(f"{DISCOVERY_PREFIX}/status"), self._describe]
        broker.on_connect += [self._send_states, lambda: broker.subscribe(cameras)]

    def _on_event(self, event: Event) -> None:
        # `event_type` is what Home Assistant looks for.
        self._broker.send(f"{self._broker.root}/events", _json({**event.to_dict(), "event_type": event.kind}))

    def _send_states(self) -> None:
        for camera in self._service.cameras:
            self._send_state(camera)
            self._send_counts(camera.index)

    def _send_counts(self, index: int) -> None:
        """A server that does not count clears what an earlier run has left."""
        with self._lock:
            state = counter.state(index) if (counter := self._service.counter) else None
            total = state and sum(state["counts"].values()) + state["unknown"]
            self._broker.set_state(f"{self._topic(index)}/counts", _json({**state, "total": total}) if state else "")

    def _send_state(self, camera: Camera) -> None:
        with self._lock:
            present = camera.present
            state = {
                "source": camera.name,
                "label": present[-1].label if present else None,
                "data": present[-1].data if present else {},
                "labels": [event.label for event in present],
                "count": len(present),
            }
            self._broker.set_state(f"{self._topic(camera.index)}/state", _json(state))
            availability = "online" if camera.latest else "offline"
            self._broker.set_state(f"{self._topic(camera.index)}/availability", availability)

    def _withdraw_if_gone(self, topic: str, payload: bytes) -> None:
        """An earlier run may have had more cameras, and the broker would show their last answers for ever."""
        number = topic.split("/")[-2]
        if payload and re.fullmatch("[0-9]{1,4}", number) and (index := int(number)) >= len(self._service.cameras):
            configs = [self._config_topic(component, key) for component, key, _ in self._entities(index)]
            for each in (*configs, f"{self._topic(index)}/state", f"{self._topic(index)}/counts", topic):
                self._broker.set_state(each, "")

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
        events = {"name": "Events", "state_topic": f"{self._broker.root}/events", "event_types": get_args(EventKind)}
        cameras = (each for camera in self._service.cameras for each in self._entities(camera.index))
        for component, key, entity in (("event", "events", events), *cameras):
            config = {**shared, "unique_id": f"{device}_{key}", **entity}
            self._broker.set_state(self._config_topic(component, key), _json(config) if entity else "")

    def _entities(self, index: int) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """The component, key and description of each. One that this run lacks has an empty description."""
        topic, suffix = self._topic(index), f" {index}" if len(self._service.cameras) > 1 else ""
        sensor = {
            "state_topic": f"{topic}/state",
            "availability": [{"topic": self._broker.availability}, {"topic": f"{topic}/availability"}],
            "availability_mode": "all",
        }
        label = {"value_template": "{{ value_json.label or 'nothing' }}", "json_attributes_topic": f"{topic}/state"}
        count = {"value_template": "{{ value_json.count }}", "state_class": "measurement"}
        link = {"state_topic": f"{topic}/availability", "payload_on": "online", "payload_off": "offline"}
        yield "sensor", f"label_{index}", {"name": f"Object{suffix}", **sensor, **label}
        yield "sensor", f"count_{index}", {"name": f"Count{suffix}", **sensor, **count}
        total = {"value_template": "{{ value_json.total }}", "json_attributes_topic": f"{topic}/counts"}
        counted = {"name": f"Counted{suffix}", "state_topic": f"{topic}/counts", **total}
        yield "sensor", f"counted_{index}", counted if self._service.counter else {}
        yield "binary_sensor", f"camera_{index}", {"name": f"Camera{suffix}", "device_class": "connectivity", **link}

    def _config_topic(self, component: str, key: str) -> str:
        return f"{DISCOVERY_PREFIX}/{component}/edgefsl_{self._broker.device}/{key}/config"

    def _topic(self, index: int) -> str:
        return f"{self._broker.root}/camera/{index}"


def _json(fields: dict[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False)
