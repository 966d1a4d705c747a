"""`edgefsl serve` and events: python -m benchmarks.serving DATA

The server and `run` are processes of their own. Viewers make the requests that the page makes, but draw nothing, as
a phone does its drawing on its own processor.
"""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import cv2
import numpy as np

from edgefsl import Recognizer
from edgefsl.demo import belt
from edgefsl_runtime.pipeline.events import EventDebouncer
from edgefsl_runtime.sources.frames import Frame
from edgefsl_runtime.sources.reader import read
from edgefsl_runtime.sources.source import parse_source
from tests.pictures import save_clip

SECONDS = 2.0


def frames_of(path: Path) -> list[np.ndarray]:
    return [item.image for item in read(parse_source(path)) if isinstance(item, Frame)]


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "edgefsl", *map(str, arguments), "--device", "cpu"]


def ask(connection: HTTPConnection, path: str, body: dict | None = None) -> Any:
    content = None if body is None else json.dumps(body)
    connection.request("GET" if body is None else "POST", f"/api/{path}", content, {"Content-Type": "application/json"})
    answer = connection.getresponse()
    data = answer.read()
    assert answer.status < 300, data
    return json.loads(data or "null")


@contextmanager
def serving(source: object, gallery: Path, *more: object) -> Iterator[HTTPConnection]:
    with started(source, gallery, *more) as (_, connection):
        yield connection


@contextmanager
def started(source: object, gallery: Path, *more: object) -> Iterator[tuple[subprocess.Popen, HTTPConnection]]:
    arguments = command("serve", source, *more, "--gallery", gallery, "--port", 0, "--no-reuse")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert process.stdout
            with closing(HTTPConnection(urlsplit(process.stdout.readline().split()[-1]).netloc)) as connection:
                while not ask(connection, "cameras/0/frame"):
                    pass
                yield process, connection
        finally:
            process.terminate()


@contextmanager
def viewing(port: int) -> Iterator[list[tuple[float, str | None]]]:
    """When each frame arrived, and its label."""
    seen: list[tuple[float, str | None]] = []
    stop = threading.Event()

    def view() -> None:
        after, polled = -1, 0.0
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            while not stop.is_set():
                if frame := ask(connection, f"cameras/0/frame?after={after}"):
                    after = frame["frame"]
                    seen.append((time.monotonic(), next((each["label"] for each in frame["predictions"]), None)))
                if time.monotonic() - polled > 0.7:
                    polled = time.monotonic()
                    ask(connection, "status")
                    ask(connection, "sightings")

    thread = threading.Thread(target=view)
    thread.start()
    try:
        yield seen
    finally:
        stop.set()
        thread.join()


