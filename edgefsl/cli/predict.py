"""`edgefsl predict`."""

from contextlib import closing
from typing import Any

import click

from edgefsl.cli.options import find_option, json_option, open_recognizer, recognizer_options, roi_option
from edgefsl.cli.output import describe, note, print_outcome


@click.command("predict")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@roi_option
@find_option
@recognizer_options
@json_option
def command(paths: tuple[str, ...], roi: Any, find: bool, as_json: bool, **options: Any) -> None:
    """Name what photos show. A PATH is a photo, or a folder of photos at any depth."""
    from edgefsl_runtime.sources.frames import Notice
    from edgefsl_runtime.sources.source import gather_photos

    photos = gather_photos(paths)
    recognizer = open_recognizer(options, to_recognise=True)
    answered, named_failed = False, False
    with closing(recognizer.watch(photos, roi=roi, find=find, reduced=True)) as items:
        for item in items:
            if isinstance(item, Notice):
                named_failed = named_failed or item.source in paths
                note(f"{'Error' if item.source in paths else 'Skipped'}: {item.message}")
            elif item is not None:
                answered = True
                record = {"source": item.source, "predictions": [each.to_dict() for each in item.predictions]}
                print_outcome(f"{item.source}: {describe(item.predictions)}", record, as_json=as_json)
    if named_failed:
        raise click.exceptions.Exit(1)
    if not answered:
        raise click.ClickException("None of the photos could be read.")
