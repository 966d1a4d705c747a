"""`edgefsl export`."""

from pathlib import Path
from typing import Any

import click

from edgefsl.cli.options import json_option
from edgefsl.cli.output import print_outcome


@click.command("export")
@click.argument("source", metavar="FILE.pt|timm:NAME")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The model folder to write.")
@click.option("--size", type=click.IntRange(8), help="The input's side in pixels. [default: the backbone's usual one]")
@click.option("--photos", type=click.Path(path_type=Path), help="A folder of varied photos to check the export on.")
@click.option("--checkpoint", type=click.Path(path_type=Path), help="Weights to use in place of timm's published ones.")
@json_option
def command(source: str, out: Path, size: int | None, checkpoint: Path | None, as_json: bool, **options: Any) -> None:
    """Write a model folder for the runtime. It fails unless the result agrees with PyTorch."""
    if source.startswith("timm:"):
        from edgefsl_export import export_timm

        report = export_timm(source.removeprefix("timm:"), out, size=size, checkpoint=checkpoint, **options)
    elif size is not None or checkpoint is not None:
        raise click.UsageError("--size and --checkpoint are for timm:NAME. A trained checkpoint has its own.")
    else:
        from edgefsl.training.deploy import export_checkpoint

        report = export_checkpoint(Path(source), out, **options)
    print_outcome(str(report), report.to_dict(), as_json=as_json)
