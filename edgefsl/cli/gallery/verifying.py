"""`edgefsl gallery check`, `test` and `calibrate`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgefsl.cli.options import (
    PATH,
    device_option,
    gallery_option,
    group_options,
    json_option,
    model_option,
    open_recognizer,
    recognizer_options,
    region_options,
    rule_options,
)
from edgefsl.cli.output import note, print_json, print_outcome, print_table, progress_bar

if TYPE_CHECKING:
    from edgefsl_runtime.verification.report import GalleryTest

_own_options = group_options(rule_options, model_option, gallery_option, device_option, json_option)
_MISTAKES_SHOWN = 20


@click.command()
@click.option("--sheet", type=PATH, metavar="OUT.png", help="Also save a contact sheet.")
@recognizer_options
@json_option
def check(sheet: Path | None, as_json: bool, **options: Any) -> None:
    """Estimate from each object's own views how often it gets its name, and say what to mend."""
    report = open_recognizer(options, to_recognise=True).check(sheet=sheet)
    if as_json:
        for record in (*map(asdict, report.objects), *map(asdict, report.warnings)):
            print_json(record)
        note(report.summary)
    elif report.objects:
        rows = [
            (each.name, each.shots, *map(_percent, (each.right, each.misnamed, each.accuracy)), each.rival or "-")
            for each in report.objects
        ]
        print_table([("NAME", "VIEWS", "NAMED RIGHTLY", "MISNAMED", "RANKED FIRST", "NEAREST RIVAL"), *rows])
        click.echo("\n" + ("\n".join(warning.message for warning in report.warnings) or "Nothing to mend."))
        click.echo(f"\n{report.summary} `edgefsl gallery test DIR` runs one.")


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@click.option("--plot", type=PATH, metavar="OUT.png", help="Also save a plot of right against wrong names.")
@region_options
@recognizer_options
@json_option
def test(folder: Path, plot: Path | None, roi: Any, find: bool, as_json: bool, **options: Any) -> None:
    """Try this gallery on labelled photos.

    DIR has a subfolder for each name; one that the gallery lacks holds untaught things. With --find, it holds photos
    and their boxes in annotations.json.
    """
    report = open_recognizer(options).test(folder, roi=roi, find=find, plot=plot, progress=progress_bar("photos"))
    if as_json:
        record = report.to_dict()
        for mistake in record.pop("mistakes"):
            print_json(mistake)
        print_json(record)
    else:
        _print_test(report)
        note(f"Saved the plot as {plot}." if plot else "--plot OUT.png draws right against wrong names.")
    for message in report.notes:
        note(message)


@click.command()
@click.argument("folder", type=PATH, metavar="[DIR]", required=False)
@click.option("--max-wrong", type=click.FloatRange(0.01, 50), metavar="P", help="In percent of the names given.")
@click.option("--remove", is_flag=True, help="Go back to the default operating point.")
@region_options
@_own_options
def calibrate(
    folder: Path | None, max_wrong: float | None, remove: bool, roi: Any, find: bool, as_json: bool, **options: Any
) -> None:
    """Set the gallery so that at most P% of the names given are wrong.

    DIR is as for `gallery test`, with photos that were not taught. With no arguments, show the calibration.
    """
    from edgefsl_runtime.gallery.calibration import remove_calibration
    from edgefsl_runtime.gallery.store import Gallery

    if (folder is None) != (max_wrong is None) or (remove and folder):
        raise click.UsageError("Give DIR and --max-wrong P, or --remove, or nothing to see the calibration.")
    absent = "The gallery is not calibrated."
    if remove:
        with Gallery(options["gallery"]) as gallery:
            removed = remove_calibration(gallery)
        print_outcome("Removed the calibration." if removed else absent, {"removed": removed}, as_json=as_json)
        return
    recognizer = open_recognizer(options)
    if folder is None or max_wrong is None:
        found = recognizer.calibration
    else:
        found = recognizer.calibrate(folder, max_wrong=max_wrong, roi=roi, find=find, progress=progress_bar("photos"))
    print_outcome(str(found or absent), found.to_dict() if found else {"max_wrong": None}, as_json=as_json)
    for message in found.notes if found else ():
        note(message)


def _print_test(report: "GalleryTest") -> None:
    print_table([("Photos", report.photos), *((meaning, f"{value:.1f}%") for meaning, value in report.figures())])
    if report.calibration:
        click.echo(report.calibration)
    curve = [
        (f"{each.least_confidence:.0%}", f"{each.right:.1f}%", f"{each.wrong_among_named:.1f}%")
        for each in report.curve
        if round(100 * each.least_confidence) % 5 == 0
    ]
    confusions = [(each.truth, each.label, each.count) for each in report.confusions]
    mistakes = [
        (each.truth or "-", each.label or f"({each.status})", f"{each.confidence:.0%}", each.source)
        for each in report.mistakes[:_MISTAKES_SHOWN]
    ]
    for heading, rows in (
        (("LEAST CONFIDENCE", "NAMED RIGHTLY", "WRONG AMONG NAMED"), curve),
        (("SHOWN", "CALLED", "TIMES"), confusions),
        (("SHOWN", "CALLED", "SURE", "PHOTO"), mistakes),
    ):
        if rows:
            click.echo()
            print_table([heading, *rows])
    if (more := len(report.mistakes) - _MISTAKES_SHOWN) > 0:
        click.echo(f"{more} more failed. --json lists them all.")


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}%"
