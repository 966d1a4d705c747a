"""The real hub client, against a server on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from edgefsl import ModelError
from edgefsl_runtime.model.hub import Weights, import_hub

DATA = bytes(range(256)) * 40
WEIGHTS = Weights("someone/model", "c" * 40, hashlib.sha256(DATA).hexdigest(), 1, "")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """`body` is what it serves under the headers of `DATA`, or None for silence. `requests` lists their headers."""
    state, done = SimpleNamespace(body=DATA, requests=[], cache=tmp_path / "hub"), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.requests.append(str(self.headers))
            if state.body is None:
                done.wait()
                return
            self.send_response(200)
            for header in {"X-Repo-Commit": WEIGHTS.revision, "ETag": '"abc"', "Content-Length": len(DATA)}.items():
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(state.body or b"")

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address, constants = f"http://127.0.0.1:{server.server_port}", import_hub().constants
        settings = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(state.cache),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,  # another test may have imported the client first
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
            monkeypatch.setattr(f"huggingface_hub.file_download.{name}", value, raising=False)  # older ones copy it
        monkeypatch.setenv("HF_TOKEN", "hf_made_up")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield state
        done.set()
        server.shutdown()


def fetch():
    return WEIGHTS.fetch(remedy="Connect once.")


def test_weights_are_fetched_once_without_the_users_token(hub):
    assert fetch() == DATA
    assert hub.requests and "hf_made_up" not in str(hub.requests)
    hub.requests.clear()
    assert fetch() == DATA
    assert not hub.requests


def test_a_silent_network_is_asked_once(hub, monkeypatch):
    hub.body = None
    monkeypatch.setattr(import_hub().constants, "HF_HUB_ETAG_TIMEOUT", 0.2)
    with pytest.raises(ModelError, match=r"Timeout.*Connect once"):
        fetch()
    assert len(hub.requests) <= 1


@pytest.mark.parametrize("body", [DATA[:1000], DATA[::-1]], ids=["cut", "altered"])
def test_a_bad_download_is_refused_and_the_next_one_mends_it(hub, monkeypatch, body):
    monkeypatch.setattr("huggingface_hub.file_download.time", SimpleNamespace(sleep=lambda seconds: None))
    hub.body = body
    with pytest.raises(ModelError, match="Connect once"):
        fetch()
    hub.body = DATA
    assert fetch() == DATA


def test_offline_mode_is_named(hub, monkeypatch):
    monkeypatch.setattr(import_hub().constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="HF_HUB_OFFLINE"):
        fetch()
    assert not hub.requests


def test_a_cache_that_cannot_be_written_is_not_blamed_on_the_network(hub):
    hub.cache.touch()
    with pytest.raises(ModelError, match="HF_HOME"):
        fetch()
