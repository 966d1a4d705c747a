"""Objects' own fields, typed and from a sheet."""

import pytest
from selenium.webdriver import Keys

from tests.page import browsers
from tests.server.rig import eventually, picture


@pytest.fixture
def mug(server):
    server.enroll("mug", picture(1))
    server.service.recognizer.set_data("mug", note="two\r\nlines", old="x")
    return server


def test_fields_are_typed_shown_and_loaded_from_a_sheet(visit, mug, tmp_path):
    page = visit(mug, "phone")
    page.press(".object")
    page.press("Remove old")
    page.press("Add a field")
    page.keys("<i>sku", Keys.TAB, "00123")
    mug.enroll("mug", picture(1) // 2 * 2)
    page.sees_only("#sheet .view", "×", "×")
    page.keys(Keys.ENTER)
    page.sees_only("#data li", "<i>sku 00123", "note two lines")
    assert mug.get("gallery")["objects"][0]["data"] == {"<i>sku": "00123", "note": "two\r\nlines"}

    page.press("Fields")
    for content, outcome in (("price\n2", "needs a header row"), ("Name;note\nMUG;new\ncup;3", "Line 3: cup")):
        (tmp_path / "prices.csv").write_text(content)
        page.choose("Load a sheet", tmp_path / "prices.csv")
        page.sees(".sheet-outcome", outcome)
    page.sees("#data", "note new")
    page.press("Undo this sheet")
    page.sees("#data", "note two lines")


@pytest.mark.skipif(browsers.NAME == "webkit", reason="WebKit's driver cannot choose where downloads go")
def test_the_sheet_is_downloaded(visit, mug, downloads):
    page = visit(mug)
    page.sees("#rate", "fps")
    page.sees(".object", "mug")
    page.press("Fields")
    page.press("Download sheet")
    eventually(lambda: any("mug" in each.read_text(encoding="utf-8") for each in downloads.glob("objects.csv")))
