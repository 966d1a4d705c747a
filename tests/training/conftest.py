from pathlib import Path

import pytest
import timm
import torch

from edgefsl.training.deploy import export_checkpoint
from edgefsl.training.run import train
from tests.training.generated import BASE, TEST, VALIDATION, small, write_classes


@pytest.fixture(autouse=True)
def one_thread():
    """These networks are so small that more threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def photos(tmp_path_factory) -> Path:
    return write_classes(tmp_path_factory.mktemp("photos"), BASE + VALIDATION + TEST, photos=20)


@pytest.fixture(scope="session")
def unseen(tmp_path_factory) -> Path:
    return write_classes(tmp_path_factory.mktemp("unseen"), BASE + TEST, photos=6, seed=1)


@pytest.fixture(scope="session")
def dynamic(photos, tmp_path_factory) -> Path:
    out = tmp_path_factory.mktemp("dynamic") / "dynamic.pt"
    train(photos, out, small(epochs=15, generator_epochs=3, batch=32), classes=BASE)
    return out


@pytest.fixture(scope="session")
def published(tmp_path_factory) -> str:
    """A timm backbone whose weights load as published ones do, with no network."""
    folder = tmp_path_factory.mktemp("published")
    torch.manual_seed(0)
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    return f"timm:local-dir:{folder}"


@pytest.fixture(scope="session")
def exported(dynamic, photos) -> Path:
    return export_checkpoint(dynamic, dynamic.with_name("model"), photos=photos).folder
