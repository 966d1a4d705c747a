"""Files, folders, many streams and still scenes, beside the plain script: `python -m benchmarks.throughput DATA`."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.backbones import plain_onnx_file
from benchmarks.material import changing_streams, make_720p_clip, teach
from benchmarks.plain_script import PlainScript
from edgefsl import Recognizer
from edgefsl_runtime.common.stopwatch import race
from edgefsl_runtime.sources.folders import list_photos
from tests.tables import with_noise


def compare(title: str, count: int, plain: Callable, ours: Callable, **options: object) -> None:
    times = race({"plain": plain, "ours": ours}, rounds=3, seconds=0, **options)
    each = {name: milliseconds / count for name, milliseconds in times.items()}
    print(
        f"{title:44}plain {each['plain']:7.2f} ms  edgefsl {each['ours']:7.2f} ms  {each['plain'] / each['ours']:5.2f}×"
    )


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--device", default="cpu", type=click.Choice(["cpu", "cuda"]))
def main(data: Path, device: str) -> None:
    folder = Path(click.get_current_context().with_resource(tempfile.TemporaryDirectory()))
    plain = PlainScript(plain_onnx_file("MobileNetV3-L"), device=device)
    recognizer = teach(Recognizer(device=device), 100, 1)

    def count(*sources: object, **options: bool) -> int:
        return sum(1 for _ in recognizer.stream(*sources, **options))

    clip = make_720p_clip(data, folder / "clip.mp4")
    compare("720p H.264 file, no reuse", count(clip), lambda: plain.run_video(clip), lambda: count(clip, reuse=False))

    for number, photo in enumerate(list_photos(data / "strangers")[:16]):
        large = with_noise(
            cv2.resize(cv2.imread(str(photo)), (4000, 3000), interpolation=cv2.INTER_CUBIC),
            np.random.default_rng(number),
            3,
        )
        cv2.imwrite(str(folder / f"{number}.jpg"), large, (cv2.IMWRITE_JPEG_QUALITY, 90))
    photos = list_photos(folder)
    compare(
        f"12-megapixel JPEGs of {np.mean([photo.stat().st_size for photo in photos]) / 1e6:.1f} MB",
        len(photos),
        lambda: [plain.predict(cv2.imread(str(photo))) for photo in photos],
        lambda: recognizer.predict_batch(photos),
    )

    streams = changing_streams(32, length := 8 if device == "cpu" else 200)
    compare(
        "32 streams of frames in memory, no reuse",
        32 * length,
        lambda: [plain.predict_batch(batch) for batch in zip(*streams, strict=True)],
        lambda: count(streams, reuse=False),
    )

    still = [with_noise(streams[0][0], np.random.default_rng(seed), 4) for seed in range(15)] * 20
    title = "Still camera with noise, processor time"
    compare(title, len(still), lambda: list(map(plain.predict, still)), lambda: count(still), clock=time.process_time)


if __name__ == "__main__":
    main()
