"""What commands print. Standard output holds only results; everything else goes to standard error."""

import io
import json
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from edgefsl_runtime.enrollment.report import EnrollReport
    from edgefsl_runtime.results.predictions import Prediction


def set_up_streams() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def print_json(record: dict[str, Any]) -> None:
    print(json.dumps(record, ensure_ascii=False, allow_nan=False), flush=True)


def print_outcome(text: str, record: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        print_json(record)
    else:
        click.echo(text)


def print_reports(reports: Iterable["EnrollReport"], *, as_json: bool) -> None:
    for report in reports:
        print_outcome(str(report), report.to_dict(), as_json=as_json)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def note(message: str) -> None:
    click.echo(message, err=True)


def describe(predictions: Sequence["Prediction"]) -> str:
    def describe_one(prediction: "Prediction") -> str:
        best = [f"{each.label} {each.score:.2f}" for each in prediction.candidates]
        if prediction.status == "named":
            return f"{best[0]} ({prediction.confidence:.0%} sure)"
        if prediction.status == "ambiguous":
            return f"ambiguous ({' or '.join(best[:2])})"
        return f"unknown (nearest: {best[0]})" if best else "unknown"

    return ", ".join(map(describe_one, predictions)) or "nothing"


def progress_bar(unit: str) -> Callable[[Iterable], Iterable]:
    """Wraps a loop in a bar that shows on a terminal only."""
    if not sys.stderr.isatty():
        return iter
    from tqdm import tqdm

    return lambda items: tqdm(items, unit=f" {unit}", leave=False, delay=0.5)
