"""`edgefsl enroll`."""

from pathlib import Path
from typing import Any

import click

from edgefsl.cli.options import find_option, json_option, open_recognizer, recognizer_options, roi_option
from edgefsl.cli.output import print_reports, progress_bar


@click.command("enroll")
@click.argument("arguments", nargs=-1, metavar="NAME SOURCE...")
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    help="How much of a video or camera to watch. [default: 3 of a camera, all of a file]",
)
@click.option("--folders", type=click.Path(path_type=Path), help="Teach each subfolder as an object, in one change.")
@click.option("--not", "negative", is_flag=True, help="The sources show something that is not NAME.")
@click.option("--empty", is_flag=True, help="The sources show the scene with no object. Takes no NAME.")
@roi_option
@find_option
@recognizer_options
@json_option
def command(
    arguments: tuple[str, ...],
    seconds: float | None,
    folders: Path | None,
    negative: bool,
    empty: bool,
    roi: Any,
    find: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Teach an object, or add views to it.

    A SOURCE is a photo, a folder, a video, a camera index, a stream's URL or a GStreamer pipeline.
    """
    from edgefsl_runtime.enrollment.collecting import class_folders
    from edgefsl_runtime.gallery.names import clean_name
    from edgefsl_runtime.sources.source import parse_sources

    if folders is not None:
        if arguments or negative or empty:
            raise click.UsageError("--folders takes the names from its subfolders; give nothing else.")
        objects = class_folders(folders)
        reports = open_recognizer(options).enroll_many(
            objects, roi=roi, find=find, seconds=seconds, progress=progress_bar("objects")
        )
    else:
        if len(arguments) < (1 if empty else 2) or (empty and negative):
            raise click.UsageError("Give NAME SOURCE..., or --empty SOURCE..., or --folders DIR.")
        name, sources = (None, arguments) if empty else (clean_name(arguments[0]), arguments[1:])
        material = parse_sources(sources)
        recognizer = open_recognizer(options)
        if name is None or negative:
            reports = [recognizer.enroll_negative(name, material, roi=roi, find=find, seconds=seconds)]
        else:
            reports = [recognizer.enroll(name, material, roi=roi, find=find, seconds=seconds)]
    print_reports(reports, as_json=as_json)
