"""The commands as users type them."""

import unicodedata
from pathlib import Path

import pytest

from edgefsl_runtime.sources.reader import read
from edgefsl_runtime.sources.source import parse_source
from tests.pictures import save_clip, save_photos, scene
from tests.tiny import make_tiny_model


@pytest.fixture
def shop(edgefsl, tiny_model, tmp_path):
    """Two objects taught from folders. Later commands take the model from the gallery."""
    for seed, name in enumerate(["mug", "苹果"]):
        save_photos(tmp_path / "shop" / name, [scene(seed), scene(seed)[:, ::-1]])
    reports = edgefsl("enroll", "--folders", tmp_path / "shop", "--model", tiny_model, "--json").records
    assert [(each["name"], each["views"], each["rival"]) for each in reports] == [
        ("mug", 2, "苹果"),
        ("苹果", 2, "mug"),
    ]
    return tmp_path / "shop"


def listed(edgefsl, *options):
    return {each["name"]: each["shots"] for each in edgefsl("gallery", "list", "--json", *options).records}


def test_predict_prints_a_line_for_each_photo_and_names_the_device(edgefsl, shop):
    (shop / "mug" / "broken.jpg").touch()
    outcome = edgefsl("predict", shop, "--json", "--candidates", 99)
    assert [each["source"] for each in outcome.records] == sorted(map(str, shop.rglob("*.png")))
    (prediction,) = outcome.records[0]["predictions"]
    assert list(prediction) == ["label", "status", "confidence", "score", "box", "candidates", "data"]
    assert (prediction["label"], prediction["box"], len(prediction["candidates"])) == ("mug", [0, 0, 64, 64], 2)
    assert "on cpu" in outcome.err and "broken.jpg" in outcome.err
    assert "like view" in edgefsl("predict", shop / "mug" / "000.png", "--explain").out
    for unusable in (shop / "mug" / "broken.jpg", shop / "missing.jpg", shop.parent / "gallery.db"):
        outcome = edgefsl("predict", unusable, shop / "苹果", "--json", status=1)
        assert len(outcome.records) == 2 and unusable.name in outcome.err


def test_run_answers_every_frame_and_region_and_saves_a_video(edgefsl, shop, tmp_path):
    clip = save_clip(tmp_path / "clip.mp4", [scene(0)] * 3 + [scene(1)] * 3, fps=10)
    records = edgefsl(
        "run", clip, "--json", "--roi", "0,0,64,64", "--roi=0,0,9,9", "--save", tmp_path / "out.mp4"
    ).records
    assert [(each["frame"], each["time"]) for each in records] == [(index, index / 10) for index in range(6)]
    assert [each["predictions"][0]["label"] for each in records] == ["mug"] * 3 + ["苹果"] * 3
    assert records[0]["predictions"][1]["box"] == [0, 0, 9, 9]
    assert len(list(read(parse_source(tmp_path / "out.mp4")))) == 6
    assert len(edgefsl("run", clip).out.splitlines()) == 2
    assert "overwrite a source" in edgefsl("run", clip, "--save", clip, status=1).err


def test_gallery_commands(edgefsl, shop, tmp_path):
    assert "Added 1 view to mug" in edgefsl("enrol", "mug", *save_photos(tmp_path / "more", [scene(5)])).out
    edgefsl("gallery", "rename", "mug", "cup")
    edgefsl("gallery", "forget", "苹果")
    assert listed(edgefsl) == {"cup": 3}
    assert "forget 苹果" in edgefsl("gallery", "undo").out
    assert "NEAREST RIVAL" in edgefsl("gallery", "check", "--sheet", tmp_path / "sheet.jpg").out
    view = edgefsl("predict", tmp_path / "more", "--explain", "--json").records[0]["predictions"][0]["views"][0]
    edgefsl("gallery", "forget", view["name"], "--view", view["view"][:8])
    edgefsl("enroll", "--empty", tmp_path / "more")
    edgefsl("gallery", "forget", "--empty")
    edgefsl("gallery", "export", tmp_path / "archive")
    assert "tiny-0" in edgefsl("gallery", "import", tmp_path / "archive", "--gallery", tmp_path / "second.db").err
    assert listed(edgefsl, "--gallery", tmp_path / "second.db") == {"cup": 2, "苹果": 2}

    other = make_tiny_model(tmp_path / "other", seed=1)
    assert "gallery reembed" in edgefsl("predict", shop, "--model", other, status=1).err
    edgefsl("gallery", "reembed", "--model", other)
    assert "tiny-1" in edgefsl("predict", shop).err


