"""`edgefsl predict`."""

from contextlib import closing
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from edgefsl.cli.options import find_option, json_option, open_recognizer, recognizer_options, roi_option
from edgefsl.cli.output import describe, note, print_outcome

if TYPE_CHECKING:
    from edgefsl_runtime.recognizer import Recognizer

_MANY = 10


@click.command("predict")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--explain", is_flag=True, help="Also name the stored views that each answer most resembles.")
@roi_option
@find_option
@recognizer_options
@json_option
def command(paths: tuple[str, ...], explain: bool, roi: Any, find: bool, as_json: bool, **options: Any) -> None:
    """Name what photos show. A PATH is a photo, or a folder of photos at any depth."""
    from edgefsl_runtime.detection.regions import Regions
    from edgefsl_runtime.sources.frames import Notice
    from edgefsl_runtime.sources.source import gather_photos

    photos, problems = gather_photos(paths)
    recognizer = open_recognizer(options, to_recognise=True)
    for problem in problems:
        note(f"Error: {problem}")
    answered, unknown, named_failed = 0, 0, bool(problems)
    with closing(recognizer.watch(photos, roi=roi, find=find, reduced=True)) as items:
        for item in items:
            if isinstance(item, Notice):
                named_failed = named_failed or item.source in paths
                note(f"{'Error' if item.source in paths else 'Skipped'}: {item.message}")
            elif item is not None:
                answered += 1
                unknown += any(each.candidates for each in item.predictions) and not any(
                    each.label for each in item.predictions
                )
                text, predictions = describe(item.predictions), [each.to_dict() for each in item.predictions]
                if explain:
                    seen = recognizer.predictor.prepare(item.image, Regions.of(roi, find=find)).images
                    text += _explain(recognizer, seen, predictions)
                print_outcome(
                    f"{item.source}: {text}", {"source": item.source, "predictions": predictions}, as_json=as_json
                )
    if 2 * unknown > answered >= _MANY and options["threshold"] is None and options["strictness"] > 0.2:
        note(
            f"{unknown} of {answered} are unknown. If they were taught, add views like these, or use --strictness 0.2."
        )
    if named_failed:
        raise click.exceptions.Exit(1)
    if not answered:
        raise click.ClickException("None of the photos could be used.")


def _explain(recognizer: "Recognizer", seen: list[Any], records: list[dict[str, Any]]) -> str:
    """Give each prediction's record the stored views that its region most resembles, and return them as text."""
    text = ""
    for region, record in zip(seen, records, strict=True):
        if record["candidates"]:
            views = recognizer.similar_views(region, record["candidates"][0]["label"])
            record["views"] = [asdict(view) for view in views]
            text += "".join(f"\n  like view {view.view[:8]} of {view.name} {view.score:.2f}" for view in views)
    return text
