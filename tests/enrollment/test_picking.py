"""Which frames and photos are kept."""

import io

import cv2
import numpy as np
import pytest

from edgefsl import SourceError
from edgefsl.demo import belt
from edgefsl_runtime.enrollment.picking import MOST_VIEWS
from edgefsl_runtime.sources.photos import read_photo
from tests.pictures import photos, save_clip, save_photos, scene


def kept(recognizer, name):
    return [read_photo(io.BytesIO(jpeg)) for jpeg in recognizer.gallery.pictures(name)]


def sharpness(image):
    return cv2.Laplacian(cv2.resize(image, (256, 160), interpolation=cv2.INTER_AREA), cv2.CV_32F).std()


def test_a_few_sharp_varied_views_are_kept(recognizer):
    frames = [cv2.blur(frame, (25, 9)) if index % 3 else frame for index, frame in enumerate(belt.showing("dice"))]
    report = recognizer.enroll("dice", [frames])
    assert report.frames == 30
    assert 3 <= report.views <= MOST_VIEWS
    assert min(map(sharpness, kept(recognizer, "dice"))) > 1.2 * sharpness(frames[1])


def test_it_waits_for_exposure_and_drops_repeats(recognizer):
    (frame,) = photos("can", 1)
    waking = [(frame * (step / 20)).astype(np.uint8) for step in range(20)]
    assert recognizer.enroll("can", [waking + [frame] * 30]).views <= 2
    assert min(picture.mean() for picture in kept(recognizer, "can")) > 0.93 * frame.mean()


def test_black_frames_teach_nothing(tiny):
    with pytest.raises(SourceError, match="black"):
        tiny.enroll("void", [[np.zeros((64, 64, 3), np.uint8)] * 9])
    assert tiny.labels == []


def test_seconds_limit_a_video_and_a_long_one_is_covered_to_its_end(tiny, tmp_path):
    clip = save_clip(tmp_path / "clip.mp4", [scene(0)] * 170 + [scene(0)[::-1, ::-1]] * 30, fps=10)
    start, whole = tiny.enroll("start", clip, seconds=2), tiny.enroll("whole", clip)
    assert (start.frames, start.views, whole.frames, whole.views) == (20, 1, 200, 2)


def test_a_folder_names_the_photos_that_it_skips(tiny, tmp_path):
    folder = tmp_path / "mug"
    folder.mkdir()
    for name in ("empty.jpg", "Thumbs.db", "._x.jpg"):
        (folder / name).touch()
    with pytest.raises(SourceError, match="no readable photo"):
        tiny.enroll("mug", folder)
    assert tiny.labels == []
    save_photos(folder / "deeper", [scene(0), scene(1)], ".JPG")
    report = tiny.enroll("mug", folder)
    assert report.views == 2
    assert ["empty.jpg" in message for message in report.skipped] == [True]


def test_a_session_that_got_no_frame_does_not_blame_the_light(tiny):
    with pytest.raises(SourceError, match="gave no frame"):
        tiny.start_enrollment().finish("mug")
