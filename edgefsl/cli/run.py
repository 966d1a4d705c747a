"""`edgefsl run`."""

import time
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgefsl.cli.options import PATH, group_options, json_option, open_recognizer, recognizer_options, region_options
from edgefsl.cli.output import describe, note, print_json, print_outcome

if TYPE_CHECKING:
    from edgefsl_runtime.pipeline.events import Event

_Seconds = click.FloatRange(0, 3600, min_open=True)

debouncing_options = group_options(
    click.option("--reuse/--no-reuse", default=True, help="Let a frame in which nothing changed keep the last answer."),
    click.option("--smooth/--no-smooth", default=True, help="Answer from all the frames that showed a thing so far."),
    click.option("--settle", type=_Seconds, help="Seconds for which a name must prevail to appear. [default: 0.3]"),
    click.option("--linger", type=_Seconds, help="Seconds for which it must be gone to leave. [default: 0.7]"),
)


@click.command("run")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--show", is_flag=True, help="Open a window. In it, T teaches what is in view.")
@click.option("--save", type=PATH, metavar="OUT.mp4", help="Write the annotated video.")
@click.option("--frames", type=click.IntRange(1), help="Stop after this many frames, of all sources together.")
@click.option(
    "--events", is_flag=True, help="Print only when an object appears or leaves, or a camera goes or returns."
)
@debouncing_options
@region_options
@recognizer_options
@json_option
def command(
    sources: tuple[str, ...],
    show: bool,
    save: Path | None,
    frames: int | None,
    events: bool,
    reuse: bool,
    settle: float | None,
    linger: float | None,
    roi: Any,
    find: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Recognise objects in videos, cameras and streams, until they end or Ctrl-C.

    A SOURCE is a video, a camera index, /dev/video0, csi://0, an rtsp:// or http(s):// URL, a GStreamer pipeline,
    a photo or a folder. Without --json, a line is printed only when the answer changes.
    """
    from edgefsl_runtime.display.playback import play
    from edgefsl_runtime.pipeline.events import LINGER, SETTLE, EventDebouncer
    from edgefsl_runtime.sources.frames import Notice
    from edgefsl_runtime.sources.source import parse_sources

    parsed = parse_sources(sources)
    recognizer = open_recognizer(options, to_recognise=True)
    regions = recognizer.regions(roi, find=find)
    watched = recognizer.watch(*parsed, roi=regions, reuse=reuse, reduced=not (show or save))
    shown: dict[int, tuple] = {}
    dropped: dict[int, int] = {}
    count, start = 0, time.monotonic()
    debouncer = EventDebouncer(parsed, settle=settle or SETTLE, linger=linger or LINGER)
    items = play(watched, parsed, recognizer, regions=regions, show=show, save=save)
    try:
        with suppress(KeyboardInterrupt), closing(items):
            for item in items:
                if events:
                    _print_events(debouncer.update(item), as_json=as_json)
                if isinstance(item, Notice):
                    if as_json or not events or item.kind == "skipped":
                        note(item.message)
                    shown.clear()
                    continue
                answer = (item.source, *(prediction.label for prediction in item.predictions))
                if as_json and not events:
                    print_json(item.to_dict())
                elif answer != shown.get(item.lane) and not events:
                    click.echo(f"{item.source} {item.time:7.2f} s  {describe(item.predictions)}")
                shown[item.lane], dropped[item.lane] = answer, item.dropped
                count += 1
                if count == frames:
                    break
    finally:
        _print_events(debouncer.finish(), as_json=as_json)
    note(f"{count} frames at {count / (time.monotonic() - start):.0f} fps, {sum(dropped.values())} dropped.")


def _print_events(events: list["Event"], *, as_json: bool) -> None:
    for event in events:
        print_outcome(str(event), event.to_dict(), as_json=as_json)
