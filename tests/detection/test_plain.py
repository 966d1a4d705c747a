import cv2
import numpy as np
import pytest

from edgefsl_runtime.detection.cutout import cut_out
from edgefsl_runtime.detection.plain import MOST_OBJECTS, locate
from tests.detection.scenery import laid
from tests.tables import SURFACES, iou, with_noise

RED, BLUE = (30, 30, 200), (200, 60, 30)


def plain(colour=200, *boxes):
    image = np.full((480, 640, 3), colour, np.uint8)
    for (x1, y1, x2, y2), paint in boxes:
        image[y1:y2, x1:x2] = paint
    return image


def assert_finds(image, boxes, least=0.7):
    found = [each.box for each in locate(image)]
    assert len(found) == len(boxes)
    assert all(iou(one, other) > least for one, other in zip(found, sorted(boxes), strict=True))


@pytest.mark.parametrize("surface", SURFACES)
def test_objects_are_found_on_each_surface(surface):
    assert_finds(*laid(surface, ("orange", 110, 110), ("can", 250, 280), ("dice", 400, 120), ("gear", 530, 270)), 0.5)


@pytest.mark.parametrize("surface", SURFACES)
def test_a_bare_surface_holds_nothing(surface):
    assert locate(laid(surface)[0]) == []


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (9, 9), (64, 64), (480, 640)])
def test_black_and_noise_hold_nothing(shape):
    rng, black = np.random.default_rng(0), np.zeros((*shape, 3), np.uint8)
    for image in (
        black,
        with_noise(black, rng, 10),
        with_noise(black + 120, rng, 25),
        rng.integers(0, 256, black.shape, np.uint8),
    ):
        assert locate(image) == []


@pytest.mark.parametrize(("ground", "paint"), [(240, 0), (240, 200), (128, 160), (20, 70)])
@pytest.mark.parametrize("left", [0, 200])
def test_a_grey_object_is_no_shadow(ground, paint, left):
    box = (left, 150, left + 200, 300)
    assert_finds(plain(ground, (box, paint)), [box])


@pytest.mark.parametrize("gain", [-0.4, 0.3])
def test_a_soft_shadow_or_a_patch_of_light_is_no_object(gain):
    patch = cv2.GaussianBlur(cv2.circle(np.zeros((480, 640), np.float32), (300, 220), 90, 1, -1), (0, 0), 12)
    assert locate((plain((120, 150, 180)) * (1 + gain * patch[..., None])).astype(np.uint8)) == []


def test_a_clear_bottle_across_the_horizon_is_one_object():
    image = plain((125, 133, 143), ((0, 320, 640, 480), (185, 198, 210)), ((0, 0, 20, 320), 15))
    image[180:420, 100:170] = image[180:420, 100:170] * (1.0, 0.9, 0.8)
    image[150:180, 120:150] = BLUE
    assert_finds(image, [(100, 150, 170, 420)])


def test_a_pale_pack_is_one_object_with_its_print():
    pack = (200, 100, 420, 380)
    assert_finds(plain(235, (pack, 215), ((230, 140, 390, 190), BLUE), ((270, 270, 330, 330), 0)), [pack])


def test_neighbours_stay_apart():
    left, right = (200, 200, 300, 300), (316, 200, 400, 300)
    assert_finds(plain(200, (left, RED), (right, BLUE)), [left, right])


def test_a_tray_and_the_end_of_the_table_are_surface():
    box = (280, 200, 360, 280)
    assert_finds(plain((60, 100, 150), ((30, 30, 610, 450), 200), (box, RED)), [box])
    assert_finds(plain(200, ((540, 0, 640, 70), BLUE), ((150, 465, 500, 480), 0), (box, RED)), [box])


def test_a_crowd_is_bounded():
    dots = [((x, y, x + 24, y + 24), RED) for x in range(30, 600, 60) for y in range(30, 440, 60)]
    assert len(dots) > len(locate(plain(200, *dots))) == MOST_OBJECTS


def test_a_cutout_keeps_the_object_and_drops_the_surface():
    box = (0, 150, 200, 300)
    frames = [plain(ground, (box, RED)) for ground in ((40, 90, 20), (230, 220, 210))]
    one, other = (cut_out(frame, locate(frame)[0], 96) for frame in frames)
    assert one.shape == (96, 96, 3)
    assert tuple(one[48, 48]) == RED
    assert tuple(one[0, 0]) == tuple(other[-1, -1]) == (128, 128, 128)
    assert cv2.absdiff(one, other).mean() < 5
