import hashlib

import cv2
import numpy as np
import pytest

from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.model.reference import reference_images


def stripes(width, height, period, *, upright):
    wave = (127.5 + 127 * np.cos(2 * np.pi * np.arange(width if upright else height) / period)).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(wave[:, None] if upright else wave[:, None, None], (height, width, 3)))


@pytest.mark.parametrize("size_wh", [(640, 480), (1280, 720), (1920, 1080), (1001, 1777)])
@pytest.mark.parametrize("size", [128, 192, 224])
def test_fine_stripes_alias_no_more_than_with_an_area_resize(size_wh, size):
    ours, area = [], []
    for upright, length in zip((True, False), size_wh, strict=True):
        for period in np.linspace(2, 1.25 * length / size, 9):
            image = stripes(*size_wh, period, upright=upright)
            ours.append(resize(image, size)[3:-3, 3:-3].std())
            area.append(cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)[3:-3, 3:-3].std())
    assert np.mean(ours) < 1.15 * np.mean(area)
    assert max(ours) < 30  # of the stripes' own 90


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 3), (33, 65)])
def test_any_shape_is_resized(shape):
    np.testing.assert_allclose(resize(np.full((*shape, 3), 77, np.uint8), 32), np.full((32, 32, 3), 77), atol=1)


@pytest.mark.parametrize("size_wh", [(640, 480), (1280, 720), (1920, 1080), (1001, 1777), (1000, 1000), (4000, 600)])
def test_filtering_in_place_changes_neither_the_result_nor_the_frame(size_wh, monkeypatch):
    frame = np.random.default_rng(0).integers(256, size=(*size_wh[::-1], 3), dtype=np.uint8)
    in_place, blur = resize(given := frame.copy(), 192), cv2.blur
    monkeypatch.setattr(cv2, "blur", lambda image, box, dst: blur(image, box))
    np.testing.assert_array_equal(in_place, resize(frame, 192))
    np.testing.assert_array_equal(given, frame)


def test_the_reference_images_never_change():
    assert hashlib.sha256(reference_images(64).tobytes()).hexdigest()[:16] == "9861a6ac81420881"
