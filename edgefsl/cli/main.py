"""The `edgefsl` command: finds a subcommand, and turns failures into a line of text and an exit status."""

import importlib
import logging
import os
import signal
import sys
from typing import Any

import click

from edgefsl.cli.output import set_up_streams
from edgefsl_runtime.errors import EdgeFSLError

COMMANDS = (
    "demo",
    "enroll",
    "predict",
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

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EdgeFSLError as error:
            raise click.ClickException(str(error)) from error
        except ImportError as error:
            from edgefsl.diagnosis import explain_import_error

            raise click.ClickException(explain_import_error(error)) from error
        except BrokenPipeError:  # click ends quietly on this one
            raise
        except OSError as error:
            raise click.ClickException(f"{error.filename or 'System error'}: {error.strerror or error}.") from error
        except MemoryError as error:
            raise click.ClickException("Out of memory. Use smaller input, or a smaller model.") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="edgefsl")
def cli() -> None:
    """Show a camera an object for a few frames, and it recognises it from then on."""


def main() -> None:
    # Read when each library loads. Their own messages would repeat ours, or quote a camera's password.
    for variable, value in {"OPENCV_LOG_LEVEL": "SILENT", "HF_HUB_VERBOSITY": "error"}.items():
        os.environ.setdefault(variable, value)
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
    cli(prog_name="edgefsl")
