"""The totals, and drawing the line."""

import pytest

from tests.server.rig import COUNTED


def test_the_page_draws_the_line_and_resets_the_totals(visit, belt):
    server, send = belt
    page = visit(server, "phone")
    page.sees("#rate", "fps")
    page.press("Draw a line")
    assert page.is_in_sight("#picture")
    page.drag("#picture", (0.5, 0.1), (0.5, 0.9))
    page.sees("#counting .hint", "crosses the line")
    assert server.get("counts")["cameras"][0]["line"] == pytest.approx([320, 40, 320, 360], abs=3)
    assert page.texts("#line") and not page.texts("#selection")
    send("can")
    send("gear")
    page.sees_only("#totals li", f"{COUNTED} 1", "Unknown 1")
    page.press_twice("Reset")
    page.press("Reset to zero")
    page.sees_no("#totals li")
    page.press("Remove line")
    page.sees_no("#line")
    assert server.get("counts")["cameras"] == [{"camera": 0, "counts": {}, "unknown": 0, "line": None}]
