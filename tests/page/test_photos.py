"""Teaching from photos and folders."""

import json
import re
from importlib.resources import files

from edgefsl_runtime.sources.folders import SPLITS, SYSTEM_FOLDERS
from edgefsl_runtime.sources.photos import PHOTO_SUFFIXES
from tests.page import browsers
from tests.pictures import save_photos
from tests.server.rig import picture


def test_dropped_photos_are_not_added_to_the_last_object(visit, server, tmp_path):
    page = visit(server)
    page.type("#name", "lime")
    page.press("Hold to teach", seconds=0.5)
    page.sees("#report", "Enrolled lime")
    paths = save_photos(tmp_path, [picture(seed) for seed in range(2, 7)])
    page.drop(*paths) if browsers.NAME == "chromium" else page.choose("Add photos", *paths)
    page.sees("#sheet", "What do these photos show?")
    assert page.value("Its name") == ""
    page.keys("avocado\n")
    page.sees_only(".object", "avocado 5 views", "lime 1 view")


def test_a_refusal_keeps_the_photos_and_the_name(visit, server, tmp_path):
    server.enroll("banana", picture(2))
    [photo] = save_photos(tmp_path, [picture(3)])
    (broken := tmp_path / "broken.jpg").write_text("junk")
    page = visit(server, "phone")
    page.choose("Add photos", photo, broken)
    page.type("Its name", " \n")
    page.sees("#sheet .problem", "A name cannot be empty")
    page.type("Its name", "Ban ana\n")
    page.press("Cancel")
    assert page.value("Its name") == "Ban ana"
    page.press("Teach")
    page.press("The same: add to banana")
    page.sees("#report", "Skipped: Cannot read broken.jpg")
    page.sees_only(".object", "banana 2 views")


def test_every_broken_file_is_named(visit, server, tmp_path):
    for path in (paths := [tmp_path / f"{name}.jpg" for name in ("one", "two", "three")]):
        path.write_text("junk")
    page = visit(server)
    page.choose("Add photos", *paths)
    page.type("Its name", "mug\n")
    for path in paths:
        page.sees("#sheet .problem", path.name)


def test_a_dropped_folder_is_one_object_or_one_for_each_subfolder(visit, server, tmp_path):
    hidden = ("shop/.thumbnails", "shop/#recycle", "shop/cup/@eaDir")
    for seed, folder in enumerate(
        ("mug", "shop/cup", "shop/jug", "shop/jug/side", "set/train/a", "set/val/a", *hidden)
    ):
        save_photos(tmp_path / folder, [picture(seed)])
        (tmp_path / folder / "Thumbs.db").write_text("junk")
    (tmp_path / "shop" / "cup" / "clip.mp4").touch()
    page = visit(server)
    page.sees("#rate", "fps")
    page.drop(tmp_path / "set")
    page.sees("#notices", "Drop one of them")
    page.drop(tmp_path / "mug")
    page.press("Teach")
    page.sees_only(".object", "mug 1 view")
    page.drop(tmp_path / "shop")
    page.sees("#sheet", "Teach 2 objects")
    page.sees("#sheet", "Left out: shop/cup/clip.mp4")
    page.press("Teach")
    page.sees_only(".object", "cup 1 view", "jug 2 views", "mug 1 view")
    page.press(("#report button", "Undo"))
    page.press("Remove 2 objects")
    page.sees_only(".object", "mug 1 view")


def test_the_page_reads_a_folder_by_the_command_lines_lists():
    script = files("edgefsl_runtime.server.http").joinpath("static/teaching/files.js").read_text("utf-8")
    lists = {name: json.loads(items) for name, items in re.findall(r"const ([A-Z_]+) = (\[[^]]*\]);", script)}
    assert {f".{suffix}" for suffix in lists["PHOTO_SUFFIXES"]} == PHOTO_SUFFIXES
    assert set(lists["SYSTEM_FOLDERS"]) == SYSTEM_FOLDERS and tuple(lists["SPLITS"]) == SPLITS
