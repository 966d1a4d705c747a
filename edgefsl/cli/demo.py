"""`edgefsl demo`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from edgefsl.cli.options import PATH, device_option, json_option, model_option, open_recognizer
from edgefsl.cli.output import print_outcome


@click.command("demo")
@click.option("--out", type=PATH, default="edgefsl-demo.mp4", show_default=True, help="The video.")
@click.option("--show", is_flag=True, help="Also play it in a window.")
@model_option
@device_option
@json_option
def command(out: Path, show: bool, as_json: bool, **options: Any) -> None:
    """Teach and recognise rendered objects. It needs no camera, and leaves your gallery alone."""
    from edgefsl.demo.story import Verdict, run_demo

    wrong = []
    for step in run_demo(open_recognizer(options), out, show=show):
        print_outcome(str(step), asdict(step), as_json=as_json)
        if isinstance(step, Verdict) and not step.is_right:
            wrong.append(step.shown)
    print_outcome(f"The annotated video is {out.absolute()}", {"video": str(out.absolute())}, as_json=as_json)
    if wrong:
        raise click.ClickException(f"The answer was wrong for: {', '.join(wrong)}. Try the default model.")
