"""Testing, correcting, fields, finding and the one file, in each interface: `python -m benchmarks.features DATA`."""

import csv
import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.http_scaling import print_table, server, upload, warm_recognizer
from benchmarks.scaling import fill, seconds, time_command
from edgefsl import Recognizer, export_recognizer
from edgefsl_runtime.embedding.views import Shot, embed_shots
from edgefsl_runtime.imaging.preprocess import resize_to
from edgefsl_runtime.sources.folders import list_photos
from edgefsl_runtime.sources.photos import read_photo
from tests.pictures import save_photos

SIZES = {"small": (10, 20, (640, 480)), "large": (2000, 500, (3840, 2160))}
"""Objects, which are also the sheet's rows; photos to test on; the size of the photo that is searched."""


def timed(data: Path, folder: Path, objects: int, count: int, size_wh: tuple[int, int]) -> Iterator[tuple[str, str]]:
    photos, gallery = list_photos(data / "ordinary"), folder / "gallery.db"
    with Recognizer(device="cpu") as recognizer:
        shots = (Shot.of(read_photo(photo), recognizer.model.manifest.size) for photo in photos[:30])
        (trial := folder / "trial" / "object 0").mkdir(parents=True)
        fill(gallery, objects, 2, list(embed_shots(shots, recognizer.embedder)))
    tested = [Path(shutil.copy(photo, trial)) for photo in photos[:count]]
    [scene] = save_photos(folder, [resize_to(read_photo(list_photos(data / "strangers")[0]), *size_wh)], ".jpg")
    fresh, prices = iter(list_photos(data / "strangers")[1:]), itertools.count()

    def sheet() -> Path:
        with (path := folder / "sheet.csv").open("w", newline="") as file:
            price = next(prices)
            csv.writer(file).writerows([("name", "price"), *((f"object {at}", price) for at in range(objects))])
        return path

    with warm_recognizer(gallery) as python:
        python.predict_regions(scene, find=True)
        direct = {
            "find": seconds(partial(python.predict_regions, scene, find=True)),
            "test": seconds(partial(python.test, trial.parent)),
            "correct": seconds(partial(python.correct, next(fresh), "object 1")),
            "sheet": seconds(partial(python.import_data, sheet())),
            "one file": seconds(partial(export_recognizer, gallery, folder / "file.onnx")),
        }
    command = partial(time_command, gallery=gallery)
    typed = {
        "find": command("predict", scene, "--find"),
        "test": command("gallery", "test", trial.parent),
        "correct": command("correct", next(fresh), "object 2"),
        "sheet": command("gallery", "data", "--from", sheet()),
        "one file": command("export", gallery, "--out", folder / "file.onnx"),
    }
    with server(tested[0], gallery) as http:
        find = partial(http.post, "predict", files={"image": upload(scene)}, data={"find": True})
        images, names = [("images", upload(each)) for each in tested], {"names": [trial.name] * count}
        find()
        served = {
            "find": seconds(find),
            "test": seconds(partial(http.post, "gallery/test", files=images, data=names)),
            "correct": seconds(
                partial(http.post, "correct", files={"image": upload(next(fresh))}, data={"right": "object 3"})
            ),
            "sheet": seconds(partial(http.post, "gallery/data.csv", files={"sheet": upload(sheet())})),
        }
    for feature in direct:
        for interface, times in {"Python": direct, "command": typed, "HTTP": served}.items():
            if feature in times:
                yield f"{feature}: {interface}", times[feature]


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table("Seconds", {name: timed(data, Path(folder, name), *size) for name, size in SIZES.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
