"""Telling a nameless thing's other sides from other things, and remembering dismissals."""

import numpy as np

from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.server import appearances
from edgefsl_runtime.server.appearances import Appearance, DismissedFile
from tests.tiny import make_tiny_model

BELT = np.full((100, 100, 3), 90, np.uint8)
FRUIT = BELT.copy()
FRUIT[40:55, 40:55] = (0, 140, 255)


def look(degrees, picture=BELT):
    return Appearance.of(picture, np.float32([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]))


def test_sides_are_linked_but_not_far_nor_to_new_colours_nor_late(monkeypatch):
    thing = look(0)
    assert not thing.shows(look(44))
    assert thing.extend(look(25)) and thing.shows(look(44))
    assert not thing.shows(look(50)) and not thing.shows(look(44, FRUIT))
    monkeypatch.setattr(appearances, "_SETTLES_AFTER", -1)
    assert not thing.extend(look(-25))


def test_the_file_is_private_and_of_use_only_to_its_own_model(tiny, tmp_path, caplog):
    gallery, path = tmp_path / "shop.db", tmp_path / "shop.db.dismissed"
    DismissedFile(gallery, tiny.model).write([look(0), look(90, FRUIT)])
    assert [each.shows(look(80, FRUIT)) for each in DismissedFile(gallery, tiny.model).read()] == [False, True]
    assert path.stat().st_mode & 0o077 == 0
    assert DismissedFile(gallery, Model.load(make_tiny_model(tmp_path / "other", seed=1))).read() == []
    path.write_bytes(path.read_bytes()[:50])
    assert DismissedFile(gallery, tiny.model).read() == [] and "listed again" in caplog.text
