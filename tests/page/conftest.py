import pytest

from tests.page import browsers
from tests.page.hands import SCREENS, Page
from tests.page.relay import Relay
from tests.server.conftest import belt, camera, serve, server, shop  # noqa: F401
from tests.server.rig import FakeCamera


@pytest.fixture(autouse=True)
def _slow_cameras(monkeypatch):
    """Drawing frames without a GPU is most of what these tests cost."""
    monkeypatch.setattr(FakeCamera, "period", 0.12)


@pytest.fixture(scope="session")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="session")
def browser(downloads):
    if browsers.MISSING:
        pytest.skip(f"needs {browsers.MISSING}")
    with browsers.launch(downloads) as running:
        yield running


@pytest.fixture(params=SCREENS)
def screen(request):
    return request.param


@pytest.fixture
def visit(browser, serve):  # noqa: F811
    """Opens a server's page. By the end of the test it must have had no error."""
    pages = []

    def open_page(server_or_url, screen="desk"):
        pages.append(Page(browser, getattr(server_or_url, "url", server_or_url), screen))
        return pages[-1]

    yield open_page
    faults = [fault for page in pages[-1:] for fault in page.faults()]
    browser.execute("clearActionState")
    browser.get("about:blank")
    assert faults == []


@pytest.fixture
def relay():
    """Puts a `Relay` before a server."""
    relays = []
    yield lambda served: relays.append(Relay(served)) or relays[-1]
    for each in relays:
        each.close()
