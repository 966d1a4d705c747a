"""`edgefsl bench`."""

from dataclasses import asdict
from pathlib import Path

import click

from edgefsl.cli.options import device_option, gallery_option, json_option, model_option, open_recognizer
from edgefsl.cli.output import print_outcome


@click.command("bench")
@click.option(
    "--objects", type=click.IntRange(1, 10_000), default=20, show_default=True, help="How many to teach first."
)
@click.option("--seconds", type=click.FloatRange(0, 600), default=1.0, show_default=True, help="For each stage.")
@model_option
@gallery_option
@device_option
@json_option
def command(objects: int, seconds: float, model: str | None, gallery: Path, device: str, as_json: bool) -> None:
    """Time each stage on this device, on rendered 720p frames. The gallery only supplies the model."""
    from edgefsl.timing import time_stages
    from edgefsl_runtime.enrollment.binding import choose_model
    from edgefsl_runtime.gallery.store import Gallery

    with Gallery(gallery) as own:
        location = choose_model(model, own.model())[1].location
    recognizer = open_recognizer({"model": location, "device": device})
    for stage in time_stages(recognizer, objects=objects, seconds=seconds):
        text = f"{stage.stage:20}{stage.milliseconds:9.2f} ms{1000 / stage.milliseconds:9.1f} a second"
        print_outcome(text, {**asdict(stage), "device": recognizer.device}, as_json=as_json)
