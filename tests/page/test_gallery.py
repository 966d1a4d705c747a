"""The gallery: an object's sheet, undo, the search and the warnings."""

import re

from tests.page.hands import DOWN, UP
from tests.pictures import photos
from tests.server.rig import FakeCamera, picture


def test_a_messages_undo_brings_a_view_back_and_leaves_the_sheet_open(visit, server, screen):
    server.enroll("mug", picture(2), picture(3))
    page = visit(server, screen)
    page.press(".object")
    page.press_twice("Remove this view")
    page.sees_only("#sheet .view", "×")
    page.press(("#toast button", "Undo"))
    page.sees_only("#sheet .view", "×", "×")
    page.type("New name", "苹果\n")
    page.press((".object", "苹果"))
    page.press("Forget")
    page.sees_no(".object")
    page.press("Undo forget 苹果")
    page.sees_only(".object", "苹果 2 views")


def test_undo_asks_before_many_objects_go_and_redo_brings_them_back(visit, server):
    recognizer = server.service.recognizer
    recognizer.enroll_many({f"object {seed}": picture(seed) for seed in range(3)})
    recognizer.enroll("last", picture(4))
    page = visit(server)
    page.press_twice("Undo enroll last")
    page.press_twice("Undo enroll 3 objects")
    page.sees("#question", "removes 3 objects")
    page.press("Cancel")
    assert len(server.names()) == 3
    page.press("Undo enroll 3 objects")
    page.press("Remove 3 objects")
    page.sees_no(".object")
    page.press("Redo enroll 3 objects")
    page.press("Redo enroll last")
    page.sees_only("#count", "4")


def test_an_open_sheet_follows_another_users_changes(visit, server):
    server.enroll("mug", picture(2))
    page = visit(server)
    page.press(".object")
    page.sees_only("#sheet h2", "mug")
    server.post("gallery/rename", {"old": "mug", "new": "cup"})
    server.enroll("mug", picture(3))
    page.sees_only("#sheet h2", "cup")
    page.sees("#sheet", "it was called mug")
    page.press("Forget")
    page.sees_only(".object b", "mug")
    page.press(".object")
    forget = page.aim("Forget")
    server.post("gallery/forget", {"name": "mug"})
    page.sees("#sheet", "no longer in the gallery")
    page.gesture(forget, DOWN, UP)
    assert page.texts("#toast") == []


def test_the_search_overlooks_case_accents_and_hyphens(visit, server):
    names = ["Granny-Smith", "Crème brûlée", "Smørrebrød", *(f"other {number}" for number in range(6))]
    server.service.recognizer.enroll_many({name: picture(seed) for seed, name in enumerate(names)})
    page = visit(server)
    for typed, name in zip(("granny smith", "creme", "smorre"), names, strict=False):
        page.type("#search", typed)
        page.sees_only(".object b", name)
    page.type("#search", "kiwi")
    page.sees_no(".object")
    assert page.look("#objects", "return element.dataset.empty") == "No object matches “kiwi”."


def test_among_81_objects_warnings_are_in_sight_and_their_buttons_mend_them(visit, server):
    recognizer = server.service.recognizer
    tiny = {f"object {seed}": picture(seed)[::5, ::5] for seed in range(10, 88)}
    recognizer.enroll_many({**tiny, "a cup": picture(2), "a mug": picture(2) // 2 * 2, "a jug": 255 - picture(3)})
    page = visit(server, "phone")
    page.sees("#to-improve", "to improve")
    assert page.is_in_sight("#to-improve")
    page.press("#to-improve")
    assert page.is_in_sight("#sheet #warnings li")
    assert not any(re.search(r"--|`|cosine", each) for each in page.texts("#warnings li"))
    assert page.look("#warnings li", "return found.every((each) => each.querySelector('button'))")

    page.press("Join them")
    page.press("Join as a mug")
    page.sees((".object", "a mug"), "2 views")
    page.press("Add views")
    assert page.value("#name").startswith("a ") and page.is_in_sight("#hold")


def test_a_view_and_a_negative_that_were_slips_are_mended_from_their_warnings(visit, serve, recognizer):
    recognizer.enroll_many({"can": [*photos("can", 4), *photos("gear", 1, seed=3)], "dice": photos("dice")})
    recognizer.enroll_negative("dice", photos("dice", 6, seed=1))
    server = serve(FakeCamera(None), recognizer=recognizer)
    page = visit(server)
    page.press("Remove the view")
    page.sees((".object", "can"), "4 views")
    page.press("Forget what it is not")
    page.sees("#toast", "Forgot what dice is not")
    assert [each["negatives"] for each in server.get("gallery")["objects"]] == [[], []]


def test_many_cameras_and_objects_cost_the_page_only_what_it_shows(visit, serve, camera, monkeypatch):
    down = [FakeCamera(None, f"down {number}") for number in range(8)]
    server = serve(camera, *down, FakeCamera(picture(2), "out of sight"))
    [view] = server.enroll("mug", picture(1))["kept"]
    objects = {f"object {number}": ([view], []) for number in range(10_000)}
    monkeypatch.setattr(server.service.recognizer.gallery, "digests_by_name", objects.copy)
    page = visit(server)
    page.sees_only("#count", "120 of 10000")
    page.until(lambda: page.look(".tile canvas", "return element.height") == 200)
    asked = page.run("return performance.getEntriesByType('resource').map((each) => each.name)")
    assert {path.split("/")[5] for path in asked if "/cameras/" in path} == {"0"}
    page.sees(".tile", "down 0 offline")
    page.type("#search", "9999")
    page.sees_only(".object b", "object 9999")
    page.press("Check")
    page.sees("#sheet #warnings")