@contextmanager
def network_camera(jpegs: list[bytes], rate: int) -> Iterator[str]:
    class Camera(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=cut\r\n\r\n")
            start = time.monotonic()
            with suppress(OSError):
                for index, jpeg in enumerate(itertools.cycle(jpegs)):
                    time.sleep(max(0, start + index / rate - time.monotonic()))
                    head = f"--cut\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                    self.wfile.write(head.encode() + jpeg + b"\r\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/video"
        server.shutdown()


def rate_of_run(url: str, gallery: Path) -> float:
    with tempfile.TemporaryFile() as lines:
        arguments = command("run", url, "--gallery", gallery, "--json", "--no-reuse")
        with subprocess.Popen(arguments, stdout=lines, stderr=subprocess.DEVNULL) as process:
            while not lines.tell() and process.poll() is None:
                time.sleep(0.05)
            time.sleep(0.5 + SECONDS)
            process.terminate()
        lines.seek(0)
        times = [at for at in (json.loads(line)["time"] for line in lines) if at >= 0.5]
    return (len(times) - 1) / (times[-1] - times[0])


def rate_of_serve(url: str, gallery: Path) -> tuple[float, float]:
    """Frames a second that are recognised, and that the slowest of three viewers gets."""
    with serving(url, gallery) as server, ExitStack() as viewers:
        seen = [viewers.enter_context(viewing(server.port)) for _ in range(3)]
        time.sleep(1)
        first, start = ask(server, "status")["cameras"][0]["frames"], time.monotonic()
        time.sleep(SECONDS)
        last, seconds = ask(server, "status")["cameras"][0]["frames"], time.monotonic() - start
        return (last - first) / seconds, min(sum(at >= start for at, _ in each) for each in seen) / seconds


def frame_rates(frames: list[np.ndarray], gallery: Path) -> None:
    jpegs = [cv2.imencode(".jpg", frame, (cv2.IMWRITE_JPEG_QUALITY, 70))[1].tobytes() for frame in frames]
    for rate in (30, 500):
        with network_camera(jpegs, rate) as url:
            pairs = [(rate_of_run(url, gallery), *rate_of_serve(url, gallery)) for _ in range(1 if rate == 30 else 3)]
        alone, served, viewed = np.median(pairs, axis=0)
        print(
            f"Camera at {rate} fps: run {alone:.0f} fps, serve with three viewers {served:.0f} fps = "
            f"{served / alone:.0%} (target 80%); each viewer gets {viewed:.0f} fps"
        )


def teaching(video: Path, gallery: Path, *options: str) -> None:
    delays, gaps, views = [], [], []
    with serving(video, gallery, *options) as server, viewing(server.port) as seen:
        for _ in range(3):
            time.sleep(0.5)
            start = time.monotonic()
            lesson = ask(server, "cameras/0/lessons", {"name": video.stem})["lesson"]
            time.sleep(3)
            released = time.monotonic()
            views.append(ask(server, f"lessons/{lesson}/finish", {})["views"])
            time.sleep(0.6)
            right = (at for at, label in seen if at > released and label == video.stem)
            delays.append(next(right, float("inf")) - released)
            gaps.append(np.diff([at for at, _ in seen if at >= start]).max())
            ask(server, "gallery/undo", {})
    print(
        f"{' '.join([video.name, *options])}: end of a 3 s lesson ({max(views)} views) "
        "to the right label at a viewer: median "
        f"{statistics.median(delays):.2f} s, worst {max(delays):.2f} s (target 1 s); "
        f"longest gap in the video {max(gaps):.2f} s (target 0.5 s)"
    )


def appearances(clips: dict[str, list[np.ndarray]], joined: Path) -> None:
    save_clip(joined, itertools.chain(*clips.values()))
    lessons = {
        "its first 3 seconds": lambda frames: [frames[:90]],
        "5 frames across the clip": lambda frames: frames[:: len(frames) // 5][:5],
        "its first frame": lambda frames: frames[:1],
    }
    source = parse_source(joined)
    for title, material in lessons.items():
        with Recognizer(device="cpu") as recognizer:
            recognizer.enroll_many({name: material(frames) for name, frames in clips.items()})
            debouncer, labels, events = EventDebouncer([source]), [], []
            for result in recognizer.stream(source):
                labels.append(result.predictions[0].label)
                events += debouncer.update(result)
        appeared = [event.label for event in events if event.kind == "appeared"]
        unsteadied = sum(label is not None for label, _ in itertools.groupby(labels))
        print(f"Each taught from {title}: appeared {appeared} (target one each); unsteadied labels give {unsteadied}")


def main(data: Path) -> None:
    clips = {name: frames_of(data / "videos" / f"{name}.mp4") for name in ("box", "cup")}
    with tempfile.TemporaryDirectory() as folder:
        appearances(clips, Path(folder, "joined.mp4"))
        gallery = Path(folder, "gallery.db")
        with Recognizer(gallery=gallery, device="cpu") as recognizer:
            recognizer.enroll("cup", [clips["cup"][:90]])
        teaching(data / "videos" / "box.mp4", gallery)
        can = save_clip(Path(folder, "can.mp4"), belt.showing("can"))
        teaching(can, gallery, "--find")
        frame_rates(clips["cup"], gallery)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
