"""The `edgefsl` command: finds a subcommand, and turns failures into a line of text and an exit status."""

import difflib
import importlib
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any

import click

from edgefsl.cli.output import set_up_streams
from edgefsl_runtime.common.memory import is_out_of_memory
from edgefsl_runtime.common.parallel import CAPTURE_THREAD
from edgefsl_runtime.errors import EdgeFSLError

COMMANDS = (
    "demo",
    "enroll",
    "predict",
    "correct",
    "run",
    "serve",
    "gallery",
    "train",
    "eval",
    "export",
    "models",
    "bench",
    "doctor",
)
_ALIASES = {"enrol": "enroll"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        name = _ALIASES.get(name, name)
        return importlib.import_module(f"edgefsl.cli.{name}").command if name in COMMANDS else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in (*COMMANDS, *_ALIASES) and (close := difflib.get_close_matches(args[0], COMMANDS, n=1)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {close[0]!r}?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EdgeFSLError as error:
            raise click.ClickException(str(error)) from error
        except (ImportError, AttributeError, TypeError, ValueError) as error:  # how broken libraries fail
            from edgefsl.diagnosis import find_repair

            if repair := find_repair(error):
                raise click.ClickException(repair) from error
            raise
        except BrokenPipeError:  # click ends quietly on this one
            raise
        except OSError as error:
            raise click.ClickException(f"{error.filename or 'System error'}: {error.strerror or error}.") from error
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise click.ClickException("Out of memory. Use smaller input, or a smaller model.") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="edgefsl")
def cli() -> None:
    """Show a camera an object for a few frames, and it recognises it from then on.

    Options such as --gallery follow the command's name.
    """


def _hang_up(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # a closing terminal and its shell each send one
    raise KeyboardInterrupt


def main() -> None:
    # Read when each library loads. Their own messages would repeat ours, or quote a camera's password.
    for variable, value in {"OPENCV_LOG_LEVEL": "SILENT", "HF_HUB_VERBOSITY": "error"}.items():
        os.environ.setdefault(variable, value)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # timm imports the hub client before we do
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    set_up_streams()
    handler = logging.StreamHandler()
    for package in ("edgefsl", "edgefsl_export", "edgefsl_runtime"):
        logger = logging.getLogger(package)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
    # A service manager's stop is as orderly as Ctrl-C, which works even where a script's `&` has turned it off.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup sets it
        signal.signal(signal.SIGHUP, _hang_up)
    try:
        cli(prog_name="edgefsl")
    except SystemExit as ending:
        # All is closed and saved by now. An orderly exit would only wait for a stalled camera's read to time out.
        if any(thread.name == CAPTURE_THREAD for thread in threading.enumerate()):
            with suppress(OSError):
                sys.stdout.flush()
            os._exit(int(ending.code or 0))
        raise