def test_a_tilde_that_the_shell_left_means_the_home_folder(edgefsl, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(shop)
    edgefsl("gallery", "check", "--sheet=~/sheet.png")
    edgefsl("gallery", "export", "~/archive.db")
    assert "already exists" in edgefsl("gallery", "export", "~/archive.db", status=1).err
    assert (tmp_path / "sheet.png").exists() and not (shop / "~").exists()


def test_folder_names_become_objects_intact(edgefsl, tiny_model, tmp_path):
    folders = ["Käse", unicodedata.normalize("NFD", "Käse"), "M6 #2+", "<b>x<b>", "=1+1", "苹果"]
    for seed, name in enumerate(folders):
        save_photos(tmp_path / "shop" / name, [scene(seed)])
    edgefsl("enroll", "--folders", tmp_path / "shop", "--model", tiny_model)
    assert listed(edgefsl) == {"Käse": 2, **dict.fromkeys(folders[2:], 1)}
    for each in edgefsl("run", tmp_path / "shop", "--json", "--save", tmp_path / "out.mp4").records:
        best = each["predictions"][0]["candidates"][0]["label"]
        assert best == unicodedata.normalize("NFC", Path(each["source"]).parent.name)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("enroll mug", 2, "NAME SOURCE"),
        ("enroll shop/mug/000.png shop/mug/001.png", 2, "NAME comes first"),
        ("enroll shop/mug/ shop/mug", 2, "NAME comes first"),
        ("enroll http://admin:secret@camera/video shop", 2, "NAME comes first"),
        ("predcit shop", 2, "Did you mean 'predict'"),
        ("predict 0", 1, "edgefsl run"),
        ("predict shop --roi 0.1,0.1,0.9,0.9", 2, "fractions"),
        ("enroll mug missing.jpg", 1, "no such file"),
        ("enroll mug shop --seconds 0", 2, "--seconds"),
        ("enroll --folders shop/mug", 1, "no subfolders"),
        ("predict shop --roi 1,2,3", 2, "four numbers"),
        ("predict shop --roi 5,5,5,9", 2, "no area"),
        ("predict shop --roi 500,5,600,9", 1, "outside the 64×64 frame"),
        ("predict shop --device gpu", 2, "auto, cpu"),
        ("predict shop --device cuda:99", 1, "--device cpu"),
        ("predict shop --model shop", 1, "not a model folder"),
        ("predict shop --gallery shop", 1, "not a file"),
        ("predict gallery.db", 1, "not a photo"),
        ("run shop --save out.gif", 1, ".mp4"),
        ("run 99", 1, "camera 99"),
        ("gallery forget cup", 1, "No object"),
        ("models pull best", 1, "default"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(edgefsl, shop, monkeypatch, arguments, status, message):
    monkeypatch.chdir(shop.parent)
    before = (shop.parent / "gallery.db").read_bytes()
    outcome = edgefsl(*arguments.split(), status=status)
    assert message in outcome.err and outcome.out == ""
    assert (shop.parent / "gallery.db").read_bytes() == before


def test_the_demo_names_what_it_taught_and_nothing_else(edgefsl, tmp_path):
    records = edgefsl("demo", "--out", tmp_path / "demo.mp4", "--json").records
    sightings = {
        each["shown"]: each["label"] for each in records if "shown" in each and each["agreeing"] == each["frames"]
    }
    assert sightings == {"can": "can", "orange": "orange", "dice": "dice", "gear": None}
    assert [path.name for path in tmp_path.iterdir()] == ["demo.mp4"]


def test_bench_models_and_doctor(edgefsl, shop):
    stages = edgefsl("bench", "--seconds", 0, "--objects", 2, "--json").records
    assert {"resize", "network", "predict"} < {each["stage"] for each in stages}
    assert listed(edgefsl) == {"mug": 2, "苹果": 2}
    assert "default" in {each["name"] for each in edgefsl("models", "list", "--json").records}
    assert "2 objects, 4 views" in edgefsl("doctor").out
