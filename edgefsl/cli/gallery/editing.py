"""The subcommands of `edgefsl gallery` that list, edit and move objects."""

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
    twin_option,
)
from edgefsl.cli.output import note, print_json, print_outcome, print_reports, print_table, progress_bar

if TYPE_CHECKING:
    from edgefsl_runtime.gallery.store import Gallery

# These commands need no model. They accept the options for one, so that a script can pass every command the same.
file_options = group_options(
    gallery_option,
    click.option("--model", hidden=True, expose_value=False),
    click.option("--device", hidden=True, expose_value=False),
    json_option,
)
_model_options = group_options(model_option, gallery_option, device_option, json_option)


def open_gallery(path: Path) -> "Gallery":
    from edgefsl_runtime.gallery.store import Gallery

    return click.get_current_context().with_resource(Gallery(path))


@click.group("gallery")
def command() -> None:
    """List, test, edit and move the objects that have been taught."""


@command.command("list")
@click.option("--csv", "sheet", type=PATH, metavar="OUT.csv", help="Also save a sheet for `gallery data --from`.")
@click.option("--overwrite", is_flag=True, help="Replace OUT.csv if it exists.")
@file_options
def list_objects(sheet: Path | None, overwrite: bool, gallery: Path, as_json: bool) -> None:
    """List the objects, how many views each has, and their fields."""
    from edgefsl_runtime.gallery.fields.sheets import save_sheet
    from edgefsl_runtime.gallery.store import EMPTY_SCENE, Member

    store = open_gallery(gallery)
    if sheet is not None:
        save_sheet(store, sheet, overwrite=overwrite)
    objects, data = store.objects(), store.all_fields()
    if as_json:
        for each in objects:
            print_json({**asdict(each), "data": data.get(each.name, {})})
    elif objects:
        texts = {name: ", ".join(map("=".join, own.items())).replace("\n", " ") for name, own in data.items()}
        rows = [(each.shots, each.name, texts.get(each.name, "")) for each in objects]
        print_table([("VIEWS", "NAME", "DATA" if data else ""), *rows])
        if negatives := ", ".join(f"{each.negatives} for {each.name}" for each in objects if each.negatives):
            note(f"Views taught with --not: {negatives}.")
    else:
        note(f"There are no objects in {gallery}." if gallery.exists() else f"{gallery} does not exist yet.")
    if empty := len(store.digests(Member(EMPTY_SCENE, negative=True))):
        note(f"Views of the empty scene: {empty}.")


@command.command()
@click.argument("name", required=False)
@click.option("--view", metavar="ID", help="Only this view, as `gallery check` and its contact sheet number it.")
@click.option("--not", "negatives", is_flag=True, help="Only the views that were taught with --not.")
@click.option("--purge", is_flag=True, help="Also erase its pictures from the undo history. This is final.")
@click.option("--empty", is_flag=True, help="Forget the views of the empty scene. Takes no NAME.")
@file_options
def forget(
    name: str | None, view: str | None, negatives: bool, purge: bool, empty: bool, gallery: Path, as_json: bool
) -> None:
    """Remove an object."""
    from edgefsl_runtime.gallery.store import EMPTY_SCENE, Member
    from edgefsl_runtime.results.names import clean_name

    if empty == (name is not None):
        raise click.UsageError("Give either NAME or --empty.")
    store, owner = open_gallery(gallery), EMPTY_SCENE if name is None else clean_name(name)
    if view:
        digests = store.digests(Member(owner)) + store.digests(Member(owner, negative=True))
        matches = {digest for digest in digests if digest.startswith(view)}
        view = matches.pop() if len(matches) == 1 else view
    store.forget(owner, view=view, negatives=negatives, purge=purge)
    subject = f"{'a view of ' if view else ''}{Member(owner, negatives)}"
    ending = " and erased its pictures." if purge else ". `edgefsl gallery undo` brings it back."
    print_outcome(f"Forgot {subject}{ending}", {"forgot": name, "view": view, "purged": purge}, as_json=as_json)


@command.command()
@click.argument("old")
@click.argument("new")
@click.option("--merge", is_flag=True, help="If NEW is another object, join the two.")
@file_options
def rename(old: str, new: str, merge: bool, gallery: Path, as_json: bool) -> None:
    """Give an object another name."""
    open_gallery(gallery).rename(old, new, merge=merge)
    print_outcome(f"Renamed {old} to {new}.", {"renamed": old, "to": new}, as_json=as_json)


@command.command()
@click.option("--received", is_flag=True, help="The last change that came from another device instead.")
@file_options
def undo(received: bool, gallery: Path, as_json: bool) -> None:
    """Take this device's last change back."""
    from edgefsl_runtime.gallery.history import describe_undo

    undone = open_gallery(gallery).undo(received=received)
    ending = " `edgefsl gallery redo` brings it back." if undone else ""
    print_outcome(describe_undo(undone) + ending, {"undid": undone}, as_json=as_json)


@command.command()
@file_options
def redo(gallery: Path, as_json: bool) -> None:
    """Bring back what undo took last."""
    redone = open_gallery(gallery).redo()
    print_outcome(f"Redid: {redone}.", {"redid": redone}, as_json=as_json)


@command.command()
@click.argument("file", type=PATH)
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@file_options
def export(file: Path, overwrite: bool, gallery: Path, as_json: bool) -> None:
    """Write the objects to one file, without the undo history."""
    from edgefsl_runtime.gallery.transfer import export_gallery

    count = export_gallery(open_gallery(gallery), file, overwrite=overwrite)
    print_outcome(f"Exported {count} objects to {file}.", {"file": str(file), "objects": count}, as_json=as_json)


@command.command("import")
@click.argument("file", type=PATH)
@twin_option
@_model_options
def import_file(file: Path, allow_twin: bool, as_json: bool, **options: Any) -> None:
    """Merge in an exported file. An object that is here already gains the views that it lacks.

    An empty gallery also takes the file's model and calibration.
    """
    from edgefsl_runtime.enrollment.binding import model_for_import

    options["model"] = options["model"] or model_for_import(open_gallery(options["gallery"]), file)
    recognizer = open_recognizer(options)
    reports = recognizer.import_gallery(file, allow_twin=allow_twin, progress=progress_bar("views"))
    print_reports(reports, as_json=as_json)
    recognizer.wait_for_large_network()  # or the next command would have to


@command.command()
@_model_options
def reembed(model: str | None, gallery: Path, device: str, as_json: bool) -> None:
    """Move the gallery to --model, by embedding its pictures again."""
    from edgefsl_runtime.enrollment import binding

    count = binding.reembed(open_gallery(gallery), model, device=device, progress=progress_bar("views"))
    print_outcome(f"Embedded {count} views again.", {"views": count}, as_json=as_json)
