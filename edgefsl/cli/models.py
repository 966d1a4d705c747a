"""`edgefsl models` and its subcommands."""

from pathlib import Path

import click

from edgefsl.cli.options import json_option
from edgefsl.cli.output import print_json, print_outcome, print_table


@click.group("models")
def command() -> None:
    """List the presets, and copy them for offline devices."""


@command.command("list")
@json_option
def list_presets(as_json: bool) -> None:
    """List the presets."""
    from edgefsl_runtime.model.folder import Model
    from edgefsl_runtime.model.presets import PRESET_FOLDER, PRESETS, Weights, is_cached

    rows = []
    for name, preset in PRESETS.items():
        manifest, weights = Model.load(PRESET_FOLDER / preset).manifest, Weights.of(preset)
        about = {"model": preset, "size": manifest.size, "licence": manifest.licence}
        rows.append(
            {"name": name, **about, "megabytes": sum(each.megabytes for each in weights), "cached": is_cached(preset)}
        )
    if as_json:
        for row in rows:
            print_json(row)
    else:
        print_table([[key.upper() for key in rows[0]], *(list(row.values()) for row in rows)])


@command.command()
@click.argument("name")
@click.option("--out", type=click.Path(path_type=Path), help="Also copy the model folder here.")
@json_option
def pull(name: str, out: Path | None, as_json: bool) -> None:
    """Fetch a preset, so that it works offline."""
    from edgefsl_runtime.model import presets

    folder = presets.pull(name, out)
    print_outcome(f"{name} is in {folder}.", {"name": name, "folder": str(folder)}, as_json=as_json)
