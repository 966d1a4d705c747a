import pytest

from tests.page import browsers
from tests.server.rig import NGINX, eventually
from tests.server.test_proxy import TOKEN, proxied  # noqa: F401

# ruff: noqa: F811


@pytest.mark.skipif(NGINX is None or browsers.NAME != "chromium", reason="needs nginx and Chromium")
@pytest.mark.parametrize(("path", "host"), [("/till/", "$http_host"), ("/", "$host")])
def test_the_page_signs_in_from_a_link_with_a_plus_and_lends_its_camera(proxied, browser, visit, path, host):
    server = proxied(path=path, host=host)
    browser.execute_cdp_cmd("Security.setIgnoreCertificateErrors", {"ignore": True})  # the test's own authority
    page = visit(f"{server.url.replace('127.0.0.1', browsers.INSECURE_HOST)}#token={TOKEN}")
    page.press("Use this device's camera")
    eventually(lambda: server.get("status")["cameras"][0]["frames"] > 3)
    page.press("Stop camera")
