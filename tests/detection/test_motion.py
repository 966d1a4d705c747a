"""Outlining a waved object."""

import cv2
import numpy as np
import pytest

from edgefsl_runtime.detection.motion.outlines import outline_waved
from edgefsl_runtime.imaging.outline import cover_of
from tests.detection.waved import HEIGHT, WIDTH, disc_at, held, path, room, waved


def outlined(frames):
    return outline_waved(frames, range(len(frames)))


def filmed_badly(frames):
    """With a tremble, a drifting exposure and noise."""
    rng = np.random.default_rng(0)
    for number, frame in enumerate(frames):
        jolt = np.column_stack([np.eye(2), rng.normal(0, 1, 2)])
        shaken = cv2.warpAffine(frame, jolt, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)
        yield (shaken * (1 - 0.015 * number) + rng.normal(0, 3, frame.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("thing", "span", "arm"), [("ball", 60, True), ("ball", 12, True), ("orange", 50, True), ("orange", 50, False)]
)
def test_the_outline_holds_the_object_without_the_room_or_the_arm(thing, span, arm):
    outlines = outlined(list(filmed_badly(waved(thing, span, arm=arm)))).outlines
    assert len(outlines) >= 8
    pairs = [(cover_of(outline, (HEIGHT, WIDTH)) > 127, disc_at(*path(span)[at])) for at, outline in outlines.items()]
    assert np.median([(found & true).sum() / (found | true).sum() for found, true in pairs]) > 0.8


def test_frames_from_before_the_object_came_are_left_out():
    assert min(outlined([room()] * 10 + waved("ball")).outlines) >= 10


@pytest.mark.parametrize("frames", [[held("ball", 150, 120)] * 12, waved(None, scene=held("ball", 70, 60, arm=False))])
def test_a_still_object_is_reported_even_if_a_hand_moves_beside_it(frames):
    waving = outlined(list(filmed_badly(frames)))
    assert (waving.outlines, waving.still) == ({}, True)


@pytest.mark.parametrize(("degrees", "pixels"), [(0, 6), (8, 0)])
def test_a_moving_camera_and_an_object_that_fills_the_frame_need_no_outline(degrees, pixels):
    warps = (cv2.getRotationMatrix2D((160 + pixels * step, 120), degrees * step, 2) for step in range(12))
    waving = outlined([cv2.warpAffine(held("crate", 160, 120), warp, (WIDTH, HEIGHT)) for warp in warps])
    assert (waving.outlines, waving.still) == ({}, False)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (33, 160), (64, 64)])
def test_noise_of_any_shape_has_no_outline(shape):
    frames = np.random.default_rng(0).integers(0, 256, (5, *shape, 3), np.uint8)
    assert outlined(list(frames)).outlines == {}
