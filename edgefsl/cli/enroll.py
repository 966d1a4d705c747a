"""`edgefsl enroll`."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from edgefsl.cli.options import PATH, json_option, open_recognizer, recognizer_options, region_options, twin_option
from edgefsl.cli.output import print_reports, progress_bar


@click.command("enroll")
@click.argument("arguments", nargs=-1, metavar="NAME SOURCE...")
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    help="How much of a video or camera to watch. [default: 3 of a camera, all of a file]",
)
@click.option(
    "--folders", type=PATH, help="Teach each subfolder, or each class of a COCO or YOLO data set, in one change."
)
@click.option("--not", "negative", is_flag=True, help="The sources show something that is not NAME.")
@click.option("--empty", is_flag=True, help="The sources show the scene with no object. Takes no NAME.")
@click.option("--server", metavar="URL", help="Teach a running `edgefsl serve`: with no SOURCE, from its camera.")
@click.option("--camera", type=click.IntRange(0), default=0, help="Which of the server's cameras, counted from 0.")
@click.option("--token", envvar="EDGEFSL_TOKEN", help="The server's token.")
@twin_option
@region_options
@recognizer_options
@json_option
def command(
    arguments: tuple[str, ...],
    seconds: float | None,
    folders: Path | None,
    negative: bool,
    empty: bool,
    server: str | None,
    camera: int,
    token: str | None,
    allow_twin: bool,
    roi: Any,
    find: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Teach an object, or add views to it.

    A SOURCE is a photo, a folder, a video, a camera index, a stream's URL or a GStreamer pipeline.
    """
    from edgefsl_runtime.enrollment.collecting import folder_objects
    from edgefsl_runtime.enrollment.report import EnrollReport
    from edgefsl_runtime.results.names import clean_name
    from edgefsl_runtime.sources.source import parse_source, parse_sources

    objects: Any
    if folders is not None:
        if arguments or negative or empty:
            raise click.UsageError("--folders takes the names from its subfolders or labels; give nothing else.")
        objects = folder_objects(folders)
        if (roi or find) and not all(isinstance(each, list) for each in objects.values()):
            raise click.UsageError("The labels already say where each object is; leave out --roi and --find.")
    else:
        if len(arguments) < (not empty) + (server is None) or (empty and negative):
            raise click.UsageError("Give NAME SOURCE..., or --empty SOURCE..., or --folders DIR.")
        if (
            not empty
            and _is_a_source(arguments[0])
            and not any(each.startswith(arguments[0]) for each in arguments[1:])
        ):
            raise click.UsageError("The object's NAME comes first, and this looks like a SOURCE. Give NAME SOURCE...")
        name, sources = (None, arguments) if empty else (clean_name(arguments[0]), arguments[1:])
        objects = {name: parse_sources(sources) if sources else []}
    how = {"roi": roi, "find": find, "seconds": seconds}
    reports: Iterable[EnrollReport]
    recognizer = None
    if server is not None:
        from edgefsl.client import HttpClient

        client = click.get_current_context().with_resource(closing(HttpClient(server, token)))
        reports = (
            report
            for each, given in objects.items()
            for report in client.enroll(
                each,
                list(map(parse_source, _as_files(given))),
                camera=camera,
                negative=negative,
                allow_twin=allow_twin,
                **how,
            )
        )
    elif negative or empty:
        reports = [(recognizer := open_recognizer(options)).enroll_negative(name, objects[name], **how)]
    else:
        progress = progress_bar("objects") if folders else iter
        recognizer = open_recognizer(options)
        reports = recognizer.enroll_many(objects, allow_twin=allow_twin, progress=progress, **how)
    print_reports(reports, as_json=as_json)
    if recognizer:  # or the next command would have to
        recognizer.wait_for_large_network()


def _as_files(given: Iterable[Any]) -> Iterator[Any]:
    """Sources as they are, and crops as files that last until the command ends, since a server is sent files."""
    import cv2
    import numpy as np

    folder = Path(click.get_current_context().with_resource(tempfile.TemporaryDirectory()))
    for number, each in enumerate(given):
        if isinstance(each, np.ndarray):
            (folder / f"{number}.png").write_bytes(cv2.imencode(".png", each)[1].tobytes())
        yield folder / f"{number}.png" if isinstance(each, np.ndarray) else each


def _is_a_source(name: str) -> bool:
    """A bare word may be both a folder and the name of what is in it, so only what nobody means as a name counts."""
    from edgefsl_runtime.sources.folders import VIDEO_SUFFIXES
    from edgefsl_runtime.sources.photos import PHOTO_SUFFIXES
    from edgefsl_runtime.sources.source import hide_secrets

    if "://" in name:
        return name.lower().startswith(("rtsp", "csi")) or hide_secrets(name) != name
    is_path = name.endswith(("/", os.sep)) or Path(name).suffix.lower() in PHOTO_SUFFIXES | VIDEO_SUFFIXES
    return is_path and os.path.exists(name)  # noqa: PTH110  (Path raises on a name too long for a file)
