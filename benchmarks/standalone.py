"""The one file in other runtimes, and its time: `python -m benchmarks.standalone DATA [labels] [time]`."""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from benchmarks.material import changing_frames, on_each, teach
from benchmarks.tasks import TASKS, Task
from edgefsl import Recognizer, export_recognizer
from edgefsl_runtime.common.stopwatch import race
from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.sources.photos import read_photo

Labeller = Callable[[np.ndarray], np.ndarray]
"""From uint8 (1, size, size, 3) BGR to the output `label`."""


def in_onnxruntime(file: Path) -> Labeller:
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    return lambda images: session.run(None, {"images": images})[0]


def in_openvino(file: Path) -> Labeller:
    import openvino

    network = openvino.Core().compile_model(file, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda images: network(images)["label"]


def in_opencv(file: Path) -> Labeller:
    network = cv2.dnn.readNetFromONNX(str(file))

    def label(images: np.ndarray) -> np.ndarray:
        network.setInput(images)
        return network.forward("label")

    return label


RUNTIMES = {"onnxruntime": in_onnxruntime, "OpenVINO": in_openvino, "OpenCV": in_opencv}


def differing(task: Task, folder: Path) -> list[int]:
    """For each of `RUNTIMES`, how many queries do not get the runtime's label."""
    gallery, file = folder / f"{task.name}.db", folder / f"{task.name}.onnx"
    with Recognizer(gallery=gallery, device="cpu") as recognizer:
        recognizer.enroll_many(task.support)
        expected = [prediction.label for prediction in recognizer.predict_batch(task.queries)]
    size = export_recognizer(gallery, file).size
    names = [*json.loads(onnxruntime.InferenceSession(file).get_modelmeta().custom_metadata_map["names"]), None]
    images = [resize(read_photo(photo), size)[None] for photo in task.queries]
    return [
        sum(names[int(label(image).item())] != name for image, name in zip(images, expected, strict=True))
        for label in (load(file) for load in RUNTIMES.values())
    ]


def times(folder: Path) -> dict[str, float]:
    with teach(Recognizer(gallery=folder / "timed.db", device="cpu"), 100, 5) as recognizer:
        network = recognizer.model.folder / "model.onnx"
    report = export_recognizer(folder / "timed.db", folder / "timed.onnx")
    images = [resize(frame, report.size)[None] for frame in changing_frames()]
    files = {"the network alone": network, "the one file, 100 objects": Path(report.file)}
    return race({name: on_each(in_onnxruntime(file), images) for name, file in files.items()}, rounds=20)


def main() -> None:
    data, parts = Path(sys.argv[1]), sys.argv[2:] or ("labels", "time")
    with tempfile.TemporaryDirectory() as folder:
        for task in (Task.load(data, name) for name in TASKS if "labels" in parts):
            counts = dict(zip(RUNTIMES, differing(task, Path(folder)), strict=True))
            print(f"{task.name}: of {len(task.queries)} labels, these differ: {counts}", flush=True)
        for name, milliseconds in (times(Path(folder)) if "time" in parts else {}).items():
            print(f"{name:28}{milliseconds:7.2f} ms")


if __name__ == "__main__":
    main()
