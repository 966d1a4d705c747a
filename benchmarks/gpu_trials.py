"""The trials of `benchmarks.gpu`, which runs each in a process of its own. The last line printed is the result."""

import json
import logging.handlers
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.backbones import plain_onnx_path
from benchmarks.material import changing_frames, changing_streams, on_each, teach
from edgefsl import EdgeFSLError, Prediction, Recognizer
from edgefsl_runtime.backends.ort.session import import_onnxruntime
from edgefsl_runtime.common.stopwatch import race
from edgefsl_runtime.common.vectors import dot
from edgefsl_runtime.embedding.embedder import LEAST_AGREEMENT
from edgefsl_runtime.embedding.selftest import self_test
from edgefsl_runtime.imaging.preprocess import resize_to
from edgefsl_runtime.sources.source import Kind, Source
from tests.detection.scenery import cluttered
from tests.tables import iou

PLAIN, PLAIN_BACKBONE = "plain", "MobileNetV3-L"
"""The plain ONNX script, in the place of a device, and its network."""
_THINGS = ("can", "gear", "dice", "orange")
_LEAST_SAME = 0.9  # of the labels; FP16 may tip a picture that lies at a threshold
_SAME_BOX = 0.8  # IoU; the accurate finder is INT8 on the CPU


class Trials:
    def __init__(self, device: str, scratch: Path, *, rehearse: bool) -> None:
        self._device, self._scratch, self._rehearse = device, scratch, rehearse
        self.opened = ExitStack()

    def preset(self, name: str) -> str:
        """The self-test, then the CPU's embeddings and labels from a gallery that the device taught."""
        ours, cpu = self._pair(name, "auto")
        stages = [ours.embedder, *([ours.cascade.large] if ours.cascade else [])]
        self_test(ours.embedder)  # a large network is given no head, and each shape of one would copy its weights
        clear = [_close_up(thing, seed=4) for thing in _THINGS]
        # Mixtures are in doubt, so a cascade takes them to its large network.
        photos = clear + [one // 2 + other // 2 for one in clear for other in clear if one is not other]
        cosine = dot(ours.embed(photos), cpu.embed(photos)).min() / dot(*[cpu.embed(photos[:1])] * 2)[0]
        _require(cosine >= LEAST_AGREEMENT[stages[-1].precision], f"a cosine of {cosine:.4f} to the CPU's embeddings")
        with mock.patch.object(stages[-1], "embed", wraps=stages[-1].embed) as large:
            given, expected = ([each.label for each in side.predict_batch(photos)] for side in (ours, cpu))
        _require(large.called or not ours.cascade, "no photo reached the large network")
        same = np.mean([one == other for one, other in zip(given, expected, strict=True)])
        _require(same >= _LEAST_SAME and given[: len(clear)] == list(_THINGS), f"{given}, and on the CPU {expected}")
        live = [result.predictions[0].label for result in ours.stream(_camera([photos[-1]] * 15 + [clear[0]] * 45))]
        _require(live[-1] == _THINGS[0], f"a camera that shows {_THINGS[0]} ends with {live[-1]}")
        precisions = " and ".join(each.precision for each in stages)
        return f"{precisions}; cosine {cosine:.5f} to the CPU, and its label for {same:.0%} of {len(photos)} photos"

    def finder(self, name: str) -> str:
        """The same objects in the same places as on the CPU, in photos and from a camera."""
        ours, cpu = self._pair("default", name)
        overlaps = []
        for frame in (frames := _circling(30))[::10]:
            given, expected = (_named(side.predict_regions(frame, find=True)) for side in (ours, cpu))
            _require(expected and given.keys() == expected.keys(), f"found {given}, and on the CPU {expected}")
            overlaps += [iou(given[label], box) for label, box in expected.items()]
        _require(min(overlaps) >= _SAME_BOX, f"an IoU of {min(overlaps):.2f} with the CPU's box")
        for result in ours.stream(_camera(frames, for_ever=True), find=True):  # the search has a thread of its own
            if _named(result.predictions):
                break
        return f"the CPU's {len(overlaps)} objects, with an IoU of at least {min(overlaps):.2f}"

    def frame(self) -> float:
        """Milliseconds for a 720p frame, with 100 objects."""
        return self._time(on_each(self._hundred_objects().predict, changing_frames()))

    def streams(self) -> float:
        """Frames a second from 32 streams in memory, with 100 objects and no reuse."""
        length = 2 if self._rehearse else 25 if self._device == PLAIN else 200  # a second or so on a large GPU
        system, streams = self._hundred_objects(), changing_streams(32, length)

        def run() -> object:
            if isinstance(system, Recognizer):
                return sum(1 for _ in system.stream(streams, reuse=False))
            return [system.predict_batch(batch) for batch in zip(*streams, strict=True)]

        return 32_000 * length / self._time(run)

    def finding(self) -> list[float]:
        """Frames a second in clutter, with both `accurate`s: each frame searched, and as `run` follows a file."""
        recognizer, frames = self._taught("accurate", "accurate"), _circling(3 if self._rehearse else 90)
        searched = self._time(on_each(partial(recognizer.predict_regions, find=True), frames))
        followed = self._time(lambda: sum(1 for _ in recognizer.stream(frames, find=True, reuse=False)))
        return [1000 / searched, 1000 * len(frames) / followed]

    def _time(self, work: Callable[[], object]) -> float:
        return race({"": work}, rounds=1 if self._rehearse else 3, seconds=0.7, rest=0)[""]

    def _hundred_objects(self):
        if self._device != PLAIN:
            recognizer = self.opened.enter_context(Recognizer("default", device=self._device))
            return teach(recognizer, 5 if self._rehearse else 100, 1)
        from benchmarks.plain_script import PlainScript

        _require((file := plain_onnx_path(PLAIN_BACKBONE)).exists(), f"there is no {file}")
        return PlainScript(file, device="cpu" if self._rehearse else "cuda")

    def _taught(self, model: str, finder: str) -> Recognizer:
        recognizer = Recognizer(model, self._scratch / "gallery.db", self._device, finder=finder)
        self.opened.enter_context(recognizer)
        recognizer.enroll_many({thing: [_close_up(thing, seed) for seed in (1, 2)] for thing in _THINGS})
        recognizer.wait_for_large_network()
        return recognizer

    def _pair(self, model: str, finder: str) -> tuple[Recognizer, Recognizer]:
        """One gallery on the device and on the CPU."""
        ours = self._taught(model, finder)
        return ours, self.opened.enter_context(Recognizer(model, ours.gallery.path, "cpu", finder=finder))


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise EdgeFSLError(otherwise)


def _close_up(thing: str, seed: int) -> np.ndarray:
    image, ((x1, y1, x2, y2),) = cluttered((thing, 300, 200), seed=seed)
    return resize_to(image[y1 - 4 : y2 + 4, x1 - 4 : x2 + 4], 192, 192)


def _circling(count: int) -> list[np.ndarray]:
    """720p frames in which the things move on a floor that is not plain."""
    angles = np.arange(count)[:, None] * 2 * np.pi / 90 + np.arange(len(_THINGS))
    xs, ys = 95 + 150 * np.arange(len(_THINGS)) + 10 * np.cos(angles), 200 + 90 * np.sin(angles)
    scenes = (cluttered(*zip(_THINGS, x, y, strict=True))[0] for x, y in zip(xs, ys, strict=True))
    return [resize_to(scene[20:380], 1280, 720) for scene in scenes]


def _camera(frames: Sequence[np.ndarray], *, for_ever: bool = False) -> Source:
    """A live source at 30 frames a second. `for_ever` holds the last frame."""

    def play() -> Iterator[np.ndarray]:
        for index in range(sys.maxsize if for_ever else len(frames)):
            time.sleep(1 / 30)
            yield frames[min(index, len(frames) - 1)]

    return Source(Kind.MEMORY, "", "camera", play(), live=True)


def _named(predictions: Sequence[Prediction]) -> dict:
    return {each.label: each.box for each in predictions if each.label}


def _stand_in(device: str, scratch: Path) -> None:
    import pytest

    from edgefsl_runtime.backends.tensorrt import engine_files
    from tests.backends.stand_ins import run_cuda_on_host, run_tensorrt_on_host

    (run_tensorrt_on_host if device == "tensorrt" else run_cuda_on_host)(patch := pytest.MonkeyPatch())
    patch.setattr(engine_files, "cache_folder", lambda: scratch)  # its engines are not real ones


def main(scratch: str, mode: str, device: str, trial: str, *arguments: str) -> None:
    # A backend warns when its fastest form is wrong, and then settles on another.
    logging.getLogger("edgefsl_runtime").addHandler(warnings := logging.handlers.BufferingHandler(sys.maxsize))
    if rehearse := mode == "rehearse":
        import_onnxruntime()
        _stand_in(device, Path(scratch))
    trials = Trials(device, Path(scratch), rehearse=rehearse)
    try:
        with trials.opened:
            value = getattr(trials, trial)(*arguments)
    except EdgeFSLError as error:
        sys.exit(str(error))
    print(json.dumps({"value": value, "warning": " ".join(dict.fromkeys(e.getMessage() for e in warnings.buffer))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
