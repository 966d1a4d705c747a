"""Top-1 against time per frame, with the alternatives: `python -m benchmarks.accuracy DATA --plots docs/images`."""

from pathlib import Path

import click
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import ScalarFormatter

from benchmarks import alternatives
from benchmarks.backbones import BACKBONES, plain_onnx_file
from benchmarks.embedded import EmbeddedTask, load_tasks
from benchmarks.labels import IMPRINTING
from benchmarks.material import changing_frames, on_each, teach
from benchmarks.plain_script import PlainScript
from benchmarks.tasks import TASKS, Task, mean_top1
from edgefsl import Recognizer
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.common.stopwatch import race

PRESETS = ("fast", "default")
"""`benchmarks.cascade` measures `accurate`."""
SHOTS = (1, 5)
OURS, THEIRS = "#0b6e4f", "#777777"


def frame_times() -> dict[str, float]:
    """Milliseconds for a 720p frame. The alternatives are timed at their best, as the plain ONNX script."""
    frames = changing_frames()
    predictors = {name: PlainScript(plain_onnx_file(name)) for name in BACKBONES}
    predictors |= {name: teach(Recognizer(name, device="cpu"), 5, 1) for name in PRESETS}
    return race({name: on_each(predictor.predict, frames) for name, predictor in predictors.items()})


def few_objects(tasks: list[EmbeddedTask]) -> None:
    rng = np.random.default_rng(0)
    for count in (2, 3):
        galleries = [
            (task, list(rng.choice(len(task.views), count, replace=False))) for task in tasks for _ in range(20)
        ]
        for shots in SHOTS:
            ours, plain = (
                np.mean([task.top1(each, shots, rule) for task, each in galleries]) for rule in (Rule(), IMPRINTING)
            )
            print(f"{count} objects, {shots} shots: edgefsl {ours:.1f}, plain imprinting {plain:.1f}")


def forgetting(task: EmbeddedTask, axes: plt.Axes) -> None:
    counts = [*range(20, len(task.views), 5)[:-1], len(task.views)]
    for name, rule, colour in (("edgefsl", Rule(), OURS), ("plain imprinting", IMPRINTING, THEIRS)):
        curve = [task.top1(range(count), 5, rule, asked=range(20)) for count in counts]
        print(f"The first 20 objects among {counts[0]} to {counts[-1]}, {name}:", *np.round(curve, 1))
        axes.plot(counts, curve, "o-", color=colour, label=name, markersize=4)
    axes.set(xlabel="Objects enrolled (grocery, 5 shots)", ylabel="Top-1 of the first 20 (%)")
    axes.legend(frameon=False)


def scatter(rows: dict[str, tuple[str, np.ndarray]], times: dict[str, float], axes: plt.Axes) -> None:
    for name, (network, top1) in rows.items():
        is_ours = network in PRESETS
        axes.plot(
            times[network], top1[:, 1].mean(), "o", color=OURS if is_ours else THEIRS, markersize=8 if is_ours else 4
        )
        shift = -4 if "ProtoNet" in name else 2
        axes.annotate(name, (times[network], top1[:, 1].mean()), (7, shift - 2), textcoords="offset points", fontsize=7)
    axes.set(xscale="log", xlabel="Milliseconds for a 720p frame (CPU)", ylabel="Mean top-1 at 5 shots (%)")
    axes.set_xlim(right=12 * max(times.values()))
    axes.xaxis.set_major_formatter(ScalarFormatter())


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--plots", type=click.Path(path_type=Path), help="A folder for accuracy.png.")
@click.option("--end-to-end", is_flag=True, help="Also score `default` through Recognizer, with no cached embedding.")
def main(data: Path, plots: Path | None, end_to_end: bool) -> None:
    tasks, rows = [Task.load(data, name) for name in TASKS], {}
    for backbone in BACKBONES:
        for method in alternatives.METHODS:
            top1 = [[alternatives.top1(method, backbone, task, shots) for shots in SHOTS] for task in tasks]
            rows[f"{method}, {backbone}"] = (backbone, np.array(top1))
    embedded = {preset: load_tasks(data, preset) for preset in PRESETS}
    for preset, its_tasks in embedded.items():
        top1 = [[task.top1(range(len(task.views)), shots, Rule()) for shots in SHOTS] for task in its_tasks]
        rows[f"edgefsl {preset}"] = (preset, np.array(top1))
    times = frame_times()

    print("| System | " + " | ".join(TASKS) + " | Mean | ms |\n" + "|---" * (len(TASKS) + 3) + "|")
    for name, (network, top1) in rows.items():
        cells = (f"{one:.1f} / {five:.1f}" for one, five in (*top1, top1.mean(axis=0)))
        print(f"| {name} | {' | '.join(cells)} | {times[network]:.1f} |")
    few_objects(embedded["default"])
    figure, (left, right) = plt.subplots(1, 2, figsize=(10.5, 4), width_ratios=(3, 2), layout="constrained")
    scatter(rows, times, left)
    forgetting(embedded["default"][0], right)
    if plots is not None:
        figure.savefig(plots / "accuracy.png", dpi=110)
    if end_to_end:
        print(f"default through Recognizer, 5 shots: {mean_top1(data, device='cpu'):.1f}")


if __name__ == "__main__":
    main()
