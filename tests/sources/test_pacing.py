"""A live stream and a device that is too slow for it, on a simulated clock."""

from dataclasses import dataclass
from fractions import Fraction

import pytest

from edgefsl_runtime.sources import pacing
from edgefsl_runtime.sources.pacing import Action

FPS, KEY_FRAME_EVERY = 30, 60


@dataclass
class Packet:
    dts: int | None
    is_keyframe: bool
    time_base = Fraction(1, FPS)


@pytest.fixture(params=[False, True], ids=["http", "rtsp"])
def watch(monkeypatch, request):
    """The age of each frame that is answered, by its number. Work takes `decode` and `answer` seconds a frame."""

    def run(*, decode, answer, delay=lambda index: 0, stamped=True, pause=(None, 0)):
        now, ages = 0.0, {}
        monkeypatch.setattr(pacing, "monotonic", lambda: now)

        def arriving():
            nonlocal now
            for index in range(1800):
                now = max(now, index / FPS + delay(index))
                yield Packet(index if stamped else None, index % KEY_FRAME_EVERY == 5)

        for index, (_, action) in enumerate(pacing.pace(arriving(), 1 / FPS, rtsp=request.param)):
            if action is Action.ANSWER:
                ages[index] = now - index / FPS
            now += {Action.ANSWER: decode + answer, Action.DECODE: decode, Action.SKIP: 0}[action] + pause[1] * (
                index == pause[0]
            )
        return ages

    return run


@pytest.mark.parametrize("delay", [lambda index: 0, lambda index: 2 * (index > 100), lambda index: index / 100])
def test_a_device_that_keeps_up_loses_nothing_after_the_first_key_frame_however_slow_the_network(watch, delay):
    assert list(watch(decode=0.01, answer=0.02, delay=delay)) == list(range(5, 1800))


def test_a_camera_whose_stamps_run_slow_is_answered_by_a_device_that_keeps_up(watch):
    assert len(watch(decode=0.01, answer=0.03, delay=lambda index: index / FPS)) > 1750


def test_after_a_hiccup_decoding_alone_catches_up(watch):
    ages = watch(decode=0.005, answer=0.01, pause=(70, 1.1))
    assert 115 in ages and max(ages.values()) < 0.11


def test_what_queued_during_a_long_stall_is_not_taken_for_fresh(watch):
    assert max(watch(decode=0.02, answer=0.03, pause=(100, 6)).values()) < 0.11


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize(("decode", "answer", "longest_gap"), [(0.02, 0.03, 0.2), (0.04, 0.02, 2.1), (0.2, 0.1, 2.1)])
def test_a_device_that_cannot_keep_up_answers_only_for_fresh_frames(watch, decode, answer, longest_gap, stamped):
    ages = watch(decode=decode, answer=answer, stamped=stamped)
    assert max(ages.values()) < 0.11
    assert max(later - earlier for earlier, later in zip(ages, [*ages, 1800][1:], strict=True)) < longest_gap * FPS


@pytest.mark.parametrize(("pause", "lost"), [(3600, 3600), (0.5, 2.5)])
def test_answers_soon_return_after_a_pause_that_the_cameras_clock_leaves_out(watch, pause, lost):
    ages = watch(decode=0.01, answer=0.01, pause=(100, pause), delay=lambda index: lost * (index > 100))
    assert set(range(400, 1800)) <= set(ages)
