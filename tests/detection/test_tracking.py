import numpy as np

from edgefsl_runtime.detection.plain import PlainFinder
from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.detection.tracking import PATIENCE, Tracker
from edgefsl_runtime.pipeline.following import ObjectFollower
from edgefsl_runtime.results.boxes import Detection
from edgefsl_runtime.sources.frames import Frame
from edgefsl_runtime.sources.source import Kind, Source
from tests.detection.scenery import laid
from tests.pictures import save_clip
from tests.tables import iou

CAN, GEAR = ("can", 150, 200), ("gear", 480, 200)


def follow(scenes, roi=None):
    return prepare([laid("steel", *things, seed=at)[0] for at, things in enumerate(scenes)], roi)


def prepare(images, roi=None, reuse=True):
    follower = ObjectFollower(Source(Kind.VIDEO, "", "clip"), Regions.of(roi, PlainFinder(None)), 32, None, reuse=reuse)
    return [follower.prepare(Frame(image, "clip", index, index / 30)) for index, image in enumerate(images)]


def test_still_objects_keep_their_boxes_and_numbers():
    frames = prepare([laid("steel", CAN, GEAR, seed=seed)[0] for seed in range(20)], reuse=False)
    assert all(crops.tracks == [1, 2] and crops.boxes == frames[0].boxes for crops in frames)


def test_still_objects_spare_the_network_until_one_is_swapped():
    frames = [laid("wood", CAN, GEAR, seed=seed)[0] for seed in range(10)]
    swapped = frames[0].copy()
    swapped[180:220, 135:165] = swapped[180:220, 135:165, ::-1]
    first, *same, recoloured = prepare([*frames, swapped])
    assert all(crops is first for crops in same)
    assert recoloured.images[0] is not first.images[0] and recoloured.images[1] is first.images[1]
    assert recoloured.tracks == [1, 2]


def test_a_removed_object_leaves_no_ghost_and_its_number_lapses():
    frames = follow([[CAN, GEAR], [GEAR], [CAN, GEAR], *[[GEAR]] * (PATIENCE + 1), [CAN, GEAR], []])
    assert [crops.tracks for crops in frames] == [[1, 2], [2], [1, 2], *[[2]] * (PATIENCE + 1), [2, 3], []]


def test_twins_that_pass_each_other_keep_their_numbers():
    frames = follow([("orange", x, 130), ("orange", 640 - x, 270)] for x in range(100, 560, 50))
    assert all(crops.tracks == [1, 2] and crops.boxes[0][1] < crops.boxes[1][1] for crops in frames)
    assert frames[-1].boxes[0][0] > 450


def test_the_search_stays_inside_the_boxes_and_counts_an_object_once():
    (crops,) = follow([[CAN, GEAR]], roi=[(330, 40, 640, 400), (300, 80, 600, 330)])
    assert len(crops.boxes) == 1
    assert iou(crops.boxes[0], laid("steel", GEAR)[1][0]) > 0.7


def test_each_video_has_its_own_tracks_and_photos_have_none(tiny, tmp_path):
    image = laid("steel", CAN, GEAR)[0]
    clips = [save_clip(tmp_path / name, [image] * 3) for name in ("a.mp4", "b.mp4")]
    assert [[each.track for each in result.predictions] for result in tiny.stream(*clips, find=True)] == [[1, 2]] * 6
    assert [each.track for each in tiny.predict_regions(image, find=True)] == [None, None]


def numbers(frames, outlined=lambda box: True):
    """The tracks in each frame of bare boxes, all of one colour."""
    tracker, image = Tracker(), np.zeros((400, 1000, 3), np.uint8)
    found = (
        [Detection(box, outline=Detection(box).polygon if outlined(box) else None) for box in boxes] for boxes in frames
    )
    return [
        {number: each.box for number, each in tracker.update(boxes, image, [(0, 0, 1000, 400)]).items()}
        for boxes in found
    ]


def test_twins_on_a_belt_that_moves_by_more_than_half_their_spacing_keep_their_numbers():
    lefts = [[x for x in range(20 + 70 * frame, 0, -120) if x < 940] for frame in range(30)]
    tracks = numbers([(x, 100, x + 60, 160) for x in row] for row in lefts)
    for frame, boxes in enumerate(tracks):
        assert all(box[0] == 20 + 70 * frame - 120 * (number - 1) for number, box in boxes.items())


def test_an_object_that_falls_apart_for_a_frame_stays_one_and_two_that_part_become_two():
    whole, pieces = [(100, 50, 140, 300)], [(100, 50, 140, 120), (110, 200, 135, 300)]
    assert numbers([whole, whole, pieces, whole]) == [{1: whole[0]}] * 4
    assert [len(each) for each in numbers([whole, *[pieces] * 5, whole])] == [1, 1, 1, 1, 2, 2, 1]


def test_two_objects_that_come_to_touch_stay_two():
    apart = [[(100 + 10 * at, 100, 160 + 10 * at, 160), (220, 100, 280, 160)] for at in range(6)]
    touching = [[(160 + 5 * at, 100, 280 + 5 * at, 160)] for at in range(40)]
    tracks = numbers(apart + touching)
    assert all(list(each) == [1, 2] for each in tracks)
    assert iou(tracks[-1][1], (355, 100, 415, 160)) > 0.9 < iou(tracks[-1][2], (415, 100, 475, 160))


def test_mere_boxes_that_prove_to_be_one_object_become_one():
    parts, whole = [(100, 50, 160, 170), (100, 180, 160, 300)], [(100, 50, 160, 300)]
    assert list(numbers([parts] * 9 + [whole] * 9, outlined=whole.__contains__)[-1].values()) == whole


def test_a_track_that_only_moves_keeps_its_picture_for_a_while():
    frames = follow([("can", 150 + 4 * at, 200)] for at in range(24))
    assert len({crops.boxes[0] for crops in frames}) > 8
    assert 3 <= len({id(crops.images[0]) for crops in frames}) <= 8
