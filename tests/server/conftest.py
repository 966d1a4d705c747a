from contextlib import ExitStack

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from edgefsl import Recognizer
from edgefsl_runtime.server.http.listener import WebServer
from edgefsl_runtime.server.service import Service
from tests.server.rig import (
    CHROMIUM,
    CHROMIUM_ARGUMENTS,
    EXACT,
    MOSQUITTO,
    FakeCamera,
    Mosquitto,
    Served,
    eventually,
    picture,
)


@pytest.fixture
def serve(tiny_model):
    """Starts servers with the tiny model. Each stops when the test ends."""
    with ExitStack() as running:

        def start(*cameras, recognizer=None, token=None, names=(), roi=None, find=False, **options):
            recognizer = recognizer or running.enter_context(Recognizer(tiny_model, device="cpu", **EXACT))
            web = running.enter_context(WebServer(token=token, names=names))
            sources = [getattr(camera, "source", camera) for camera in cameras]
            options["regions"] = recognizer.regions(roi, find=find)
            service = running.enter_context(Service(recognizer, sources, settle=0.1, linger=0.1, **options))
            web.start(service)
            [url] = web.urls()
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            http = httpx2.Client(base_url=url, headers=headers, timeout=30, trust_env=False, verify=False)
            eventually(lambda: not cameras or all(each.latest or each.problem for each in service.cameras))
            return Served(service, url, running.enter_context(http))

        yield start


@pytest.fixture
def camera():
    return FakeCamera(picture(1))


@pytest.fixture
def server(serve, camera):
    return serve(camera)


@pytest.fixture
def mosquitto(tmp_path):
    if MOSQUITTO is None:
        pytest.skip("mosquitto is not installed")
    broker = Mosquitto(tmp_path)
    broker.start()
    yield broker
    broker.stop()


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_ARGUMENTS)


@pytest.fixture
def visit(browser, serve):
    """Opens a page. By the end of the test it must have had no error, and asked nobody else for anything."""
    pages, faults = [], []

    def open_page(url, **options):
        page = browser.new_page(**{"viewport": {"width": 900, "height": 700}, **options})
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda asked: asked.url.startswith(url.partition("#")[0]) or faults.append(asked.url))
        page.goto(url)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []
