import io

import cv2
import numpy as np

from edgefsl_runtime.imaging.outline import outline_of, with_outline
from edgefsl_runtime.sources.photos import read_photo
from tests.pictures import scene

JPEG = cv2.imencode(".jpg", scene(1))[1].tobytes()


def test_an_outline_travels_in_a_jpeg_and_leaves_its_pixels_alone():
    outline = np.array([[0, 0], [1, 0.25], [0.5, 1]])
    marked = with_outline(JPEG, outline)
    assert np.abs(outline_of(marked) - outline).max() < 0.001
    assert (read_photo(io.BytesIO(marked)) == read_photo(io.BytesIO(JPEG))).all()


def test_a_long_outline_is_thinned_and_a_damaged_one_ignored():
    marked = with_outline(JPEG, np.random.default_rng(0).random((20_000, 2)))
    assert 200 <= len(outline_of(marked)) <= 400
    assert [outline_of(each) for each in (JPEG, b"", marked[:200], marked.replace(b",", b",-", 1))] == [None] * 4
