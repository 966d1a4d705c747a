import pytest

from edgefsl_export import export_model
from edgefsl_runtime.imaging.synthetic import everyday_scenes
from tests.export.networks import MEAN, STD, cnn, vit_model  # noqa: F401
from tests.pictures import save_photos


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return save_photos(tmp_path_factory.mktemp("photos"), everyday_scenes(40, 64, seed=5))[0].parent


@pytest.fixture(scope="session")
def cnn_report(tmp_path_factory, photos):
    return export_model(cnn(), tmp_path_factory.mktemp("cnn") / "model", size=32, mean=MEAN, std=STD, photos=photos)
