"""`edgefsl models` and its subcommands."""

from pathlib import Path

import click

from edgefsl.cli.options import PATH, json_option
from edgefsl.cli.output import print_json, print_outcome, print_table


@click.group("models")
def command() -> None:
    """List the presets, copy them for offline devices, and trust a model's engine."""


@command.command("list")
@json_option
def list_presets(as_json: bool) -> None:
    """List the presets, and the accurate finder."""
    from edgefsl_runtime.model.finders.store import OWLVIT, OWLVIT_NAME, OWLVIT_SIDE, owlvit_file
    from edgefsl_runtime.model.folder import MANIFEST_FILE
    from edgefsl_runtime.model.manifest import Manifest
    from edgefsl_runtime.model.presets import PRESET_FOLDER, PRESETS, is_cached, weights_of

    rows = []
    for name, preset in PRESETS.items():
        manifest, weights = (
            Manifest.from_json((PRESET_FOLDER / preset / MANIFEST_FILE).read_bytes()),
            weights_of(preset),
        )
        about = {"model": preset, "size": manifest.size, "licence": manifest.licence}
        rows.append(
            {"name": name, **about, "megabytes": sum(each.megabytes for each in weights), "cached": is_cached(preset)}
        )
    about = {"model": OWLVIT.repository.partition("/")[2], "size": OWLVIT_SIDE, "licence": "apache-2.0"}
    rows.append({"name": OWLVIT_NAME, **about, "megabytes": OWLVIT.megabytes, "cached": owlvit_file().exists()})
    if as_json:
        for row in rows:
            print_json(row)
    else:
        print_table([[key.upper() for key in rows[0]], *(list(row.values()) for row in rows)])


@command.command()
@click.argument("name")
@click.option("--out", type=PATH, help="Also copy the model folder here.")
@json_option
def pull(name: str, out: Path | None, as_json: bool) -> None:
    """Fetch a preset or `accurate-finder`, so that it works offline."""
    from edgefsl_runtime.embedding.loading import pull_preset
    from edgefsl_runtime.model.finders.store import OWLVIT_NAME, pull_owlvit

    folder = pull_owlvit(out) if name == OWLVIT_NAME else pull_preset(name, out)
    print_outcome(f"{name} is in {folder}.", {"name": name, "folder": str(folder)}, as_json=as_json)


@command.command()
@click.argument("folder", type=PATH)
@json_option
def trust(folder: Path, as_json: bool) -> None:
    """Let this account run the TensorRT engine in a model folder.

    An engine is native code, so trust only one that you would run as a program.
    """
    from edgefsl_runtime.backends.tensorrt.engine_files import trust_engine

    trust_engine(folder)
    print_outcome(f"The engine in {folder} is trusted.", {"folder": str(folder)}, as_json=as_json)
