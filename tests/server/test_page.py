import io
import itertools

import numpy as np
import pytest
from playwright.sync_api import expect

from edgefsl_runtime.sources.photos import read_photo
from tests.detection.waved import waved
from tests.server.rig import HARD_NAMES, FakeCamera, eventually, picture, png

PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_holding_the_button_teaches_and_the_gallery_can_be_edited(visit, server, camera):
    page = visit(server.url)
    expect(page.locator("#label")).to_have_text("Unknown")
    expect(page.locator("#rate")).to_contain_text("fps on cpu")
    page.fill("#name", "<b>x</b>")
    page.click("#hold", delay=700)
    expect(page.locator("#report")).to_contain_text("Enrolled <b>x</b>")
    expect(page.locator("#report img")).to_have_js_property("naturalWidth", 320)
    expect(page.locator("#label")).to_have_text("<b>x</b>")
    expect(page.locator("#candidates li")).to_have_text("<b>x</b>1.00")
    expect(page.locator("#events")).to_contain_text("<b>x</b>appeared")
    expect(page.locator("#warnings")).to_contain_text("<b>x</b> has only 1 view")

    files = [{"name": f"{seed}.png", "mimeType": "image/png", "buffer": png(picture(seed))[1]} for seed in (2, 3)]
    page.set_input_files("#photos", files)
    expect(page.locator(".object")).to_contain_text("3 views")
    page.click(".object")
    button(page, "Remove this view").first.click()
    expect(page.locator("#sheet .view")).to_have_count(2)
    page.get_by_label("New name").fill("苹果")
    button(page, "Rename").click()
    page.locator(".object", has_text="苹果").click()
    button(page, "Forget").click()
    expect(page.locator(".object")).to_have_count(0)
    button(page, "Undo forget 苹果").click()
    expect(page.locator(".object")).to_have_text("苹果2 views")

    camera.image = None
    expect(page.locator("#curtain")).to_contain_text("desk is unplugged")
    expect(page.locator("#label")).to_have_text("No picture")
    expect(page.locator("#hold")).to_be_disabled()


@pytest.mark.parametrize("options", [{}, PHONE])
def test_undo_asks_before_many_objects_go_and_redo_brings_them_back(visit, server, options):
    recognizer = server.service.recognizer
    recognizer.enroll_many({f"object {seed}": picture(seed) for seed in range(3)})
    recognizer.enroll("last", picture(4))
    page, questions = visit(server.url, **options), []
    page.on("dialog", lambda it: (questions.append(it.message), it.accept() if questions[1:] else it.dismiss()))
    button(page, "Undo enroll last").click()
    with page.expect_event("dialog"):
        button(page, "Undo enroll 3 objects").click()
    assert (len(server.names()), "removes 3 objects" in questions[0]) == (3, True)
    button(page, "Undo enroll 3 objects").click()
    expect(page.locator(".object")).to_have_count(0)
    expect(page.locator("#undo")).to_be_disabled()

    recognizer.enroll("between", picture(5))
    expect(page.locator(".object")).to_have_count(1)
    button(page, "Redo enroll 3 objects").click()
    expect(page.locator(".object")).to_have_count(4)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    button(page, "Redo enroll last").click()
    expect(page.locator(".object")).to_have_count(5)
    expect(page.locator("#redo")).to_be_hidden()


def test_on_a_phone_a_box_a_sighting_and_a_correction_each_teach(visit, serve, camera):
    server = serve(camera, FakeCamera(np.hstack([picture(2), picture(3)]), "shelf"), token="t0ken")
    names = [*HARD_NAMES, "long" * 50]
    server.service.recognizer.enroll_many({name: picture(seed) for seed, name in enumerate(names, 20)})
    page = visit(f"{server.url}#token=t0ken", **PHONE)
    expect(page.locator(".object b")).to_have_text(sorted(names))
    assert page.url == server.url
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for part in ("#stage", "#hold"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)

    page.fill("#name", "mug")
    page.locator(".sighting", has=page.get_by_alt_text("Something seen by desk")).get_by_text("It's mug").tap()
    expect(page.locator("#label")).to_have_text("mug")
    button(page, "Wrong?").tap()
    page.get_by_label("Its right name").fill("cup")
    button(page, "Teach").tap()
    expect(page.locator("#report")).to_contain_text("Enrolled cup")

    page.locator(".tile").last.tap()
    expect(page.locator("#video")).to_have_js_property("width", 640)
    page.locator("#picture").scroll_into_view_if_needed()
    area = page.locator("#picture").bounding_box()
    page.mouse.move(area["x"] + area["width"] / 2, area["y"] + 0.2)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] + 5, area["y"] + area["height"] + 5, steps=2)
    page.mouse.up()
    page.fill("#name", "right half")
    button(page, "Teach this box").tap()
    expect(page.locator("#report")).to_contain_text("Enrolled right half")
    assert server.predict(picture(3))[0]["label"] == "right half"


