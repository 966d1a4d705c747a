"""`edgefsl serve` under heavy uploads, on Linux: python -m benchmarks.uploads [OPTIONS OF SERVE]

Each case has a new server with a 30 fps camera. Eight senders repeat one upload, and pause when they are refused.
Meanwhile one small photo is taught. Then the server is told to stop, with the senders still at work.
"""

import re
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2
from PIL import Image

from benchmarks.serving import ask, network_camera, started
from edgefsl.demo import belt
from edgefsl_runtime.server.jpegs import encode
from tests.pictures import encoded

SENDERS = 8
SECONDS = 8.0
PAUSE = 0.2


def upload(route: str, field: str, content: bytes, copies: int = 1, **form: object) -> dict[str, Any]:
    return {"url": route, "data": form, "files": [(field, (f"{each}.png", content)) for each in range(copies)]}


def cases() -> dict[str, dict[str, Any]]:
    huge = encoded(Image.new("1", (10_900, 10_900)), "PNG")
    largest = encoded(Image.new("RGB", (8192, 6144), "teal"), "PNG")
    clear = encoded(Image.new("RGBA", (6000, 4600), (0, 99, 99, 99)), "PNG")
    jpeg = encoded(Image.new("RGB", (12_000, 9000), "teal"), "JPEG", progressive=True, subsampling=2)
    padded = encoded(Image.new("RGB", (4000, 3000), "teal"), "JPEG") + bytes(800_000)
    sheet = b"name,sku\n" + b"".join(b"%x,1\n" % each for each in range(10**6))
    return {
        "24 PNGs of 119 megapixels": upload("enroll", "images", huge, 24, name="load"),
        "19 PNGs of 50 megapixels": upload("enroll", "images", largest, 19, name="load"),
        "The same to test with": upload("gallery/test", "images", largest, 19, names=["can"] * 19),
        "One transparent PNG of 28 megapixels to name": upload("predict", "image", clear),
        "9 progressive JPEGs of 108 megapixels": upload("enroll", "images", jpeg, 9, name="load"),
        "60 JPEGs of 12 megapixels and 1 MB": upload("enroll", "images", padded, 60, name="load"),
        "A sheet of a million rows": upload("gallery/data.csv", "sheet", sheet),
    }


def send(http: httpx2.Client, request: dict[str, Any], stop: threading.Event) -> Counter[int]:
    statuses: Counter[int] = Counter()
    with suppress(httpx2.TransportError):
        while not stop.is_set():
            status = http.post(**request).status_code
            statuses[status] += 1
            stop.wait(PAUSE if status >= 400 else 0)
    return statuses


def measure(camera: str, photo: bytes, request: dict[str, Any], options: list[str]) -> str:
    stop = threading.Event()
    with (
        tempfile.TemporaryDirectory() as folder,
        started(camera, Path(folder, "gallery.db"), *options) as (process, server),
        httpx2.Client(base_url=f"http://127.0.0.1:{server.port}/api/", timeout=120, trust_env=False) as http,
        ThreadPoolExecutor(SENDERS) as senders,
    ):

        def rate(seconds: float) -> float:
            first, start = http.get("status").json()["cameras"][0]["frames"], time.monotonic()
            time.sleep(seconds)
            return (http.get("status").json()["cameras"][0]["frames"] - first) / (time.monotonic() - start)

        def peak() -> int:
            return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) * 1024

        http.post(**upload("enroll", "images", photo, name="can")).raise_for_status()
        assert ask(server, "gallery")["objects"]
        quiet, before = rate(2), peak()
        sent = [senders.submit(send, http, request, stop) for _ in range(SENDERS)]
        try:
            loaded, start = rate(SECONDS), time.monotonic()
            taught = http.post(**upload("enroll", "images", photo, name="tin")).status_code
            teaching, memory = time.monotonic() - start, peak()
        finally:
            stop.set()
        start = time.monotonic()
        process.terminate()
        process.wait(60)
        stopping = time.monotonic() - start
        statuses = sum((each.result() for each in sent), Counter[int]())
    return (
        f"peak {memory / 1e6:.0f} MB ({before / 1e6:.0f} before; target 1,000), camera at {loaded / quiet:.0%} of "
        f"{quiet:.0f} fps (target 80%), teaching answered {taught} in {teaching:.1f} s, stopped in {stopping:.1f} s; "
        f"answers {dict(statuses)}"
    )


def main(options: list[str]) -> None:
    jpegs = [encode(frame) for frame in belt.showing("can")]
    with network_camera(jpegs, 30) as camera:
        for title, request in cases().items():
            print(f"{title}: {measure(camera, jpegs[len(jpegs) // 2], request, options)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
