"""`edgefsl predict`."""

from contextlib import closing
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from edgefsl.cli.options import json_option, open_recognizer, recognizer_options, region_options
from edgefsl.cli.output import describe, note, print_outcome

if TYPE_CHECKING:
    from edgefsl_runtime.recognizer import Recognizer
    from edgefsl_runtime.results.predictions import Result

_MANY = 10


@click.command("predict")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--explain", is_flag=True, help="Also name the stored views that each answer most resembles.")
@region_options
@recognizer_options
@json_option
def command(paths: tuple[str, ...], explain: bool, roi: Any, find: bool, as_json: bool, **options: Any) -> None:
    """Name what photos show. A PATH is a photo, or a folder of photos at any depth."""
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
                ranked = [each for each in item.predictions if each.candidates]
                unknown += bool(ranked) and not any(each.label for each in ranked)
                text, predictions = describe(item.predictions), [each.to_dict() for each in item.predictions]
                if explain:
                    text += _explain(recognizer, item, predictions)
                print_outcome(
                    f"{item.source}: {text}", {"source": item.source, "predictions": predictions}, as_json=as_json
                )
    if 2 * unknown > answered >= _MANY and options["threshold"] is None and options["strictness"] is None:
        lenient = "" if recognizer.calibration else ", or use --strictness 0.2"  # which would set the bound aside
        note(f"{unknown} of {answered} got no name. If they were taught, add views like these{lenient}.")
    if named_failed:
        raise click.exceptions.Exit(1)
    if not answered:
        raise click.ClickException("None of the photos could be used.")


def _explain(recognizer: "Recognizer", result: "Result", records: list[dict[str, Any]]) -> str:
    """Give each prediction's record the stored views that its region most resembles, and return them as text."""
    from edgefsl_runtime.detection.cutout import cut_out

    text, size = "", recognizer.model.manifest.size
    for prediction, record in zip(result.predictions, records, strict=True):
        if prediction.candidates:
            label = prediction.candidates[0].label
            if prediction.detection:
                views = recognizer.similar_views(cut_out(result.image, prediction.detection, size), label)
            else:  # the box of a whole photo that was decoded small is clipped to it
                views = recognizer.similar_views(result.image, label, roi=prediction.box)
            record["views"] = [asdict(view) for view in views]
            text += "".join(f"\n  like view {view.view[:8]} of {view.name} {view.score:.2f}" for view in views)
    return text
