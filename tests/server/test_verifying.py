"""Confirming, testing and calibrating, over HTTP and on the page."""

import pytest
from playwright.sync_api import expect

from tests.pictures import photos, save_photos
from tests.server.rig import FakeCamera, png

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 390, "height": 720}, "is_mobile": True, "has_touch": True},
}
NEW = {name: photos(name, 4, seed=1) for name in ("can", "dice")}


def press(page, name):
    target = page.get_by_role("button", name=name, exact=True)
    target.tap() if page.evaluate("navigator.maxTouchPoints") else target.click()


@pytest.fixture
def shop(serve, recognizer):
    recognizer.enroll_many({name: photos(name) for name in NEW})
    return serve(FakeCamera(photos("dice")[0]), recognizer=recognizer)


def test_over_http(shop):
    files = [("images", png(image, f"{name}.png")) for name in NEW for image in NEW[name]]
    names = ["dice", *3 * ["can"], *4 * ["dice"]]
    report = shop.post("gallery/test", data={"names": names}, files=files)
    assert (report["misnamed"], report["mistakes"][0]["source"]) == (12.5, "can.png")
    shop.post("gallery/test", data={"names": names[1:]}, files=files, status=400)
    refusal = shop.post("gallery/calibration", data={"names": names, "max_wrong": 1}, files=files, status=400)
    assert "too few" in refusal["error"] and shop.get("status")["calibration"] is None
    shop.post("gallery/calibration", data={"names": names, "max_wrong": 45}, files=files)
    assert shop.get("status")["calibration"]["max_wrong"] == 45
    assert shop.http.delete("api/gallery/calibration").json() == {"removed": True}

    photo = {"image": png(photos("can")[0])}
    assert shop.post("correct", data={"right": "can"}, files=photo)[0]["confirmed"]
    shop.post("correct", files=photo, status=400)


@pytest.mark.parametrize("screen", SCREENS)
def test_a_near_tie_offers_its_candidates_and_a_tap_confirms_one(visit, serve, recognizer, screen):
    twin = "<b>tin</b> of peeled tomatoes, 400 g"
    recognizer.enroll_many({"can": photos("can"), twin: photos("can", seed=1), "dice": photos("dice")})
    ties = (each for each in photos("can", 8, seed=2) if recognizer.predict(each).status == "ambiguous")
    camera = FakeCamera(next(ties))
    page = visit(serve(camera, recognizer=recognizer).url, **SCREENS[screen])
    expect(page.locator("#label")).to_have_text("Which one is it?")
    expect(page.locator(".sighting small")).to_contain_text(twin)
    expect(page.locator("#boxes")).to_contain_text(" or ")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    press(page, twin)
    expect(page.locator("#toast")).to_contain_text(f"Learnt from this view of {twin}")
    expect(page.locator(".object", has_text=twin)).to_contain_text("4 views")

    camera.image = photos("dice")[0]
    expect(page.locator("#label")).to_have_text("dice")
    expect(page.locator("#confidence")).to_contain_text("% sure")
    press(page, "Right")
    expect(page.locator("#toast")).to_contain_text("dice")


@pytest.mark.parametrize("screen", SCREENS)
def test_the_page_tests_calibrates_and_shows_staleness(visit, shop, tmp_path, screen):
    for name, images in {**NEW, "other": photos("can", 1, seed=2)}.items():
        save_photos(tmp_path / "new" / name, images)
    page = visit(shop.url, **SCREENS[screen])
    press(page, "Test")
    with page.expect_file_chooser() as choosing:
        press(page, "Choose a folder")
    choosing.value.set_files(tmp_path / "new")
    expect(page.locator("#sheet")).to_contain_text("Named rightly100.0%")
    expect(page.locator("#sheet figure")).to_have_text("other: called can")
    expect(page.get_by_label("Right against wrong names")).to_have_js_property("width", 800)
    press(page, "Calibrate")
    expect(page.locator("#sheet .problem")).to_contain_text("too few")
    page.get_by_label("Most wrong names").fill("45")
    press(page, "Calibrate")
    expect(page.locator("#calibration.assured")).to_contain_text("at most 45% wrong")
    press(page, "Close")

    shop.enroll("gear", *photos("gear", 1))
    expect(page.locator("#calibration.stale")).to_contain_text("stale")
    expect(page.locator("#facts")).to_contain_text("calibration stale")
    press(page, "Test")
    press(page, "Remove calibration")
    expect(page.locator("#calibration")).to_contain_text("Not calibrated")
