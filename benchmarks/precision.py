"""FP16 and INT8 against FP32: `python -m benchmarks.precision DATA [--top1] [--int8 MODEL] [--fp16 MODEL]`.

A MODEL is timm:NAME, a preset or a model folder. `--top1` adds the five tasks, about 13,000 embeddings a model.
FP16 runs here with every node's result rounded to FP16, as a GPU stores it. Its speed needs a GPU, and is not measured.
"""

import argparse
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from benchmarks.material import changing_frames, on_each, teach
from benchmarks.tasks import mean_top1
from edgefsl import Recognizer
from edgefsl_export import convert_model, export_timm
from edgefsl_export.precision.halving import with_rounding
from edgefsl_runtime.common.stopwatch import race
from edgefsl_runtime.model.presets import load_model


def compare_top1(data: Path, fp32: Path, lower: Path, *, within: float) -> None:
    exact, rounded = (mean_top1(data, model=model, device="cpu") for model in (fp32, lower))
    print(
        f"  mean top-1 {rounded:.2f} against {exact:.2f}: {rounded - exact:+.2f} (target: within {within})", flush=True
    )


def as_fp32(name: str, data: Path, out: Path) -> Path:
    if name.startswith("timm:"):
        return export_timm(name.removeprefix("timm:"), out, photos=data / "ordinary").folder
    return load_model(name).folder


def measure_fp16(name: str, data: Path, scratch: Path, *, top1: bool) -> None:
    fp32 = as_fp32(name, data, scratch / "for-fp16")
    report = convert_model(fp32, scratch / "fp16", precision="fp16", photos=data / "ordinary")
    print(f"FP16, {name}: cosine lowest {report.lowest_cosine:.5f}, mean {report.mean_cosine:.5f} (target: 0.999)")
    if top1:
        half = load_model(report.folder)
        simulated = replace(half, folder=scratch / "rounded", manifest=replace(half.manifest, precision="fp32"))
        simulated.save(with_rounding(half.read_graph()))
        compare_top1(data, fp32, simulated.folder, within=0.3)


def measure_int8(name: str, data: Path, scratch: Path, *, top1: bool) -> None:
    fp32 = as_fp32(name, data, scratch / "for-int8")
    report = convert_model(fp32, scratch / "int8", precision="int8", photos=data / "ordinary")
    print(
        f"INT8, {name}: cosine lowest {report.lowest_cosine:.4f}, mean {report.mean_cosine:.4f}; "
        f"{report.float_layers} of {report.layers} layers in float"
    )
    with ExitStack() as stack:
        frames, contenders = changing_frames(), {}
        for precision, folder in (("fp32", fp32), ("int8", report.folder)):
            recognizer = teach(stack.enter_context(Recognizer(folder, device="cpu")), 3, 1)
            contenders[precision] = on_each(recognizer.predict, frames)
        times = race(contenders)
    gain = times["fp32"] / times["int8"]
    print(f"  a 720p frame {times['int8']:.2f} ms against {times['fp32']:.2f}: {gain:.2f}× (target: 1.3×)", flush=True)
    if top1:
        compare_top1(data, fp32, report.folder, within=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fp16", default="default")
    parser.add_argument("--int8", default="timm:resnet18.a1_in1k")
    parser.add_argument("--top1", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure_fp16(options.fp16, options.data, Path(scratch), top1=options.top1)
        measure_int8(options.int8, options.data, Path(scratch), top1=options.top1)


if __name__ == "__main__":
    main()
