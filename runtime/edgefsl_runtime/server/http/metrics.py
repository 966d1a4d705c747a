"""What Prometheus is told. Cameras go by number and objects not at all, so no user's text becomes a label."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from edgefsl_runtime.pipeline.events import EventKind
from edgefsl_runtime.server.service import Service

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
        objects = recognizer.gallery.objects()
        yield GaugeMetricFamily("edgefsl_gallery_objects", "Objects enrolled.", len(objects))
        yield GaugeMetricFamily("edgefsl_gallery_views", "Their views.", sum(each.shots for each in objects))
        if "mqtt" in service.links:
            connected = service.links["mqtt"]()["connected"]
            yield GaugeMetricFamily("edgefsl_mqtt_connected", "1 while the broker is connected.", connected)
        in_use = {"model": recognizer.model.manifest.name, "device": recognizer.device}
        yield InfoMetricFamily("edgefsl", "The model and device in use.", in_use)


def registry_of(service: Service) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_ServiceCollector(service))
    ProcessCollector(registry=registry)
    return registry
