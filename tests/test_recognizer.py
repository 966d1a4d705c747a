"""Recognition with the real default model, on rendered objects."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from edgefsl import EdgeFSLError, InputError, ModelError, Recognizer
from edgefsl.demo import belt
from tests.pictures import photos, save_clip, save_photos, scene
from tests.tables import lay, table


def labels(recognizer, images):
    return [prediction.label for prediction in recognizer.predict_batch(images)]


def disc(colour, x=200):
    return cv2.circle(np.full((300, 400, 3), 190, np.uint8), (x, 150), 80, colour, -1, cv2.LINE_AA)


@pytest.mark.parametrize("taught", [["can"], ["orange"], ["can", "orange", "dice"]])
@pytest.mark.parametrize("shots", [1, 4])
def test_taught_objects_are_named_and_nothing_else_is(recognizer, taught, shots):
    for name in taught:
        recognizer.enroll(name, photos(name, shots))
    noise = np.random.default_rng(0).integers(0, 256, (400, 640, 3), np.uint8)
    others = [*photos("gear"), *photos(None, 1), np.zeros_like(noise), noise, scene(1, 256)]

    assert labels(recognizer, others) == [None] * len(others)
    for name in taught:
        assert labels(recognizer, photos(name, seed=1)) == [name] * 3


@pytest.mark.parametrize("shots", [1, 5])
@pytest.mark.parametrize("surface", ["steel", "cloth"])
def test_a_small_lone_object_does_not_name_others_of_its_size(recognizer, surface, shots):
    def balls(colour, places):
        y, x = np.mgrid[-1:1:44j, -1:1:44j]
        shaded = (1 - 0.35 * np.hypot(x + 0.3, y + 0.3))[..., None] * colour
        ball = np.dstack([shaded, 255 * (np.hypot(x, y) < 1)]).astype(np.uint8)
        images = [table(surface, np.random.default_rng(0)) for _ in places]
        for image, place in zip(images, places, strict=True):
            lay(image, ball, place)
        return images

    orange, others, places = (20, 130, 255), [(230, 110, 20), (60, 200, 40)], [(260, 160), (400, 250)]
    recognizer.enroll("orange", balls(orange, [(200 + 60 * shot, 220 - 20 * shot) for shot in range(shots)]))
    assert labels(recognizer, balls(orange, places)) == ["orange"] * 2
    assert labels(recognizer, [image for colour in others for image in balls(colour, places)]) == [None] * 4


def test_every_route_agrees_on_colours(recognizer, tmp_path):
    colours = {"red": (30, 30, 220), "blue": (220, 30, 30)}
    for name, colour in colours.items():
        recognizer.enroll(name, save_photos(tmp_path / name, [disc(colour, 180), disc(colour, 220)]))
    for name, colour in colours.items():
        array = disc(colour)
        (path,) = save_photos(tmp_path / "query", [array])
        direct = recognizer.predict(array)
        assert direct.label == name
        for route in (path, str(path), Image.fromarray(array[..., ::-1]), np.asfortranarray(array)):
            assert recognizer.predict(route) == direct
        (result,) = recognizer.stream(save_clip(tmp_path / "clip.mp4", [array]))
        assert result.predictions[0].label == name
        assert result.predictions[0].score == pytest.approx(direct.score, abs=0.1)


def test_the_same_pack_in_two_colours_is_told_apart(recognizer):
    def blue(images):
        return [image[..., ::-1].copy() for image in images]

    reports = recognizer.enroll_many({"red can": photos("can"), "blue can": blue(photos("can"))})
    assert [each.at_risk for each in reports] == [(), ()]
    queries = photos("can", seed=1)
    assert labels(recognizer, [*queries, *blue(queries)]) == ["red can"] * 3 + ["blue can"] * 3


def test_a_plain_colour_can_be_taught(recognizer):
    red, blue = (np.full((64, 64, 3), colour, np.uint8) for colour in ((0, 0, 255), (255, 0, 0)))
    recognizer.enroll_many({"red": red, "blue": blue})
    assert labels(recognizer, [red, blue]) == ["red", "blue"]


def test_a_bare_surface_matches_nothing_and_the_label_does_not_follow_it(recognizer):
    def on(surface, images):
        bare = photos(None, 1)[0]
        return [
            np.where((cv2.absdiff(image, bare) > 30).any(axis=2, keepdims=True), image, surface) for image in images
        ]

    grain = np.sin(np.arange(belt.HEIGHT) / 3)[:, None, None] * 14 + np.zeros((1, belt.WIDTH, 1))
    wood, steel = (grain + np.array([70, 120, 170])).astype(np.uint8), (grain / 4 + np.full(3, 170)).astype(np.uint8)
    recognizer.enroll_many({"can": on(wood, photos("can")), "gear": on(steel, photos("gear"))})

    assert labels(recognizer, [wood, steel]) == [None, None]
    assert set(labels(recognizer, on(steel, photos("can", seed=1)))) <= {"can", None}
    assert set(labels(recognizer, on(wood, photos("gear", seed=1)))) <= {"gear", None}


def test_negatives_rule_out_one_object_or_all(recognizer):
    def repainted(images):
        return [cv2.addWeighted(image, 0.5, image[..., ::-1], 0.5, 0) for image in images]

    recognizer.enroll_many({"can": photos("can"), "dice": photos("dice")})
    look_alike = repainted(photos("can", 1, seed=1))
    assert labels(recognizer, look_alike) == ["can"]
    recognizer.enroll_negative("dice", repainted([*photos("can", 6, seed=1), *photos("can", 3, seed=2)]))
    assert labels(recognizer, look_alike) == ["can"]
    for owner in ("can", None):
        recognizer.enroll_negative(owner, repainted(photos("can")))
        assert labels(recognizer, [*look_alike, *photos("can", 1, seed=1)]) == [None, "can"]
        recognizer.undo()


def test_threshold_and_strictness_move_the_line(tmp_path):
    with Recognizer(gallery=tmp_path / "g.db") as recognizer:
        recognizer.enroll("can", photos("can"))
    fading = [
        cv2.addWeighted(photos("can")[0], 1 - share, photos("gear")[0], share, 0) for share in np.linspace(0, 1, 20)
    ]

    def named(**options):
        with Recognizer(gallery=tmp_path / "g.db", **options) as recognizer:
            return sum(label is not None for label in labels(recognizer, fading))

    assert named(threshold=-1) == 20 > named(strictness=0) > named() > named(strictness=1) > named(threshold=1) == 0


def test_an_empty_gallery_gives_a_well_formed_answer(tiny):
    tiny.enroll("last", scene(0))
    assert len(tiny.predict(scene(0)).candidates) == 1
    tiny.forget("last")
    record = json.loads(json.dumps(tiny.predict(scene(0)).to_dict(), allow_nan=False))
    nothing = {"label": None, "status": "unknown", "confidence": 0, "score": 0, "candidates": [], "data": {}}
    assert record == {**nothing, "box": [0, 0, 64, 64]}
    assert tiny.predict_batch([]) == []
    assert tiny.embed([]).shape == (0, 48)


def test_embeddings_are_unit_float32_whatever_the_batch(tiny):
    images = [scene(seed) for seed in range(7)]
    embeddings = tiny.embed(images)
    assert embeddings.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(tiny.embed(np.stack(images[:2])), embeddings[:2], atol=1e-6)
    np.testing.assert_allclose(tiny.embed(images[0]), embeddings[:1], atol=1e-6)


def test_a_generator_may_reuse_its_array(tiny):
    def frames():
        buffer = np.zeros((64, 64, 3), np.uint8)
        for image in images:
            buffer[:] = image
            yield buffer

    images = [scene(seed) for seed in range(20)]
    np.testing.assert_allclose(tiny.embed(frames()), tiny.embed(images), atol=1e-6)


def test_boxes_are_answered_one_by_one_and_clipped(tiny):
    tiny.enroll_many({"left": scene(0), "right": scene(1)})
    frame = np.hstack([scene(0), scene(1)])
    predictions = tiny.predict_regions(frame, roi=np.array([[-5, 0, 64, 64], [64.2, 0, 999, 64]]))
    assert [(each.label, each.box) for each in predictions] == [("left", (0, 0, 64, 64)), ("right", (64, 0, 128, 64))]
    assert tiny.predict_regions(frame, roi=np.zeros((0, 4))) == []


@pytest.mark.parametrize(
    "image", [None, b"bytes", np.zeros((0, 0, 3), np.uint8), np.zeros((3, 8, 8), np.uint8), "no.jpg"]
)
def test_a_bad_image_raises_our_error(tiny, image):
    with pytest.raises(EdgeFSLError):
        tiny.predict(image)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"device": "gpu"}, InputError, "auto, cpu"),
        ({"model": "defualt"}, ModelError, "Did you mean 'default'"),
        ({"model": "shop.db"}, ModelError, "gallery="),
        ({"weights": "attention"}, ModelError, "no weight generator"),
        ({"weights": "best"}, InputError, "imprint"),
        ({"threshold": float("nan")}, InputError, "cosine"),
        ({"strictness": 2}, InputError, "0 to 1"),
        ({"candidates": 0}, InputError, "at least 1"),
    ],
)
def test_bad_options_are_explained(tiny_model, options, error, message):
    with pytest.raises(error, match=message):
        Recognizer(**{"model": tiny_model, **options})


def test_a_closed_recogniser_says_so(tiny):
    tiny.close()
    with pytest.raises(EdgeFSLError, match="closed"):
        tiny.predict(scene(0))


def test_recognition_does_not_import_torch(tiny_model):
    script = "import sys, numpy, edgefsl; edgefsl.Recognizer(sys.argv[1]).predict(numpy.zeros((9, 9, 3), 'u1'))"
    subprocess.run([sys.executable, "-c", f"{script}; assert 'torch' not in sys.modules", tiny_model], check=True)
