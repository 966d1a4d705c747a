"""Every feature of `edgefsl serve` on small and large inputs: python -m benchmarks.http_scaling

Each server is a process of its own. It needs 4 GB of temporary space, and Chromium and mosquitto for their rows.
"""

import itertools
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx2

from benchmarks.material import changing_frames, fresh_pictures
from benchmarks.scaling import fill
from benchmarks.serving import serving
from edgefsl import Recognizer
from edgefsl_runtime.common.stopwatch import race
from edgefsl_runtime.embedding.views import Shot, embed_shots
from tests.page import browsers
from tests.page.hands import Page
from tests.pictures import save_clip, save_photos
from tests.server.rig import MOSQUITTO, Mosquitto, Served, eventually

OBJECTS = (1, 100, 1000, 10_000)
VIEWS = (1, 50, 500)
SIZES = {"VGA": (640, 480), "1080p": (1920, 1080), "4K": (3840, 2160)}
STREAMS = (1, 4, 32)

Work = Callable[[], object]
Column = Iterator[tuple[str, str]]
"""Each row's title and its cell."""


def cell(served: Work, direct: Work | None = None, *, seconds: float = 0.3) -> str:
    contenders = dict(enumerate(filter(None, (served, direct))))
    figures = race(contenders, rounds=1, seconds=seconds, rest=0, warm_up=False).values()
    return " / ".join(f"{figure:.{int(figure < 20)}f}" for figure in figures)


def print_table(title: str, columns: dict[Any, Column]) -> None:
    rows = defaultdict(list)
    for column in columns.values():
        for row, figure in column:
            rows[row].append(figure)
    print()
    for row, figures in {title: columns, **rows}.items():
        print(f"{row:<40}" + "".join(f"{each:>16}" for each in figures), flush=True)


@contextmanager
def server(source: Path, gallery: Path, *more: object) -> Iterator[Served]:
    with serving(source, gallery, *more) as connection:
        url = f"http://127.0.0.1:{connection.port}/"
        with httpx2.Client(base_url=url, timeout=600, trust_env=False) as http:
            yield Served(None, url, http)


def warm_recognizer(gallery: Path) -> Recognizer:
    """Set up for batches, as a server is when it starts."""
    recognizer = Recognizer(gallery=gallery, device="cpu")
    recognizer.embed(changing_frames(recognizer.embedder.batch_size, (64, 64)))
    return recognizer


def upload(path: Path) -> tuple[str, bytes]:
    return path.name, path.read_bytes()


def by_objects(gallery: Path, photo: Path, browser: Any) -> Column:
    """The server and Python take turns, as each would refit at the other's edits."""
    image, start = {"image": upload(photo)}, time.perf_counter()
    with server(photo, gallery) as http:
        yield "process start to first frame", f"{1000 * (time.perf_counter() - start):.0f}"
        yield "status", cell(lambda: http.get("status"))
        yield "metrics", cell(lambda: http.http.get("metrics"))
        served = each_feature(
            lambda: http.post("predict", files=image),
            lambda: http.post("similar", files=image, data={"name": "object 0"}),
            lambda: http.http.get("api/gallery"),
            lambda: http.http.get("api/gallery/check"),
            lambda: http.enroll("new", image["image"]),
            lambda: http.post("gallery/rename", {"old": "new", "new": "old"}),
            lambda: http.post("gallery/undo"),
            lambda: http.post("gallery/forget", {"name": "new"}),
        )
        if browser:
            yield (
                "page, until the gallery shows",
                cell(lambda: Page(browser, http.url, "desk").sees(".object"), seconds=0),
            )
            browser.get("about:blank")
    with warm_recognizer(gallery) as python:
        direct = each_feature(
            lambda: python.predict(photo),
            lambda: python.similar_views(photo, "object 0"),
            python.gallery.objects,
            python.check,
            lambda: python.enroll("new", photo),
            lambda: python.rename("new", "old"),
            python.undo,
            lambda: python.forget("new"),
        )
    yield from ((title, f"{served[title]} / {direct[title]}") for title in served)


def each_feature(predict: Work, similar: Work, listing: Work, check: Work, *edits: Work) -> dict[str, str]:
    predict()
    cells = {"predict": cell(predict), "similar": cell(similar), "gallery": cell(listing)}
    cells["gallery/check"] = cell(check, seconds=0)
    for title, edit in zip(("enroll", "rename", "undo", "forget"), edits, strict=True):
        cells[f"{title}, and the next answer"] = cell(lambda edit=edit: (edit(), predict()), seconds=0)
    return cells


