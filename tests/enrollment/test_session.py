import threading

import pytest

from edgefsl import InputError
from edgefsl_runtime.classifier.view import ROWS_PER_VIEW
from edgefsl_runtime.enrollment import picking, session
from tests.detection.scenery import laid
from tests.pictures import scene


def film(running, frames):
    """Offer each frame once it is due, and once the one before has been dealt with."""
    for frame in frames:
        running._due = 0.0
        running.offer(frame)
        running._backlog[-1].result()


def count_embedded(recognizer, monkeypatch):
    images, embed = [], recognizer.embedder.embed
    monkeypatch.setattr(recognizer.embedder, "embed", lambda batch: images.extend(batch) or embed(batch))
    return images


def test_embedding_ahead_leaves_little_for_the_end_and_changes_no_answer(tiny, monkeypatch):
    sharp = [scene(seed) for seed in range(1, 5)]
    running = tiny.start_enrollment()
    film(running, [frame for image in sharp for frame in (image // 2, image, image // 3)][:-1])
    late = count_embedded(tiny, monkeypatch)
    report = running.finish("mug")
    assert report.views > 1
    assert len(late) <= ROWS_PER_VIEW + 1
    score = tiny.predict(scene(9)).score
    tiny.undo()
    assert tiny.enroll("mug", [sharp]).kept == report.kept
    assert abs(tiny.predict(scene(9)).score - score) < 1e-5


def test_a_found_object_is_embedded_ahead_too(tiny, monkeypatch):
    running = tiny.start_enrollment(find=True)
    film(running, [laid("wood", ("can", x, 200))[0] for x in range(280, 340, 10)])
    late = count_embedded(tiny, monkeypatch)
    assert running.finish("can").frames == 6
    assert late == []


def test_a_slow_device_holds_up_no_camera_and_memory_stays_bounded(tiny, monkeypatch):
    go_on, add = threading.Event(), picking.ViewPicker.add
    monkeypatch.setattr(picking.ViewPicker, "add", lambda *arguments: go_on.wait(10) and add(*arguments))
    running = tiny.start_enrollment()
    for _ in range(100):
        running._due = 0.0
        running.offer(scene(1))
    go_on.set()
    assert running.finish("mug").frames == session._LIVE_RATE


def test_a_cancelled_or_failed_session_stores_nothing(tiny):
    cancelled, failed = tiny.start_enrollment(), tiny.start_enrollment(roi=(900, 0, 999, 9))
    cancelled.add(scene(1))
    cancelled.cancel()
    failed.offer(scene(1))
    for running, reason in ((cancelled, "cancelled"), (failed, "outside")):
        with pytest.raises(InputError, match=reason):
            running.finish("mug")
    assert tiny.labels == []
