"""`edgefsl run`."""

import time
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgefsl.cli.options import PATH, group_options, json_option, open_recognizer, recognizer_options, region_options
from edgefsl.cli.output import describe, note, print_json, print_outcome
from edgefsl_runtime.errors import InputError

if TYPE_CHECKING:
    from edgefsl_runtime.pipeline.counting import Line, ObjectCounter
    from edgefsl_runtime.results.events import Event

_Seconds = click.FloatRange(0, 3600, min_open=True)


def _parse_line(context: click.Context, parameter: click.Parameter, text: str | None) -> "Line | None":
    from edgefsl_runtime.pipeline.counting import Line

    try:
        return None if text is None else Line.of(text.split(","))  # type: ignore[arg-type]
    except InputError as error:
        raise click.BadParameter(str(error)) from None


counting_options = group_options(
    click.option("--count", is_flag=True, help="Keep totals of the objects that appear. On a belt, add --find."),
    click.option(
        "--line",
        metavar="X1,Y1,X2,Y2",
        callback=_parse_line,
        help="Count only the objects that cross this line. It implies --count and --find.",
    ),
)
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
@counting_options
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
    count: bool,
    line: "Line | None",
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
    from edgefsl_runtime.pipeline.counting import ObjectCounter
    from edgefsl_runtime.pipeline.events import LINGER, SETTLE, EventDebouncer
    from edgefsl_runtime.sources.frames import Notice
    from edgefsl_runtime.sources.source import parse_sources

    parsed = parse_sources(sources)
    recognizer = open_recognizer(options, to_recognise=True)
    regions = recognizer.regions(roi, find=find or line is not None)
    watched = recognizer.watch(*parsed, roi=regions, reuse=reuse, reduced=not (show or save))
    shown: dict[int, tuple] = {}
    dropped: dict[int, int] = {}
    seen, start = 0, time.monotonic()
    counter = ObjectCounter(line) if count or line else None
    debouncer = EventDebouncer(parsed, settle=settle or SETTLE, linger=linger or LINGER, counter=counter)
    items = play(watched, parsed, recognizer, regions=regions, show=show, save=save, counter=counter)
    try:
        with suppress(KeyboardInterrupt), closing(items):
            for item in items:
                news = debouncer.update(item) if events or counter else []
                _print_events(news if events else [], as_json=as_json)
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
                seen += 1
                if seen == frames:
                    break
    finally:
        news = debouncer.finish()
        _print_events(news if events else [], as_json=as_json)
        if counter and seen:  # also after a failure, which must not take an hour's totals along
            _print_totals(counter, as_json=as_json, finds=regions.finder is not None)
    note(f"{seen} frames at {seen / (time.monotonic() - start):.0f} fps, {sum(dropped.values())} dropped.")


def _print_totals(counter: "ObjectCounter", *, as_json: bool, finds: bool) -> None:
    print_outcome(f"Counted {counter.describe()}.", counter.to_dict(), as_json=as_json)
    if not finds:
        note("Without --find, a picture or box counts as one object, and an untaught one is not counted.")


def _print_events(events: list["Event"], *, as_json: bool) -> None:
    for event in events:
        print_outcome(str(event), event.to_dict(), as_json=as_json)
