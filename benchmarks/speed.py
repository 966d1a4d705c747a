"""One frame, enrolment, memory and cold start, beside the plain scripts: `python -m benchmarks.speed DATA`."""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import cv2

from benchmarks import alternatives
from benchmarks.backbones import BACKBONES, plain_onnx_file
from benchmarks.material import changing_frames, make_720p_clip, on_each, teach
from benchmarks.memory import peak_megabytes
from benchmarks.plain_script import PlainScript
from edgefsl import Recognizer
from edgefsl_runtime.common.stopwatch import race
from edgefsl_runtime.sources.folders import list_photos

_TORCH_SCRIPT = f"""
import sys, timm, torch
from PIL import Image
model = timm.create_model("{BACKBONES["MobileNetV3-L"]}", pretrained=True, num_classes=0).eval()
transform = timm.data.create_transform(**timm.data.resolve_data_config({{}}, model=model))
with torch.inference_mode():
    print((model(transform(Image.open(sys.argv[1]))[None]) @ torch.randn(1280, 100)).argmax())
"""


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, capture_output=True, env={**os.environ, "HF_HUB_OFFLINE": "1"})


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--device", default="cpu", type=click.Choice(["cpu", "cuda"]))
def main(data: Path, device: str) -> None:
    folder = Path(click.get_current_context().with_resource(tempfile.TemporaryDirectory()))
    frames, gallery = changing_frames(), folder / "gallery.db"
    plain = PlainScript(plain_onnx_file("MobileNetV3-L"), device=device)
    default = teach(Recognizer("default", gallery, device), 100, 5)
    times = race(
        {
            "plain ONNX script": on_each(plain.predict, frames),
            "default": on_each(default.predict, frames),
            "fast": on_each(teach(Recognizer("fast", device=device), 100, 1).predict, frames),
            "plain PyTorch script, CPU": on_each(
                alternatives.plain_torch_script("MobileNetV3-L", plain.weights), frames
            ),
        },
        rounds=12,
    )
    print(f"One 720p frame, 100 objects, {device}")
    for name, milliseconds in times.items():
        print(f"  {name:28}{milliseconds:7.2f} ms  {times['plain ONNX script'] / milliseconds:5.2f}×")

    frame = times["default"]
    photos, numbers = iter(list_photos(data / "grocery" / "enroll")), itertools.count()
    empty = Recognizer("default", folder / "small.db", device)
    times = race(
        {
            "into a gallery of 100": lambda: default.enroll(f"new {next(numbers)}", list(itertools.islice(photos, 5))),
            "into a gallery of a few": lambda: empty.enroll(f"new {next(numbers)}", list(itertools.islice(photos, 5))),
        },
        seconds=0.05,
    )
    print("Enrolling five photos")
    for name in times:
        print(f"  {name:28}{times[name]:7.0f} ms  {times[name] / frame:5.0f} frames' time")

    ours, options = [sys.executable, "-m", "edgefsl"], ["--gallery", gallery, "--device", device]
    clip = make_720p_clip(data, folder / "clip.mp4")
    print("Peak memory of run on a 720p file")
    for name, extra in {"alone": [], "with --save": ["--save", folder / "out.mp4"]}.items():
        print(f"  {name:28}{peak_megabytes([*ours, 'run', clip, *options, *extra]):7.0f} MB")

    cv2.imwrite(str(photo := folder / "photo.jpg"), frames[0])
    starts = {
        "plain PyTorch script": lambda: run(sys.executable, "-c", _TORCH_SCRIPT, photo),
        "edgefsl predict": lambda: run(*ours, "predict", photo, *options),
    }
    print("One photo, from process start to exit")
    for name, milliseconds in race(starts, rounds=3, seconds=0).items():
        print(f"  {name:28}{milliseconds:7.0f} ms")


if __name__ == "__main__":
    main()
