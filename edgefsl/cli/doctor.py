"""`edgefsl doctor`."""

from dataclasses import asdict

import click

from edgefsl.cli.options import json_option
from edgefsl.cli.output import print_outcome


@click.command("doctor")
@click.option("--model", envvar="EDGEFSL_MODEL", help="The model to try the backends with.")
@click.option("--gallery", envvar="EDGEFSL_GALLERY", help="The gallery to check for damage.")
@click.option("--device", envvar="EDGEFSL_DEVICE", default="auto", help="The device that has to work.")
@json_option
def command(model: str | None, gallery: str | None, device: str, as_json: bool) -> None:
    """Check packages, backends, cameras and the gallery, and say how to repair what is broken."""
    from edgefsl.diagnosis import diagnose

    broken = False
    for finding in diagnose(model=model, gallery=gallery, device=device.strip().lower()):
        broken = broken or finding.status == "problem"
        print_outcome(f"{finding.status:8}{finding.subject:12} {finding.detail}", asdict(finding), as_json=as_json)
    raise click.exceptions.Exit(int(broken))
