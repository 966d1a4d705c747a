import numpy as np
import pytest

from edgefsl_runtime.imaging import lettering
from edgefsl_runtime.imaging.lettering import can_draw, render_text


@pytest.mark.parametrize(
    ("first", "second"), [("苹果", "香蕉"), ("Käse", "Kase"), ("чай", "сыр"), ("تفاح", "موزة"), ("सेब", "आम")]
)
def test_other_scripts_are_drawn_as_letters(first, second):
    if not can_draw(first + second):
        pytest.skip("no font for this script; install fonts-noto-core and fonts-noto-cjk")
    drawn = render_text(first, 40)
    assert drawn.max() == 255 and drawn.shape[1] < 40 * len(first)
    assert not np.array_equal(drawn, render_text(second, 40))


def test_a_character_that_no_font_has_is_drawn_as_its_number(monkeypatch, caplog):
    monkeypatch.setattr(lettering, "_font_files", list)
    monkeypatch.setattr(lettering, "_font_for", lettering._font_for.__wrapped__)
    assert np.array_equal(render_text.__wrapped__("a苹", 30), render_text.__wrapped__("a[U+82F9]", 30))
    assert "fonts-noto" in caplog.text
