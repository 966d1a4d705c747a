"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from edgefsl.cli.output import note
from edgefsl_runtime.common.atomic import expand_home
from edgefsl_runtime.detection.finder import FINDERS, resolve_finder
from edgefsl_runtime.errors import InputError

if TYPE_CHECKING:
    from edgefsl_runtime.recognizer import Recognizer

Command = TypeVar("Command", bound=Callable[..., Any])


class _HomePath(click.Path):
    """A shell leaves the ~ of `--out=~/x` alone, and writing there would make a folder of that name."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(expand_home(value), param, ctx)


PATH = _HomePath(path_type=Path)
WEIGHTS = click.Choice(["auto", "imprint", "attention"])


def _callback(convert: Callable[[Any], Any]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    """An option's callback, for which input that the runtime refuses is wrong usage."""

    def callback(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        try:
            return convert(value)
        except InputError as error:
            raise click.BadParameter(str(error)) from None

    return callback


@_callback
def _check_device(value: str) -> str:
    from edgefsl_runtime.backends.registry import parse_device

    parse_device(value)
    return value


@_callback
def _parse_boxes(values: tuple[str, ...]) -> Any:
    from edgefsl_runtime.detection.regions import Regions

    return Regions.of([value.split(",") for value in values] or None).boxes  # type: ignore[arg-type]


@_callback
def _gallery_or_default(value: str | None) -> Path:
    from edgefsl_runtime.enrollment.binding import default_gallery_path

    if value == "":
        raise click.BadParameter("The path is empty.")
    return default_gallery_path() if value is None else expand_home(value)


def group_options(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


model_option = click.option(
    "--model",
    envvar="EDGEFSL_MODEL",
    metavar="NAME|DIR",
    help="A preset or a model folder. [default: the gallery's own]",
)
gallery_option = click.option(
    "--gallery",
    envvar="EDGEFSL_GALLERY",
    metavar="FILE",
    callback=_gallery_or_default,
    help="The file that keeps the objects. [default: one in your data folder]",
)
device_option = click.option(
    "--device",
    envvar="EDGEFSL_DEVICE",
    default="auto",
    metavar="DEVICE",
    callback=_check_device,
    help="auto, cpu, cuda[:N] or tensorrt[:N]. A named device is used or the command fails.",
)
weights_option = click.option(
    "--weights",
    type=WEIGHTS,
    default="auto",
    help="How class weights are made. Attention needs a model trained with its generator.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, and nothing else.")
twin_option = click.option(
    "--allow-twin", is_flag=True, help="Make a new object although its name is nearly another's."
)
region_options = group_options(
    click.option(
        "--roi",
        multiple=True,
        metavar="X1,Y1,X2,Y2",
        callback=_parse_boxes,
        help="Look only at this box. May be repeated.",
    ),
    click.option("--find", is_flag=True, help="Locate the objects in each frame, and take them one by one."),
    click.option(
        "--finder",
        default="auto",
        metavar="|".join([*FINDERS, "FILE.onnx"]),
        callback=_callback(resolve_finder),
        help="How --find looks. `accurate` downloads 358 MB once.",
    ),
)
rule_options = group_options(
    weights_option,
    click.option(
        "--metric/--no-metric", default=True, help="Off: Qi's exact rule, the plain cosine with the mean view."
    ),
    click.option("--augment/--no-augment", default=None, help="Count augmented copies. [default: as --metric]"),
    click.option("--turns/--no-turns", default=True, help="Off: know objects only near the angles shown."),
    click.option(
        "--base-classes/--no-base-classes", default=True, help="Also name the classes the model was trained on."
    ),
)
recognizer_options = group_options(
    model_option,
    gallery_option,
    device_option,
    rule_options,
    click.option("--threshold", type=click.FloatRange(-1, 1), help="A cosine that replaces the derived unknown test."),
    click.option(
        "--strictness",
        type=click.FloatRange(0, 1),
        help="From 0 (name more) to 1 (say unknown more). [default: as calibrated, or else 0.5]",
    ),
    click.option("--candidates", type=click.IntRange(1), default=5, help="How many of the best classes to list."),
)


def open_recognizer(options: dict[str, Any], *, to_recognise: bool = False) -> "Recognizer":
    """A recogniser for the values of `recognizer_options`. It says which device it really uses."""
    from edgefsl_runtime.recognizer import Recognizer

    recognizer = Recognizer(**options)
    click.get_current_context().call_on_close(recognizer.close)
    note(f"Using {recognizer.model.manifest.name} on {recognizer.device} ({recognizer.embedder.precision}).")
    if to_recognise and not recognizer.labels:
        state = "is empty" if options["gallery"].exists() else "does not exist yet"
        note(f"The gallery {options['gallery']} {state}, so everything is unknown. `edgefsl enroll` teaches an object.")
    return recognizer
