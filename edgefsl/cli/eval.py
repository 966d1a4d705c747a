"""`edgefsl eval`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from edgefsl.cli.options import PATH, device_option, gallery_option, json_option, open_recognizer, weights_option
from edgefsl.cli.output import note, print_json, print_table
from edgefsl_runtime.common.atomic import expand_home

if TYPE_CHECKING:
    from edgefsl.evaluation.run import Learner


def _numbers(least: int) -> Any:
    def parse(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[int]:
        words = (word for value in values for word in value.split(","))
        number: click.ParamType = click.IntRange(least)
        return sorted({number.convert(word, parameter, context) for word in words})

    return parse


@click.command("eval")
@click.argument("data", type=PATH)
@click.option(
    "--model", envvar="EDGEFSL_MODEL", metavar="NAME|DIR|FILE.pt", help="A preset, model folder or checkpoint."
)
@click.option("--ways", multiple=True, callback=_numbers(2), metavar="N,...", help="Classes per episode. [default: 5]")
@click.option("--shots", multiple=True, callback=_numbers(1), metavar="K,...", help="Shots per class. [default: 5]")
@click.option("--queries", type=click.IntRange(1), help="Queries per class. [default: 15, or what there are]")
@click.option("--episodes", type=click.IntRange(1), default=600, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, help="The same seed gives every model the same episodes.")
@click.option("--classes", type=PATH, metavar="LIST", help="Test these subfolders, one a line. [default: all]")
@click.option(
    "--protocol",
    type=click.Choice(["episodes", "gidaris", "qi"]),
    default="episodes",
    help="episodes: N-way K-shot. gidaris: Novel, Base and Both. qi: top-1 among all classes.",
)
@click.option("--query-photos", "query_folder", type=PATH, metavar="DIR", help="Unseen photos, for gidaris and qi.")
@click.option("--plots", type=PATH, metavar="DIR", help="Draw accuracy by shots and the most confused classes here.")
@weights_option
@click.option("--metric/--no-metric", default=True, help="As for enroll. A checkpoint has no adapted metric.")
@click.option("--augment/--no-augment", default=None, help="As for enroll. A checkpoint has no augmented copies.")
@gallery_option
@device_option
@json_option
def command(
    data: Path,
    model: str | None,
    classes: Path | None,
    plots: Path | None,
    weights: str,
    metric: bool,
    augment: bool | None,
    gallery: Path,
    device: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure few-shot accuracy on DATA, a folder with one subfolder per class.

    A preset or model folder is measured through the runtime, and a checkpoint by its method's own rule.
    To measure the objects that you have taught, use `edgefsl gallery test`.
    """
    from edgefsl.evaluation.folders import read_class_list
    from edgefsl.evaluation.messages import some
    from edgefsl.evaluation.plots import prepare_plots, save_plots
    from edgefsl.evaluation.report import records, table
    from edgefsl.evaluation.run import evaluate

    if click.get_current_context().get_parameter_source("gallery") is ParameterSource.COMMANDLINE:
        _refuse_objects(gallery, data)
    names = read_class_list(classes)
    if plots is not None:
        prepare_plots(plots)
    learner = _open(model, gallery, device, weights=weights, metric=metric, augment=augment)
    evaluation = evaluate(learner, data, classes=names, **options)
    if evaluation.seen:
        note(f"The model was trained on {some(evaluation.seen)}, so new classes will score lower. See --classes.")
    if as_json:
        for record in records(evaluation):
            print_json(record)
    else:
        print_table(table(evaluation))
    if plots is not None:
        note(f"Wrote {' and '.join(map(str, save_plots(evaluation, plots)))}.")


def _refuse_objects(gallery: Path, data: Path) -> None:
    """Whoever names a gallery would take the model's accuracy for that of its objects."""
    from edgefsl_runtime.gallery.store import Gallery

    if not gallery.exists():
        raise click.UsageError(f"There is no gallery {gallery}. To measure a model, leave --gallery out.")
    with Gallery(gallery) as store:
        if store.objects():
            test = shlex.join(["edgefsl", "gallery", "test", str(data), "--gallery", str(gallery)])
            raise click.UsageError(
                f"`eval` measures a model, and no taught object takes part. To measure those, run `{test}`. "
                "To measure a model, give --model in place of --gallery."
            )


def _open(model: str | None, gallery: Path, device: str, **rule: Any) -> "Learner":
    path = expand_home(model or "")
    if path.is_file() or (path.suffix == ".pt" and not path.is_dir()):
        if rule["augment"]:
            raise click.UsageError("--augment is the runtime's: export the checkpoint, and evaluate the model folder.")
        from edgefsl.training.learner import CheckpointLearner

        return CheckpointLearner(path, device=device, weights=rule["weights"])
    from edgefsl.evaluation.deployed import RuntimeLearner

    # The gallery only says which model is meant; its objects take no part.
    recognizer = open_recognizer({"model": model, "gallery": gallery if model is None else None, "device": device})
    return RuntimeLearner(recognizer, **rule)
