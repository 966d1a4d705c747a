import threading
import time

import psutil

from edgefsl_runtime.server import service
from edgefsl_runtime.sources import reader
from edgefsl_runtime.sources.frames import Unreachable
from edgefsl_runtime.sources.source import Kind, Source
from tests.server.rig import FakeCamera, eventually, picture


def test_reconnections_and_a_listener_that_never_reads_cost_nothing_lasting(serve, monkeypatch):
    monkeypatch.setattr(reader, "FIRST_RETRY", 0.001)
    monkeypatch.setattr(service, "KEPT_EVENTS", 20)
    image = picture(1)

    class Flaky:
        def __iter__(self):
            yield image
            time.sleep(0.002)
            raise Unreachable("It broke.")

    def usage_after(outages):
        eventually(lambda: server.service.event_counts[0, "offline"] >= outages)
        return threading.active_count() + psutil.Process().num_fds()

    server = serve(Source(Kind.MEMORY, "", "flaky", Flaky(), live=True))
    with server.http.stream("GET", "api/events"):
        early = usage_after(10)
        assert usage_after(110) <= early + 2
    assert len(server.service.events_after(0)) == 20


def test_a_source_that_ends_takes_its_label_along_while_others_go_on(serve):
    image, ending = picture(1), threading.Event()

    def frames():
        while not ending.wait(0.03):
            yield image

    server = serve(Source(Kind.MEMORY, "", "brief", frames(), live=True), FakeCamera(image).source)
    server.enroll("mug", image)
    eventually(lambda: server.present(0) == server.present(1) == ["mug"])
    ending.set()
    brief, other = eventually(lambda: not (now := server.get("status")["cameras"])[0]["online"] and now)
    assert (brief["present"], brief["predictions"], brief["problem"]) == ([], [], "brief has ended.")
    assert other["online"] and server.present(1) == ["mug"]
