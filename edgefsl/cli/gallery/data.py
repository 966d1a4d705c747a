"""`edgefsl gallery data`."""

from pathlib import Path

import click

from edgefsl.cli.gallery.editing import file_options, open_gallery
from edgefsl.cli.options import PATH
from edgefsl.cli.output import note, print_json, print_outcome


@click.command()
@click.argument("name", required=False)
@click.argument("edits", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--from", "sheet", type=PATH, metavar="FILE.csv", help="Set them for many. Its column `name` says whose.")
@file_options
def data(name: str | None, edits: tuple[str, ...], sheet: Path | None, gallery: Path, as_json: bool) -> None:
    """Show or set an object's own fields, such as SKU and price. KEY= removes one."""
    from edgefsl_runtime.gallery.fields.sheets import load_sheet

    if (name is None) == (sheet is None):
        raise click.UsageError("Give either NAME or --from.")
    if stray := [each for each in edits if "=" not in each]:
        raise click.UsageError(f"{stray[0]!r} is not KEY=VALUE. Put quotes around a name or value that has blanks.")
    store = open_gallery(gallery)
    if sheet is not None:
        report = load_sheet(store, sheet)
        for row in report.unmatched:
            note(f"No object matches {row}")
        print_outcome(str(report), report.to_dict(), as_json=as_json)
        return
    assert name is not None
    if edits:
        store.set_fields({name: dict(each.split("=", 1) for each in edits)})
    fields = store.fields(name)
    if as_json:
        print_json({"name": name, "data": fields})
    elif fields:
        click.echo("\n".join(f"{key}={value}" for key, value in fields.items()))
    else:
        note(f"{name} has no fields.")
