"""`edgefsl correct`."""

import os
from pathlib import Path
from typing import Any

import click

from edgefsl.cli.options import PATH, json_option, open_recognizer, recognizer_options, region_options, twin_option
from edgefsl.cli.output import print_reports


@click.command("correct")
@click.argument("photo", type=PATH)
@click.argument("name", required=False)
@click.option("--none", "nothing", is_flag=True, help="The photo shows none of the objects. Takes no NAME.")
@click.option("--wrong", metavar="NAME", help="The name that was given, if that was for another copy of the picture.")
@twin_option
@region_options
@recognizer_options
@json_option
def command(
    photo: Path,
    name: str | None,
    nothing: bool,
    wrong: str | None,
    allow_twin: bool,
    roi: Any,
    find: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Say what a photo really shows, to mend an answer or to confirm it.

    Of confirmed photos, each object keeps the few that teach most.
    """
    if nothing == (name is not None):
        raise click.UsageError("Give either NAME or --none.")
    if name and os.path.isfile(name) and not os.path.isfile(photo):  # noqa: PTH113  (Path raises on a long name)
        raise click.UsageError("The PHOTO comes first, and then the NAME.")
    report = open_recognizer(options).correct(photo, name, roi=roi, find=find, wrong=wrong, allow_twin=allow_twin)
    print_reports([report], as_json=as_json)
