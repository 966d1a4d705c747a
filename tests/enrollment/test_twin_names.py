"""A name that is nearly another object's is pointed out before a second object is made."""

import pytest

from edgefsl import Recognizer, TwinNameError
from tests.pictures import save_photos, scene


def test_every_way_to_teach_refuses_a_twin_unless_told(tiny):
    tiny.enroll("banana", scene(1))
    session = tiny.start_enrollment()
    session.add(scene(2))
    for teach in (
        lambda **options: tiny.enroll("Banana", scene(2), **options),
        lambda **options: tiny.enroll_many({"kiwi": scene(3), "Banana": scene(2)}, **options),
        lambda **options: tiny.correct(scene(2), "Banana", **options),
        lambda **options: session.finish("Banana", **options),
    ):
        with pytest.raises(TwinNameError, match="allow_twin") as refusal:
            teach()
        assert (refusal.value.twin, tiny.labels) == ("banana", ["banana"])
        teach(allow_twin=True)
        assert {"Banana", "banana"} <= set(tiny.labels)
        tiny.undo()


def test_twins_that_exist_gain_views_and_travel_together(tiny, tiny_model, edgefsl, tmp_path):
    tiny.enroll_many({"banana": scene(1), "Banana": scene(2)}, allow_twin=True)
    assert tiny.enroll("Banana", scene(3)).shots == 2
    tiny.export_gallery(archive := tmp_path / "fruit.db")
    with Recognizer(tiny_model, other := tmp_path / "other.db", "cpu") as recognizer:
        assert len(recognizer.import_gallery(archive)) == 2
        recognizer.undo()
        recognizer.enroll("BANANA", scene(4))
    assert "--allow-twin" in edgefsl("gallery", "import", archive, "--gallery", other, status=1).err
    assert len(edgefsl("gallery", "import", archive, "--gallery", other, "--allow-twin", "--json").records) == 2


def test_folders_are_checked_against_each_other(tiny, tiny_model, edgefsl, tmp_path):
    for seed, name in enumerate(("green tea", "greentea")):
        save_photos(tmp_path / "shop" / name, [scene(seed)])
    command = ("enroll", "--folders", tmp_path / "shop", "--model", tiny_model)
    assert "'green tea'" in edgefsl(*command, status=1).err
    assert tiny.labels == []
    assert len(edgefsl(*command, "--allow-twin", "--json").records) == 2
