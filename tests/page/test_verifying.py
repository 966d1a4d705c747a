"""Testing and calibrating the gallery."""

from tests.pictures import photos, save_photos
from tests.server.rig import NEW_PHOTOS


def test_the_page_tests_calibrates_and_shows_staleness(visit, shop, tmp_path):
    for name, images in {**NEW_PHOTOS, "other": photos("can", 1, seed=2)}.items():
        save_photos(tmp_path / "new" / name, images)
    page = visit(shop, "phone")
    page.press("Test")
    page.choose("Choose a folder", tmp_path / "new")
    page.sees("#sheet", "Named rightly 100.0%")
    page.sees_only("#sheet figure", "other: called can")
    page.until(lambda: page.look(".findings > canvas", "return element.width") == 800)
    page.press("Calibrate")
    page.sees("#sheet .problem", "too few")
    page.type("Most wrong names, in percent", "45\n")
    page.sees("#calibration.assured", "at most 45% wrong")
    page.press("Close")

    shop.enroll("gear", *photos("gear", 1))
    page.sees("#calibration.stale", "stale")
    page.sees("#facts", "calibration stale")
    page.press("Test")
    page.press("Remove calibration")
    page.sees("#calibration", "Not calibrated")
