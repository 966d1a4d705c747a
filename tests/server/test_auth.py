import re
from contextlib import closing

import pytest

from edgefsl import InputError
from edgefsl.client import HttpClient
from edgefsl_runtime.server.http.listener import WebServer, kept_token
from tests.server.rig import picture

TOKEN = "s3cret-t0ken"


def test_everything_of_the_users_needs_the_token(serve, camera):
    server = serve(camera, token=TOKEN)
    [view] = server.enroll("mug", picture(2))["kept"]
    paths = server.http.get("openapi.json").json()["paths"]
    routes = [(method, re.sub("{.*}", "0", path)) for path in paths if path != "/healthz" for method in paths[path]]
    routes += [("get", path) for path in ("/", "/docs", "/openapi.json", f"/api/gallery/views/{view}.jpg")]
    del server.http.headers["Authorization"]
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é".encode()}):
        assert {server.http.request(*route, headers=headers).status_code for route in routes} == {401}
    assert server.http.get("healthz").status_code == 200
    assert server.http.get("api/cameras/0/snapshot.jpg", params={"token": TOKEN}).status_code == 200
    cookie = server.http.post("api/session", headers={"Authorization": f"Bearer {TOKEN}"}).headers["set-cookie"]
    assert "httponly" in cookie.lower() and "samesite=strict" in cookie.lower() and TOKEN not in cookie
    assert server.http.get(f"api/gallery/views/{view}.jpg").status_code == 200
    assert not any(TOKEN in server.http.get(path).text for path in ("/", "api/status", "metrics", "openapi.json"))


def test_foreign_hosts_and_origins_are_refused(server):
    server.enroll("mug", picture(2))
    for headers in (
        {"Host": "shop.example"},
        {"Host": "localhost.shop.example"},
        {"Host": "192.168.1.20"},
        {"Host": "[broken"},
        {"Host": "shop.example", "Origin": "http://shop.example"},
        {"Origin": "http://shop.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        server.post("gallery/undo", headers=headers, status=403)
        assert server.http.get("api/cameras/0/snapshot.jpg", headers=headers).status_code == 403
    assert server.names() == ["mug"]
    for headers in ({"Host": "localhost:9"}, {"Host": "[::1]:9"}, {"Origin": server.url.rstrip("/")}):
        assert server.get("status", headers=headers)
    assert server.http.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


@pytest.mark.parametrize("name", ["Till.example", "https://till.example:8443/"])
def test_a_name_can_be_allowed(serve, name):
    server = serve(token=TOKEN, names=[name])
    assert server.get("status", headers={"Host": "till.example", "Origin": "https://till.example"})
    assert server.http.get("api/status", headers={"Host": "other.example"}).status_code == 403


@pytest.mark.parametrize("options", [{"host": "0.0.0.0"}, {"names": ["till.example"]}, {"token": "two words"}])
def test_a_server_is_never_open_to_others_without_a_usable_token(options):
    with pytest.raises(InputError, match="token"):
        WebServer(**options)


def test_a_made_token_is_private_and_lasts(tmp_path):
    token = kept_token(tmp_path / "new" / "token")
    assert len(token) >= 20
    assert token == kept_token(tmp_path / "new" / "token") != kept_token(tmp_path / "other")
    assert (tmp_path / "other").stat().st_mode & 0o077 == 0


def test_only_the_pages_own_files_are_served(server):
    assert "default-src 'self'" in server.http.get("/").headers["content-security-policy"]
    assert server.http.get("static/main.js").headers["content-type"].startswith("text/javascript")
    assert server.http.get("static/%2e%2e/app.py").status_code == 404


def test_a_proxy_may_drop_the_port_if_the_browser_or_the_owner_vouches_for_it(serve):
    server = serve(token=TOKEN, names=["till.example", "http://scale.example:8080/"])
    page = {"Host": "till.example", "Origin": "https://till.example:8443"}
    assert server.get("status", headers={**page, "Sec-Fetch-Site": "same-origin"})
    assert server.get("status", headers={"Host": "scale.example", "Origin": "http://scale.example:8080"})
    assert server.get("status", headers={"Host": "till.example:443", "Origin": "https://till.example"})
    for headers in (
        page,
        {**page, "Sec-Fetch-Site": "same-site"},
        {"Host": "scale.example", "Origin": "http://scale.example:8081"},
        {"Host": "till.example:8443", "Origin": "https://till.example"},
        {"Host": "127.0.0.1:8000", "Origin": "https://other.example", "Sec-Fetch-Site": "same-origin"},
    ):
        refusal = server.post("gallery/undo", headers=headers, status=403)["error"]
        assert headers["Origin"] in refusal and "pass Host on unchanged, with its port" in refusal


def test_a_token_with_a_plus_works_in_a_link(serve):
    token = "+a+b/c=="
    server = serve(token=token)
    del server.http.headers["Authorization"]
    assert server.get(f"status?token={token}") and server.get("status", params={"token": token})
    assert "%26" in server.http.get("api/status?token=a&b").json()["error"]
    with closing(HttpClient(f"{server.url}#token={token}")) as client:
        assert client._ask("GET", "status")
