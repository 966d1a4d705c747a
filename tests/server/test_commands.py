import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx2

from tests.pictures import save_clip, save_photos
from tests.server.rig import FakeCamera, Listener, eventually, picture


@contextmanager
def serving(*arguments):
    command = [sys.executable, "-m", "edgefsl", "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Serving at"), process.stderr.read()
            yield process, line.split()[-1]
        finally:
            process.kill()


def test_serve_keeps_secrets_and_stops_in_order(tiny, tiny_model, mosquitto, tmp_path):
    clip = save_clip(tmp_path / "clip.mp4", [picture(1)] * 5)
    tiny.enroll("mug", clip)
    with socket.socket() as refusing, Listener(mosquitto.port) as heard:
        refusing.bind(("127.0.0.1", 0))
        dead = f"rtsp://admin:hu@sh#%@127.0.0.1:{refusing.getsockname()[1]}/live"
        options = ("--mqtt", mosquitto.url, "--name", "till", "--share", "shop", "--allow-host", "till.example")
        with serving(clip, dead, *options) as (process, url), httpx2.Client(base_url=url, trust_env=False) as http:
            token = (tmp_path / "gallery.db.token").read_text().strip()
            assert http.get("api/status", timeout=30).status_code == 401
            eventually(lambda: {each["event"] for each in heard.all("edgefsl/till/events")} == {"appeared", "offline"})
            eventually(lambda: heard.last("edgefsl/galleries/shop/ledgers/till"))
            status = http.get("api/status", params={"token": token}, timeout=30).text
            with http.stream("GET", "api/events", params={"token": token}, timeout=30) as stream:
                process.send_signal(signal.SIGTERM)
                assert '"left"' in stream.read().decode()
            out, err = process.communicate(timeout=30)
        eventually(lambda: heard.last("edgefsl/till/availability") == "offline")
    assert process.returncode == 0
    assert heard.last("edgefsl/till/events")["event"] == "left"
    assert "admin:***@" in status
    everything = url + out + err + status + str(heard.messages)
    assert not any(secret in everything for secret in (token, "sh#", "sh%23", "Traceback"))


def test_the_broker_tells_of_a_server_that_dies(tiny_model, mosquitto):
    options = ("--model", tiny_model, "--mqtt", f"{mosquitto.url}/shop", "--name", "till")
    with Listener(mosquitto.port) as heard, serving(*options) as (process, _):
        eventually(lambda: heard.last("shop/till/availability") == "online")
        process.kill()
        eventually(lambda: heard.last("shop/till/availability") == "offline")


def test_serve_explains_what_stops_it(edgefsl, tiny_model, tmp_path):
    def refusal(*arguments, status=1):
        return edgefsl("serve", "--model", tiny_model, "--port", 0, *arguments, status=status).err

    (tmp_path / "text.mp4").write_text("no video")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in refusal("--port", taken.getsockname()[1])
    assert "Add --mqtt" in refusal("--share", "shop", status=2)
    assert "part of a topic" in refusal("--name", "a/#")
    assert "PEM certificate" in refusal("--certificate", tmp_path / "text.mp4")
    assert "not a video" in refusal(tmp_path / "text.mp4")


def test_enroll_teaches_a_running_server(edgefsl, serve, camera, tmp_path):
    server = serve(camera, FakeCamera(picture(2), "7"), token="t0ken")
    remote = ("--server", f"{server.url}#token=t0ken", "--seconds", 0.1)
    assert edgefsl("enroll", "mug", *remote).out.startswith("Enrolled mug")
    assert edgefsl("enroll", "苹果", "--camera", 1, *remote, "--json").records[0]["name"] == "苹果"
    eventually(lambda: server.present(0) + server.present(1) == ["mug", "苹果"])
    assert "already has" in edgefsl("enroll", "苹果", "7", *remote).out  # the server's camera, which is not opened here
    save_photos(tmp_path / "shop" / "bolt", [picture(3), picture(4)])
    (tmp_path / "shop" / "bolt" / "empty.jpg").touch()
    (tmp_path / "shop" / "bolt" / "lost.jpg").symlink_to("nowhere")
    (tmp_path / "shop" / "nut").mkdir()
    save_clip(tmp_path / "shop" / "nut" / "clip.mp4", [picture(5)] * 9)
    taught = edgefsl("enroll", "--folders", tmp_path / "shop", *remote, "--json")
    assert [(each["name"], each["views"]) for each in taught.records] == [("bolt", 2), ("nut", 1)]
    assert "bolt/empty.jpg" in taught.err and "bolt/lost.jpg" in taught.err
    [labelled] = save_photos(tmp_path / "set", [picture(6)])
    labelled.with_suffix(".txt").write_text("0 0.5 0.5 0.5 0.5")
    labelled.with_name("classes.txt").write_text("washer")
    assert edgefsl("enroll", "--folders", labelled.parent, *remote, "--json").records[0]["name"] == "washer"
    assert "the empty scene" in edgefsl("enroll", "--empty", *remote, "--roi", "0,0,50,50").out
    assert not (tmp_path / "gallery.db").exists()
    assert "no such camera" in edgefsl("enroll", "mug", "--camera", 5, *remote, status=1).err
    assert "--token" in edgefsl("enroll", "mug", "--server", server.url, status=1).err
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        nobody = f"127.0.0.1:{refusing.getsockname()[1]}/?token=hush"
        failure = edgefsl("enroll", "mug", "--server", nobody, status=1).err
    assert "Cannot reach" in failure and "hush" not in failure


def test_a_folders_cut_and_broken_videos_are_named_when_a_server_is_taught(edgefsl, server, tmp_path):
    (folder := tmp_path / "nut").mkdir()
    (folder / "broken.mp4").write_text("junk")
    assert "broken.mp4" in edgefsl("enroll", "nut", folder, "--server", server.url, status=1).err
    clip = save_clip(folder / "cut.mp4", map(picture, range(10)))
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    said = edgefsl("enroll", "nut", folder, "--server", server.url).err
    assert "broken.mp4" in said and "cut short" in said
    assert server.names() == ["nut"]
