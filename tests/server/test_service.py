import threading
import time

import psutil

from edgefsl_runtime.classifier.view import ROWS_PER_VIEW
from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.server import service
from edgefsl_runtime.server.head_start import HeadStart
from edgefsl_runtime.server.taught import teach
from edgefsl_runtime.sources import reader
from edgefsl_runtime.sources.frames import Unreachable
from edgefsl_runtime.sources.source import Kind, Source
from tests.server.rig import eventually, picture


class Filmed:
    """A lesson that is let go after its last frame."""

    def __init__(self, frames):
        self.frames, self.has_time = frames, True
        self.source = Source(Kind.MEMORY, "", "desk")

    def __iter__(self):
        yield from self.frames
        self.has_time = False


def test_a_head_start_leaves_little_to_embed_and_changes_no_answer(tiny, monkeypatch):
    sharp = [picture(seed) for seed in range(1, 5)]
    lesson = Filmed([frame for image in sharp for frame in (image // 2, image, image // 3)][:-1])
    late, embed = [], tiny.embedder.embed
    monkeypatch.setattr(
        tiny.embedder, "embed", lambda images: late.extend(() if lesson.has_time else images) or embed(images)
    )
    embedder = HeadStart(tiny.embedder)
    taught = teach(tiny, "mug", embedder.candidates(lesson, Regions()), embedder=embedder)
    assert taught.views > 1
    assert len(late) <= ROWS_PER_VIEW
    score = tiny.predict(picture(9)).score
    tiny.undo()
    assert teach(tiny, "mug", [sharp]).kept == taught.kept
    assert abs(tiny.predict(picture(9)).score - score) < 1e-5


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