def by_sharing(gallery: Path, photo: Path) -> Column:
    broker = Mosquitto(gallery.parent)
    broker.start()
    with ExitStack() as running:
        running.callback(broker.stop)

        def device(name: str, file: Path) -> Served:
            return running.enter_context(server(photo, file, "--mqtt", broker.url, "--name", name, "--share", "shop"))

        def wait(check: Work) -> str:
            return cell(lambda: eventually(check, 600), seconds=0)

        start = time.perf_counter()  # sharing begins before the first frame, and a small gallery is far on by then
        first = device("first", gallery)
        eventually(lambda: first.get("status")["sharing"]["in_step"], 600)
        yield "start, until the broker has it all", f"{1000 * (time.perf_counter() - start):.0f}"
        copy = shutil.copy(gallery, gallery.with_suffix(".copy"))
        running.callback(copy.unlink)
        second = device("second", copy)
        yield "a device with a copy is in step", wait(lambda: second.get("status")["sharing"]["in_step"])
        before = second.get("status")["revision"]
        start = time.perf_counter()
        first.enroll("shared", upload(photo))
        eventually(lambda: second.get("status")["revision"] not in (None, before), 600)
        yield "enroll, until the other device has it", f"{1000 * (time.perf_counter() - start):.0f}"
        third, start = device("third", gallery.with_suffix(".new")), time.perf_counter()
        eventually(lambda: third.get("status")["revision"], 600)
        spent = 1000 * (time.perf_counter() - start)
        views = sum(each["shots"] for each in third.get("gallery")["objects"])
        yield "an empty device joins: a view, at first", f"{spent / views:.0f}"


def by_views(count: int, folder: Path, photo: Path) -> Column:
    folder /= f"{count} views"
    paths = save_photos(folder, list(itertools.islice(fresh_pictures(), count)), ".jpg")
    files = list(map(upload, paths))
    with server(photo, folder / "served.db") as http, warm_recognizer(folder / "direct.db") as python:
        yield "enroll", cell(lambda: http.enroll("one", *files), lambda: python.enroll("one", paths), seconds=0)
        similar = partial(http.post, "similar", files={"image": files[0]}, data={"name": "one"})
        yield "similar", cell(similar, lambda: python.similar_views(paths[0], "one"))


def by_size(size_wh: tuple[int, int], folder: Path) -> Column:
    folder /= f"{size_wh[0]} wide"
    [path] = save_photos(folder, changing_frames(1, size_wh), ".jpg")
    image = {"image": upload(path)}
    with server(path, folder / "served.db") as http, warm_recognizer(folder / "direct.db") as python:
        enroll = partial(http.enroll, "one", image["image"])
        yield "enroll", cell(enroll, lambda: python.enroll("one", path), seconds=0)
        for title, find in (("predict", False), ("predict with find", True)):
            predict = partial(http.post, "predict", files=image, data={"find": find})
            yield title, cell(predict, partial(python.predict_regions, path, find=find))
        similar = partial(http.post, "similar", files=image, data={"name": "one"})
        yield "similar", cell(similar, lambda: python.similar_views(path, "one"))
        for route in ("frame", "snapshot.jpg"):
            fetch = partial(http.http.get, f"api/cameras/0/{route}")
            # The rest brings a new frame, as each is rendered only once.
            yield route, f"{race({route: fetch}, rounds=3, seconds=0, rest=0.25, warm_up=False)[route]:.1f}"


def by_streams(count: int, clip: Path, gallery: Path, browser: Any) -> Column:
    with server(clip, gallery, *[clip] * (count - 1)) as http:
        eventually(lambda: all(each["online"] for each in http.get("status")["cameras"]))
        yield "status", cell(lambda: http.get("status"))

        def rates(shown: Callable[[], int] = int) -> tuple[float, float]:
            def counts() -> tuple[int, int, float]:
                return sum(each["frames"] for each in http.get("status")["cameras"]), shown(), time.monotonic()

            before = counts()
            time.sleep(2)
            recognised, drawn, seconds = (late - early for early, late in zip(before, counts(), strict=True))
            return recognised / seconds, drawn / seconds

        yield "frames recognised a second", f"{rates()[0]:.0f}"
        if browser:
            page = Page(browser, http.url, "desk")
            page.run(
                "self.shown = 0; import(`${location.origin}/static/camera/stage.js`)"
                ".then(({ stage }) => stage.watch(() => self.shown++, 'frame'))"
            )
            page.sees("#wrong")
            time.sleep(2)  # for the gallery's pictures and its check
            recognised, drawn = rates(lambda: page.run("return self.shown"))
            browser.get("about:blank")
            yield "the same, with Chromium on these cores", f"{recognised:.0f}"
            yield "frames a second on the page", f"{drawn:.0f}"


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as running:
        folder = Path(temporary)
        browser = None if browsers.MISSING else running.enter_context(browsers.launch(folder))
        frames = changing_frames(10, SIZES["VGA"])
        [photo], clip = save_photos(folder, frames[:1], ".jpg"), save_clip(folder / "clip.mp4", frames * 10, fps=10)
        with Recognizer(device="cpu") as recognizer:
            size, pictures = recognizer.model.manifest.size, itertools.islice(fresh_pictures(), 50)
            pool = list(embed_shots((Shot.of(picture, size) for picture in pictures), recognizer.embedder))
        galleries = {count: folder / f"{count}.db" for count in OBJECTS}
        for count, path in galleries.items():
            fill(path, count, 2, pool)
        print("Milliseconds through HTTP / the same call in Python")
        print_table("Objects of two views", {n: by_objects(galleries[n], photo, browser) for n in OBJECTS})
        if MOSQUITTO:
            print_table("Sharing, objects of two views", {n: by_sharing(galleries[n], photo) for n in OBJECTS[-2:]})
        print_table("Views of one object", {n: by_views(n, folder, photo) for n in VIEWS})
        print_table("Picture size", {name: by_size(size, folder) for name, size in SIZES.items()})
        print_table("VGA streams at 10 fps", {n: by_streams(n, clip, galleries[OBJECTS[1]], browser) for n in STREAMS})


if __name__ == "__main__":
    main()
