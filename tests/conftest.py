import json
import logging
from dataclasses import dataclass

import pytest
from click.testing import CliRunner

from edgefsl import Recognizer
from edgefsl.cli.main import cli
from edgefsl_runtime.backends.ort.session import import_onnxruntime
from tests.tiny import make_tiny_cascade, make_tiny_model

import_onnxruntime()  # with its telemetry off, before any test imports it plainly


@pytest.fixture(autouse=True)
def _private_gallery(monkeypatch, tmp_path):
    """No test may touch the user's own gallery or settings."""
    monkeypatch.setenv("EDGEFSL_GALLERY", str(tmp_path / "gallery.db"))
    monkeypatch.delenv("EDGEFSL_MODEL", raising=False)
    monkeypatch.setenv("EDGEFSL_DEVICE", "cpu")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def tiny_cascade(tmp_path_factory):
    return make_tiny_cascade(tmp_path_factory.mktemp("models") / "cascade")


@pytest.fixture
def tiny(tiny_model, tmp_path):
    """A recogniser with the tiny model, on the gallery that the command line uses too."""
    with Recognizer(tiny_model, tmp_path / "gallery.db", "cpu") as recognizer:
        yield recognizer


@pytest.fixture
def recognizer():
    """A recogniser with the real default model, which is fetched on first use, and a gallery in memory."""
    with Recognizer(device="cpu") as recognizer:
        yield recognizer


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def edgefsl(caplog):
    """Runs the command line in this process, and asserts its exit status."""

    def run(*arguments, status=0):
        caplog.clear()
        with caplog.at_level(logging.INFO, "edgefsl_runtime"):
            result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return Outcome(result.exit_code, result.stdout, result.stderr + caplog.text)

    return run
