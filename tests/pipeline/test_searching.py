"""A finder that is too slow for every frame, with a stand-in that finds the red in a cluttered picture."""

import threading

import cv2
import numpy as np
import pytest

from edgefsl_runtime.detection.finder import Finder
from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.pipeline.searching import Searcher
from edgefsl_runtime.results.boxes import Detection
from edgefsl_runtime.sources.source import Kind, Source
from tests.pictures import scene
from tests.server.rig import eventually
from tests.tables import iou

CLUTTER = cv2.resize(scene(3, 256), (640, 360)) // 2


class SlowFinder(Finder):
    """Each search takes until the test lets it end."""

    def __init__(self, *, waits=False):
        self.searches, self.may_end = 0, threading.Semaphore(0 if waits else 10**6)

    def find(self, image):
        self.searches += 1
        assert self.may_end.acquire(timeout=30)
        stats = cv2.connectedComponentsWithStats((image[..., 2] > 200).astype(np.uint8))[2][1:].tolist()
        return [Detection((x, y, x + across, y + down), precision=2) for x, y, across, down, _ in stats]


def box(at):
    return 40 + 7 * at, 60 + 3 * at, 120 + 7 * at, 140 + 3 * at


def frame(at=None):
    image = CLUTTER.copy()
    if at is not None:
        x1, y1, x2, y2 = box(at)
        image[y1:y2, x1:x2] = (30, 40, 230)
        cv2.circle(image, (x1 + 30, y1 + 35), 18, (220, 200, 230), -1)
    return image


def test_live_frames_do_not_wait_and_a_late_result_is_brought_up_to_date():
    finder = SlowFinder(waits=True)
    searcher = Searcher(Regions(None, finder), finder.find)
    assert [searcher.objects(frame(at), at / 30, changed=True, live=True) for at in range(20)] == [[]] * 20
    finder.may_end.release()
    (found,) = eventually(lambda: searcher.objects(frame(19), 20 / 30, changed=False, live=True))
    assert iou(found.box, box(19)) > 0.8
    for at in range(20, 50):
        (found,) = searcher.objects(frame(at), at / 30, changed=True, live=True)
        assert iou(found.box, box(at)) > 0.8
    assert searcher.objects(frame(), 2.0, changed=True, live=True) == []
    assert finder.searches <= 2
    finder.may_end.release(10)
    searcher.close()


def test_a_file_loses_no_frame_and_gives_the_same_at_every_run(tiny):
    tiny.enroll("red", frame(0)[60:140, 40:120])
    frames, finders = [frame(at) for at in range(40)], [SlowFinder(), SlowFinder()]
    first, second = (list(tiny.stream(frames, roi=Regions(None, each))) for each in finders)
    assert [(each.frame, each.predictions) for each in first] == [(each.frame, each.predictions) for each in second]
    assert [[each.track for each in result.predictions] for result in first] == [[1]] * 40
    assert min(iou(result.predictions[0].box, box(result.frame)) for result in first) > 0.75
    assert finders[0].searches == finders[1].searches == 8


def test_a_still_scene_is_not_searched_again_and_again(tiny):
    finder = SlowFinder()
    assert len(list(tiny.stream([frame(0)] * 30, roi=Regions(None, finder)))) == 30
    assert finder.searches == 1


def test_an_error_in_a_search_beside_the_loop_reaches_the_caller(tiny):
    def camera():
        while not threading.Event().wait(0.01):
            yield CLUTTER

    finder = SlowFinder()
    finder.find = lambda image: 1 / 0
    with pytest.raises(ZeroDivisionError):
        list(tiny.stream(Source(Kind.MEMORY, "", "camera", camera(), live=True), roi=Regions(None, finder)))
    assert not any(each.name.startswith("edgefsl-search") for each in threading.enumerate())


def test_a_search_parts_what_a_glance_takes_for_one_object():
    image = frame(0)
    image[60:140, 122:202] = (200, 30, 230)
    finder, both = SlowFinder(), (40, 60, 202, 140)
    finder.glance = lambda image: [Detection(both, outline=Detection(both).polygon)]
    found = Searcher(Regions(None, finder), finder.find).objects(image, 0.0, changed=True, live=False)
    assert [each.box for each in found] == [box(0), (122, 60, 202, 140)]
