"""The server behind a real nginx, which reads the configuration in examples/."""

import getpass
import json
import socket
import ssl
import subprocess
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import httpx2
import pytest

from edgefsl.client import HttpClient
from edgefsl_runtime.sources.source import parse_source
from tests.pictures import save_photos
from tests.server.rig import NGINX, eventually, picture, png, private_certificate

EXAMPLE = Path(__file__).parents[2] / "examples" / "nginx.conf"
TOKEN = "s3cret+t0ken"

pytestmark = pytest.mark.skipif(NGINX is None, reason="nginx is not installed")


@pytest.fixture
def proxied(serve, tmp_path, monkeypatch):
    """Starts a server, and gives it as it is seen through nginx."""
    authority, certificate, key = private_certificate(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    with ExitStack() as running:

        def start(*cameras, path="/", host="$http_host"):
            server = serve(*cameras, token=TOKEN, names=["till.test"])
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            site = EXAMPLE.read_text()
            for theirs, ours in {
                "listen 443": f"listen 127.0.0.1:{port}",
                "/etc/ssl/edgefsl/certificate.pem": certificate,
                "/etc/ssl/edgefsl/key.pem": key,
                "http://127.0.0.1:8000/": server.url,
                "location / ": f"location {path} ",
                "Host $http_host": f"Host {host}",
            }.items():
                assert theirs in site
                site = site.replace(theirs, str(ours))
            folders = "".join(
                f"{each}_temp_path {each};" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
            )
            frame = f"daemon off; master_process off; user {getpass.getuser()}; pid pid; events {{}}"
            (tmp_path / "nginx.conf").write_text(f"{frame} http {{ {folders} access_log off;\n{site}}}")
            nginx = running.enter_context(subprocess.Popen([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]))
            running.callback(nginx.kill)
            eventually(lambda: (tmp_path / "pid").exists())
            url, trust = f"https://127.0.0.1:{port}{path}", ssl.create_default_context(cafile=authority)
            http = httpx2.Client(base_url=url, headers=server.http.headers, timeout=30, trust_env=False, verify=trust)
            return replace(server, url=url, http=running.enter_context(http))

        yield start


@pytest.mark.parametrize("path", ["/", "/till/"])
def test_uploads_events_and_video_pass(proxied, camera, tmp_path, path):
    server = proxied(camera, path=path)
    assert server.http.get("api/status", headers={"Authorization": ""}).status_code == 401
    assert "; secure" in server.http.post("api/session").headers["set-cookie"].lower()
    with server.http.stream("GET", "api/events") as events:
        assert server.enroll("mug", ("a.png", png(camera.image)[1] + bytes(3 * 2**20)))["views"] == 1
        heard = (json.loads(line[5:]) for line in events.iter_lines() if line.startswith("data:"))
        assert next(each for each in heard if each["event"] == "appeared")["label"] == "mug"
    with server.http.stream("GET", "api/cameras/0/video.mjpg") as video:
        assert next(video.iter_bytes()).startswith(b"--frame")
    assert "limit of 64 MB" in server.enroll("cup", ("a.png", bytes(65 * 2**20)), status=413)["error"]
    with closing(HttpClient(f"{server.url}#token={TOKEN}")) as client:
        [photo] = save_photos(tmp_path / "cup", [picture(3)])
        assert [each.views for each in client.enroll("cup", [parse_source(photo)])] == [1]