def test_dropped_photos_are_taught_after_signing_in(visit, serve):
    server = serve(token="t0ken", names=["till.test"])
    page = visit(server.url.replace("127.0.0.1", "till.test"))
    for token, part, text in (("wrong", "#sign-in", "not the token"), ("t0ken", "#curtain", "only to a secure page")):
        page.fill("#token", token)
        button(page, "Sign in").click()
        expect(page.locator(part)).to_contain_text(text)
    drop = """bytes => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "mug.png"));
        dataTransfer.items.add(new File(["junk"], "notes.txt"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    page.evaluate(drop, list(png(picture(2)[::4, ::4])[1]))
    page.get_by_label("Its name").fill("mug")
    page.keyboard.press("Enter")
    expect(page.locator("#report")).to_contain_text("Skipped: Cannot read notes.txt")
    assert server.names() == ["mug"]
    page.click("#api-link")
    expect(page.locator("#routes")).to_contain_text("/api/predict")


def test_with_no_source_the_browser_lends_its_camera(visit, serve):
    server = serve()
    page = visit(server.url)
    button(page, "Use this device's camera").click()
    expect(page.locator("#label")).to_have_text("Unknown")
    page.fill("#name", "pattern")
    page.click("#hold", delay=500)
    expect(page.locator("#candidates")).to_contain_text("pattern")
    assert eventually(server.names) == ["pattern"]


def test_many_cameras_and_objects_cost_the_page_only_what_it_shows(visit, serve, camera):
    down = [FakeCamera(None, f"down {number}") for number in range(8)]
    server = serve(camera, *down, FakeCamera(picture(2), "out of sight"))
    objects = [{"name": f"object {number}", "views": [], "negatives": []} for number in range(10_000)]
    page, asked = visit(server.url), []
    page.route("**/api/gallery", lambda route: route.fulfill(json={**server.get("gallery"), "objects": objects}))
    page.reload()
    page.on("request", lambda request: asked.append(request.url.partition("/api/")[2]))
    expect(page.locator("#count")).to_have_text("120 of 10000")
    page.fill("#name", "ject 999")
    expect(page.locator("#names option")).to_have_count(11)
    page.fill("#search", "9999")
    expect(page.locator(".object b")).to_have_text("object 9999")
    expect(page.locator(".tile canvas").first).to_have_js_property("height", 200)
    expect(page.locator(".tile").nth(1)).to_have_text("1 · offline")
    assert {path.split("/")[1] for path in asked if path.startswith("cameras/")} == {"0"}
    button(page, "Check").click()
    expect(page.locator("#toast")).to_have_text("Nothing to mend.")


def test_a_twin_name_is_pointed_out_and_can_be_insisted_on(visit, server):
    server.enroll("banana", picture(2))
    page = visit(server.url)
    page.fill("#name", "Banana")
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.click("#hold", delay=500)
    expect(page.locator("#toast")).to_contain_text("nearly the same name as 'banana'")
    assert server.names() == ["banana"]
    page.on("dialog", lambda dialog: dialog.accept())
    page.click("#hold", delay=500)
    expect(page.locator("#report")).to_contain_text("Enrolled Banana")
    page.fill("#name", "BANANA")
    page.set_input_files("#photos", [{"name": "a.png", "mimeType": "image/png", "buffer": png(picture(3))[1]}])
    expect(page.locator("#report")).to_contain_text("Enrolled BANANA")


def test_a_waved_object_is_shown_outlined_and_a_still_one_gets_advice(visit, server, camera):
    page, frames = visit(server.url), itertools.cycle(waved("ball"))
    page.fill("#name", "ball")
    page.click("#hold", delay=1000)
    expect(page.locator("#report.risky")).to_contain_text("move it from side to side")
    button(page, "Undo").first.click()
    camera.image = next(frames)
    page.click("#hold")
    while page.locator("#hold.recording").count():
        camera.image = next(frames)
        page.wait_for_timeout(100)
    expect(page.locator("#report:not(.risky)")).to_contain_text("Enrolled ball")
    shown = read_photo(io.BytesIO(server.http.get(page.locator("#report img").first.get_attribute("src")).content))
    assert shown[:, :40].min() > 140 > next(frames)[:, :40].min()


@pytest.mark.parametrize("options", [{}, PHONE], ids=["desk", "phone"])
def test_fields_are_typed_shown_and_loaded_from_a_sheet(visit, server, options, tmp_path):
    recognizer = server.service.recognizer
    recognizer.enroll("mug", picture(1))
    recognizer.set_data("mug", note="two\r\nlines", old="x")
    page = visit(server.url, **options)
    page.click(".object")
    button(page, "Remove old").click()
    button(page, "Add a field").click()
    page.keyboard.type("<i>sku")
    page.keyboard.press("Tab")
    page.keyboard.type("00123")
    page.screenshot(path=tmp_path / "form.png")
    page.keyboard.press("Enter")
    expect(page.locator("#data li")).to_have_text(["<i>sku 00123", "note two lines"])
    assert server.http.get("/api/gallery").json()["objects"][0]["data"] == {"<i>sku": "00123", "note": "two\r\nlines"}
    page.screenshot(path=tmp_path / "answer.png", full_page=True)

    button(page, "Fields").click()
    with page.expect_download() as download:
        button(page, "Download sheet").click()
    assert "'00123" in download.value.path().read_text(encoding="utf-8")
    for content, outcome in ((b"price\n2", "needs a header row"), (b"Name;note\nMUG;new\ncup;3", "Line 3: cup")):
        with page.expect_file_chooser() as chooser:
            button(page, "Load a sheet").click()
        chooser.value.set_files({"name": "prices.csv", "mimeType": "text/csv", "buffer": content})
        expect(page.locator(".sheet-outcome")).to_contain_text(outcome)
    expect(page.locator("#data")).to_contain_text("note new")
    page.screenshot(path=tmp_path / "sheet.png")
    button(page, "Undo this sheet").click()
    expect(page.locator("#data")).to_contain_text("note two lines")
