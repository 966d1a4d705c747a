"""`auto`, `light` and `accurate`, with the real weights."""

import shutil

import numpy as np
import pytest
import safetensors.numpy

from edgefsl import DeviceError, ModelError, Recognizer
from edgefsl_runtime.detection.learnt import accurate, light
from edgefsl_runtime.detection.plain import survey
from edgefsl_runtime.model import presets
from edgefsl_runtime.model.finders import store
from tests.backends.devices import device, host_cuda, host_tensorrt  # noqa: F401
from tests.detection.scenery import cluttered, laid
from tests.tables import SURFACES, iou

THINGS = ("can", 120, 200), ("orange", 320, 190), ("dice", 520, 210)
SCENE, BOXES = cluttered(*THINGS)


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    with Recognizer(gallery=(path := tmp_path_factory.mktemp("learnt") / "gallery.db"), device="cpu") as recognizer:
        for name in ("can", "gear", "dice"):
            for seed in (1, 2, 3):
                image, (box,) = cluttered((name, 300, 200), seed=seed)
                recognizer.enroll(name, image, roi=np.add(box, (-4, -4, 4, 4)))
    return path


@pytest.fixture(scope="module")
def auto(gallery):
    with Recognizer(gallery=gallery, device="cpu") as recognizer:
        yield recognizer


def labels_at(predictions, boxes):
    return [[each.label for each in predictions if iou(each.box, box) > 0.5] for box in boxes]


def test_in_clutter_taught_objects_are_named_and_an_untaught_one_is_boxed(auto):
    predictions = auto.predict_regions(SCENE, find=True)
    assert labels_at(predictions, BOXES) == [["can"], [None], ["dice"]]
    assert len(predictions) <= 5
    assert not any(each.label for each in auto.predict_regions(cluttered()[0], find=True))


def test_a_box_is_searched_by_itself(auto):
    predictions = auto.predict_regions(SCENE, roi=(400, 60, 640, 360), find=True)
    assert labels_at(predictions, BOXES) == [[], [], ["dice"]]


def test_objects_that_touch_on_a_plain_surface_are_told_apart(auto):
    image, boxes = laid("paper", ("orange", 200, 200), ("orange", 300, 220), ("can", 500, 200))
    assert len(survey(image)[0]) == 2
    predictions = auto.predict_regions(image, find=True)
    assert list(map(len, labels_at(predictions, boxes))) == [1, 1, 1]
    assert len(predictions) == 3


@pytest.mark.parametrize("surface", SURFACES)
def test_a_glance_does_for_a_plain_surface_only(auto, surface):
    regions = auto.regions(find=True)
    assert len(regions.glance(laid(surface, *THINGS)[0])) == 3
    assert regions.glance(SCENE) is None


def test_with_no_trunk_to_be_had_a_plain_surface_still_works(tiny_model, tmp_path, monkeypatch, caplog):
    def offline(preset):
        raise ModelError("Cannot fetch it.")

    monkeypatch.setenv("EDGEFSL_CACHE", str(tmp_path))
    monkeypatch.setattr(light, "load_model", offline)
    with Recognizer(tiny_model, device="cpu") as recognizer:
        assert [len(recognizer.predict_regions(laid("wood", *THINGS)[0], find=True)) for _ in range(2)] == [3, 3]
    assert caplog.text.count("only on a plain surface") == 1
    assert not store.owlvit_file().exists()


def test_a_copy_of_the_preset_is_its_trunk_on_every_backend(tmp_path, monkeypatch, device):  # noqa: F811
    shutil.copytree(presets.load_model("default").folder, tmp_path / "copy")
    monkeypatch.setenv("EDGEFSL_CACHE", str(tmp_path / "cache"))
    with Recognizer(tmp_path / "copy", device=device, finder="light") as recognizer:
        assert labels_at(recognizer.predict_regions(SCENE, find=True), BOXES) == [[None]] * 3
    assert not presets.is_cached(store.TRUNK)


def test_the_cascades_small_network_is_the_trunk_too():
    assert presets.PRESETS["accurate"] in store.WITH_TRUNK
    assert len({(presets.PRESET_FOLDER / name / "model.onnx").read_bytes() for name in store.WITH_TRUNK}) == 1
    assert len({presets.weights_of(name)[0] for name in store.WITH_TRUNK}) == 1


def test_a_graph_that_misses_its_reference_is_refused(tiny_model, tmp_path, monkeypatch):
    arrays = safetensors.numpy.load_file(store.BOX_HEAD_FILE)
    safetensors.numpy.save_file(arrays | {"out.weight": -arrays["out.weight"]}, tmp_path / "head")
    monkeypatch.setattr(light, "BOX_HEAD_FILE", tmp_path / "head")
    with Recognizer(tiny_model, device="cpu", finder="light") as recognizer, pytest.raises(DeviceError, match="refer"):
        recognizer.regions(find=True)


def test_accurate_is_pulled_and_names_them(gallery, edgefsl, monkeypatch):
    """The one test that fetches OWL-ViT."""
    edgefsl("models", "pull", store.OWLVIT_NAME)
    assert edgefsl("models", "list", "--json").records[-1]["cached"]
    with Recognizer(gallery=gallery, device="cpu", finder=store.owlvit_file().parent) as recognizer:
        assert labels_at(recognizer.predict_regions(SCENE, find=True), BOXES) == [["can"], [None], ["dice"]]
        # What its network overlooks on a plain surface is still boxed.
        monkeypatch.setattr(accurate, "_LEAST_BEST", 99.0)
        image, boxes = laid("steel", ("orange", 320, 200))
        assert labels_at(recognizer.predict_regions(image, find=True), boxes) == [[None]]
