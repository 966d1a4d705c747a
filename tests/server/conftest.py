from contextlib import ExitStack

import httpx2
import pytest

from edgefsl import ObjectCounter, Recognizer
from edgefsl_runtime.server.http.listener import WebServer
from edgefsl_runtime.server.service import Service
from tests.detection.scenery import laid, shown
from tests.pictures import photos
from tests.server.rig import (
    COUNTED,
    EXACT,
    MOSQUITTO,
    NEW_PHOTOS,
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


@pytest.fixture
def belt(serve, recognizer):
    """A counting server that knows the can, and a function that sends an object across its picture."""
    recognizer.enroll(COUNTED, shown("can", "steel"), find=True)
    bare = laid("steel")[0]
    camera = FakeCamera(bare)
    server = serve(camera, recognizer=recognizer, find=True, counter=ObjectCounter())

    def send(name):
        for image in [*(laid("steel", (name, x, 200))[0] for x in range(80, 600, 60)), bare]:
            camera.image = image
            eventually(lambda: server.service.cameras[0].latest.image is camera.image)
        eventually(lambda: not server.present())

    return server, send


@pytest.fixture
def shop(serve, recognizer):
    recognizer.enroll_many({name: photos(name) for name in NEW_PHOTOS})
    return serve(FakeCamera(photos("dice")[0]), recognizer=recognizer)
