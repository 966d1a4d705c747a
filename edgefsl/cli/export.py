"""`edgefsl export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgefsl.cli.options import PATH, WEIGHTS, json_option
from edgefsl.cli.output import print_outcome
from edgefsl_runtime.common.atomic import expand_home

if TYPE_CHECKING:
    from edgefsl_export import ParityReport
    from edgefsl_export.standalone.writing import StandaloneReport

# The options that each kind of source takes, beside those that all do.
_OWN_OPTIONS = {
    "timm:NAME": {"size", "checkpoint"},
    "an ONNX file": {"size", "mean", "std", "channels", "layout", "output"},
    "a checkpoint": {"size"},
    "a preset or a model folder": set(),
    "a gallery": {"batch", "model", "strictness", "threshold", "weights", "metric", "augment", "turns", "base_classes"},
}


def _parse_colour(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[float, ...] | None:
    if text is None:
        return None
    try:
        values = tuple(map(float, text.split(",")))
    except ValueError:
        values = ()
    if len(values) not in (1, 3):
        raise click.BadParameter("Give one number, or three with commas between them.")
    return values * (3 // len(values))


@click.command("export")
@click.argument("source")
@click.option("--out", required=True, type=PATH, help="The model folder to write, or for a gallery FILE.onnx.")
@click.option("--format", type=click.Choice(["onnx", "engine"]), help="engine: add a TensorRT engine. [default: onnx]")
@click.option(
    "--precision",
    type=click.Choice(["fp32", "fp16", "int8"]),
    help="int8 needs --photos. [default: fp32, or a model folder's own]",
)
@click.option("--size", type=click.IntRange(8), help="The input's side in pixels. [default: the backbone's usual one]")
@click.option("--photos", type=PATH, help="A folder of varied photos to calibrate and check on.")
@click.option("--checkpoint", type=PATH, help="timm: weights in place of the published ones.")
@click.option("--mean", metavar="R,G,B", callback=_parse_colour, help="ONNX: subtracted from pixels of 0 to 1.")
@click.option("--std", metavar="R,G,B", callback=_parse_colour, help="ONNX: what the pixels are then divided by.")
@click.option("--channels", type=click.Choice(["rgb", "bgr"]), help="ONNX: the order that it takes. [default: rgb]")
@click.option("--layout", type=click.Choice(["nchw", "nhwc"]), help="ONNX: its input's axes. [default: by their sizes]")
@click.option("--output", metavar="NAME", help="ONNX: the output that is the embedding, if it has several.")
@click.option("--batch", type=click.IntRange(1), help="Gallery: take this many float NCHW pictures, as NPUs want.")
@click.option("--model", metavar="DIR", help="Gallery: where its model is, if that has moved.")
@click.option("--strictness", type=click.FloatRange(0, 1), help="Gallery: as for predict.")
@click.option("--threshold", type=click.FloatRange(-1, 1), help="Gallery: as for predict.")
@click.option("--weights", type=WEIGHTS, help="Gallery: as for predict.")
@click.option("--metric/--no-metric", default=None, help="Gallery: as for predict.")
@click.option("--augment/--no-augment", default=None, help="Gallery: as for predict.")
@click.option("--turns/--no-turns", default=None, help="Gallery: as for predict.")
@click.option("--base-classes/--no-base-classes", default=None, help="Gallery: as for predict.")
@json_option
def command(source: str, out: Path, as_json: bool, **options: Any) -> None:
    """Write a model folder for the runtime. It fails, and writes nothing, unless the result agrees with its source.

    SOURCE is a checkpoint (FILE.pt), timm:NAME, an ONNX embedder (FILE.onnx), a preset or a model folder.
    The last three need no torch. Nor does a gallery (FILE.db), which becomes one ONNX file that gives names.
    """
    given = {name: value for name, value in options.items() if value is not None}
    kind = _kind_of(source)
    if misplaced := given.keys() - _OWN_OPTIONS[kind] - {"format", "precision", "photos"}:
        raise click.UsageError(f"--{min(misplaced).replace('_', '-')} does not apply to {kind}.")
    report = _export(kind, source, out, given)
    print_outcome(str(report), report.to_dict(), as_json=as_json)


def _kind_of(source: str) -> str:
    from edgefsl_runtime.gallery.transfer import is_gallery

    path = expand_home(source)
    if source.startswith("timm:"):
        return "timm:NAME"
    if is_gallery(path) or (path.suffix.lower() == ".db" and not path.is_dir()):
        return "a gallery"
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        return "an ONNX file"
    is_checkpoint = path.is_file() or (path.suffix == ".pt" and not path.is_dir())
    return "a checkpoint" if is_checkpoint else "a preset or a model folder"


def _export(kind: str, source: str, out: Path, options: dict[str, Any]) -> "ParityReport | StandaloneReport":
    from edgefsl_export import convert_model, export_onnx, export_recognizer, export_timm

    if kind == "a gallery":
        return export_recognizer(source, out, **options)
    if kind == "a checkpoint":
        from edgefsl.training.deploy import export_checkpoint

        return export_checkpoint(Path(source), out, **options)
    if kind == "timm:NAME":
        return export_timm(source.removeprefix("timm:"), out, **options)
    return (export_onnx if kind == "an ONNX file" else convert_model)(source, out, **options)
