"""What Prometheus is told. Cameras go by number, and only counting makes labels of names, of a bounded number."""

import threading
from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from edgefsl_runtime.pipeline.counting import ObjectCounter
from edgefsl_runtime.results.events import EventKind
from edgefsl_runtime.server.service import Service

MOST_NAMES = 100
"""How many counted names get series of their own. They are the first to be counted, so that none comes and goes."""
_BY_CAMERA = (
    (CounterMetricFamily, "frames", "Frames recognised.", lambda each: each.frames),
    (CounterMetricFamily, "dropped_frames", "Frames passed over for newer ones.", lambda each: each.dropped),
    (GaugeMetricFamily, "frames_per_second", "The recent frame rate.", lambda each: each.rate),
    (GaugeMetricFamily, "frame_age_seconds", "From reading the newest frame to its answer.", lambda each: each.age),
    (GaugeMetricFamily, "camera_online", "1 while frames arrive.", lambda each: each.latest is not None),
    (GaugeMetricFamily, "objects_present", "Objects that have not left.", lambda each: len(each.present)),
)


class _ServiceCollector(Collector):
    """Reads the service when asked, so that the frame loop pays nothing for being measured."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._names: dict[str, None] = {}
        self._lock = threading.Lock()

    def collect(self) -> Iterator[Metric]:
        service, recognizer = self._service, self._service.recognizer
        for kind, name, meaning, read in _BY_CAMERA:
            family = kind(f"edgefsl_{name}", meaning, labels=["camera"])
            for camera in service.cameras:
                family.add_metric([str(camera.index)], read(camera))
            yield family
        events = CounterMetricFamily("edgefsl_events", "Events sent.", labels=["camera", "event"])
        for camera in service.cameras:
            for event in get_args(EventKind):
                events.add_metric([str(camera.index), event], service.event_counts[camera.index, event])
        yield events
        if service.counter:
            yield from self._counts(service.counter)
        objects = recognizer.gallery.objects()
        yield GaugeMetricFamily("edgefsl_gallery_objects", "Objects enrolled.", len(objects))
        yield GaugeMetricFamily("edgefsl_gallery_views", "Their views.", sum(each.shots for each in objects))
        if "mqtt" in service.links:
            connected = service.links["mqtt"]()["connected"]
            yield GaugeMetricFamily("edgefsl_mqtt_connected", "1 while the broker is connected.", connected)
        in_use = {"model": recognizer.model.manifest.name, "device": recognizer.device}
        yield InfoMetricFamily("edgefsl", "The model and device in use.", in_use)

    def _counts(self, counter: ObjectCounter) -> Iterator[Metric]:
        """Gauges, since a total falls when it is reset, or when an object goes back or gets its name late."""
        named = GaugeMetricFamily("edgefsl_counted", "Objects counted since the reset.", labels=["camera", "name"])
        other = GaugeMetricFamily("edgefsl_counted_other", "Those under further names.", labels=["camera"])
        unknown = GaugeMetricFamily("edgefsl_counted_unknown", "Those with no name.", labels=["camera"])
        with self._lock:
            for name in counter.counts:
                if len(self._names) < MOST_NAMES:
                    self._names[name] = None
            names = list(self._names)
        for camera in self._service.cameras:
            totals, index = counter.to_dict(camera.index), str(camera.index)
            for name in names:
                named.add_metric([index, name], totals["counts"].pop(name, 0))
            other.add_metric([index], sum(totals["counts"].values()))
            unknown.add_metric([index], totals["unknown"])
        yield from (named, other, unknown)


def registry_of(service: Service) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_ServiceCollector(service))
    ProcessCollector(registry=registry)
    return registry
