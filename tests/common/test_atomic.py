import os
from pathlib import Path

import pytest

from edgefsl_runtime.common.atomic import replacing


def test_a_folder_survives_an_interrupt_between_the_two_renames(tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    (tmp_path / "model" / "old").mkdir(parents=True)
    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "model") as new:
        new.mkdir()
    assert [path.name for path in tmp_path.rglob("*")] == ["model", "old"]


@pytest.mark.skipif(os.name == "nt", reason="needs a FIFO")
def test_a_fifo_or_device_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not an ordinary file"), replacing(tmp_path / "pipe") as new:
        new.touch()
    assert (tmp_path / "pipe").is_fifo()
