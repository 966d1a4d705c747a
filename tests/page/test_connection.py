"""Signing in, and a server that freezes, stops or changes its token."""

import time

import pytest

from tests.page import browsers
from tests.server.rig import FakeCamera, picture


def test_a_frozen_server_gets_a_notice_and_no_label(visit, server, relay):
    server.enroll("mug", picture(1))
    page = visit(link := relay(server))
    page.sees_only("#label", "mug")
    link.freeze()
    page.sees("#offline", "cannot be reached")
    assert (page.texts("#label"), page.texts(".box"), "".join(page.texts("#rate"))) == (["No picture"], [], "")
    link.thaw()
    page.sees_only("#label", "mug")
    page.sees_no("#offline")


def test_a_server_that_stops_takes_a_marked_box_with_it(visit, server, relay):
    server.enroll("mug", picture(1))
    page = visit(link := relay(server), "phone")
    page.mark((0.2, 0.2), (0.8, 0.8))
    link.stop()
    page.sees("#offline", "cannot be reached")
    assert page.is_in_sight("#offline") and (page.texts("#label"), page.texts("#selection")) == (["No picture"], [])


def test_after_the_token_has_changed_the_page_stays_locked(visit, serve, camera, relay):
    server = serve(camera, token="first")
    server.enroll("secret", picture(1))
    link = relay(server)
    page = visit(f"{link.url}#token=first")
    page.press(".object")
    assert page.browser.current_url == link.url
    link.lead_to(other := serve(FakeCamera(picture(2)), token="second"))
    page.sees("#sign-in", "--token")
    link.stop()
    page.type("Token", "second\n")
    page.sees("#sign-in", "cannot be reached")
    time.sleep(2.5)  # by when an unlocked page says that the server has gone
    assert page.texts("#live, dialog") == [] and "secret" not in page.run("return document.body.textContent")
    link.lead_to(other)
    page.type("Token", "wrong\n")
    page.sees("#sign-in", "not the token")
    page.type("Token", "second\n")
    page.sees_only("#label", "Unknown")


@pytest.mark.skipif(browsers.NAME != "chromium", reason="only Chromium is given a name for loopback")
def test_an_insecure_page_says_why_it_cannot_lend(visit, serve):
    server = serve(token="t0ken", names=[browsers.INSECURE_HOST])
    page = visit(f"{server.url.replace('127.0.0.1', browsers.INSECURE_HOST)}#token=t0ken", "phone")
    page.sees("#curtain", "only to a secure page")
    assert "--" not in page.texts("#curtain")[0]


def test_the_api_is_described_after_signing_in(visit, serve, camera):
    server = serve(camera, token="t0ken")
    page = visit(f"{server.url}docs")
    page.type("Token", "t0ken\n")
    page.sees("#viewer", "Authorization: Bearer TOKEN")
    page.press((".opblock-summary-control", "/api/status"))
    page.sees(".opblock.is-open", 'curl -H "Authorization: Bearer $TOKEN" $SERVER/api/status')
    page.sees(".opblock.is-open", '"fps": 29.9')
    page.press("Try it out")
    page.press("Execute")
    page.sees(".live-responses-table", '"source": "desk"')
