"""Plots of an evaluation: accuracy by shots, and the most confused classes."""

import importlib.util
from pathlib import Path

from edgefsl.evaluation.report import most_confused
from edgefsl.evaluation.run import Evaluation
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.imaging.lettering import render_text


def prepare_plots(folder: Path) -> None:
    """Fail now, rather than after a long evaluation, if plots cannot be written to `folder`."""
    if importlib.util.find_spec("matplotlib") is None:
        raise InputError("Plots need matplotlib: pip install matplotlib.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder} for the plots: {error.strerror}.") from None


def save_plots(evaluation: Evaluation, folder: Path) -> list[Path]:
    """Write `accuracy.png`, and `confused.png` for the last result, into `folder`."""
    prepare_plots(folder)
    from matplotlib.figure import Figure
    from matplotlib.offsetbox import AnnotationBbox, OffsetImage

    accuracy = Figure(figsize=(6, 4), layout="constrained")
    axes = accuracy.subplots()
    curves: dict[str, list[tuple[int, float, float]]] = {}
    for result in sorted(evaluation.results, key=lambda result: (result.ways, result.shots)):
        for name, part in (result.parts or {"": result.accuracy}).items():
            curves.setdefault(f"{result.ways}-way {name}".strip(), []).append((result.shots, part.mean, part.ci95))
    for label, points in curves.items():
        shots, means, intervals = zip(*points, strict=True)
        axes.errorbar(shots, means, intervals, marker="o", capsize=3, label=label)
    axes.set(xlabel="Shots", ylabel="Accuracy (%), with its 95% interval")
    axes.set_xticks(sorted({result.shots for result in evaluation.results}))
    axes.grid(alpha=0.3)
    axes.legend()

    confused = Figure(figsize=(6, 4))
    axes = confused.subplots()
    last = evaluation.results[-1]
    mistakes = most_confused(last, evaluation.names)[::-1]
    axes.barh(range(len(mistakes)), [mistake.percent for mistake in mistakes])
    axes.set_yticks([])
    for row, mistake in enumerate(mistakes):  # matplotlib's own font covers few scripts, and reads $ as markup
        ink = render_text(f"{mistake.truth} → {mistake.guess} ", 28)
        words = OffsetImage(255 - ink, cmap="gray", dpi_cor=False)
        place = axes.get_yaxis_transform()
        axes.add_artist(AnnotationBbox(words, (0, row), xycoords=place, box_alignment=(1, 0.5), frameon=False))
    title = f"{'Most confused classes' if mistakes else 'No mistakes'}, {last.ways}-way {last.shots}-shot"
    axes.set(xlabel="Share of the first class's queries (%)", title=title)

    files = {folder / "accuracy.png": accuracy, folder / "confused.png": confused}
    for file, figure in files.items():
        try:
            figure.savefig(file, dpi=150, bbox_inches="tight")  # which grows to hold names of any length
        except OSError as error:
            raise InputError(f"Cannot write {file}: {error.strerror}.") from None
    return list(files)
