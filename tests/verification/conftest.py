import pytest

from edgefsl import Recognizer
from tests.pictures import photos


@pytest.fixture(scope="session")
def _shop_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "gallery.db"
    with Recognizer(gallery=path, device="cpu") as recognizer:
        recognizer.enroll_many({name: photos(name, 4) for name in ("can", "dice")})
    return path


@pytest.fixture
def shop(_shop_file, tmp_path):
    """A recogniser that knows `can` and `dice`, on the gallery that the command line uses too."""
    (tmp_path / "gallery.db").write_bytes(_shop_file.read_bytes())
    with Recognizer(gallery=tmp_path / "gallery.db", device="cpu") as recognizer:
        yield recognizer
