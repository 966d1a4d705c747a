from edgefsl_runtime.detection.plain import PlainFinder
from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.detection.tracking import PATIENCE
from edgefsl_runtime.pipeline.motion_gate import MotionGate
from edgefsl_runtime.sources.frames import Frame
from tests.detection.scenery import laid
from tests.pictures import save_clip
from tests.tables import iou

CAN, GEAR = ("can", 150, 200), ("gear", 480, 200)


def follow(scenes, roi=None):
    return prepare([laid("steel", *things, seed=at)[0] for at, things in enumerate(scenes)], roi)


def prepare(images, roi=None):
    gate = MotionGate(Regions.of(roi, PlainFinder(None)).following(), 32)
    return [gate.prepare(Frame(image, "clip", index, index / 30)) for index, image in enumerate(images)]


def test_still_objects_keep_their_boxes_and_numbers():
    regions = Regions.of(None, PlainFinder(None)).following()
    frames = [regions.prepare(laid("steel", CAN, GEAR, seed=seed)[0], (640, 400), 32) for seed in range(20)]
    assert all(crops.tracks == [1, 2] and crops.boxes == frames[0].boxes for crops in frames)


def test_still_objects_spare_the_network_until_one_is_swapped():
    frames = [laid("wood", CAN, GEAR, seed=seed)[0] for seed in range(5)]
    swapped = frames[0].copy()
    swapped[180:220, 135:165] = swapped[180:220, 135:165, ::-1]
    first, *same, recoloured = prepare([*frames, swapped])
    assert all(crops is first for crops in same)
    assert recoloured is not first and recoloured.tracks == [1, 2]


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
