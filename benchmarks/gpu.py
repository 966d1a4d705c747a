"""Every GPU backend against the CPU, and its speed beside the plain ONNX script: `python -m benchmarks.gpu`.

It needs no data and no network. Run it once with `--fill` where there is a network and the `train` extra; the cache
folder can then be copied to the machine with the GPU, and named there by EDGEFSL_CACHE.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from benchmarks.backbones import plain_onnx_file, plain_onnx_path
from benchmarks.gpu_trials import PLAIN, PLAIN_BACKBONE
from edgefsl_runtime.backends.registry import BACKENDS
from edgefsl_runtime.common.cache import cache_folder
from edgefsl_runtime.common.parallel import core_count
from edgefsl_runtime.embedding.loading import pull_preset
from edgefsl_runtime.model.finders.store import owlvit_file, pull_owlvit
from edgefsl_runtime.model.presets import PRESETS, is_cached

Trial = tuple[str, ...]
"""A device, a method of `gpu_trials.Trials`, and its arguments."""

GPU_BACKENDS = tuple(name for name in BACKENDS if name != "cpu")
# Those that take longest to build come first.
CHECKS = (("finder", "accurate"), *(("preset", name) for name in sorted(PRESETS)), ("finder", "light"))
TIMINGS = ("frame", "streams", "finding")
_CHECKS_SHARE = 0.6  # of the time. They build the engines, which the timings then find in the cache


@dataclass(frozen=True)
class Outcome:
    value: Any = None
    """None if the trial failed."""
    problem: str = ""
    """Why it failed, or what the backend had to settle on."""


def run_trials(trials: Sequence[Trial], end: float, *, workers: int, rehearse: bool) -> dict[Trial, Outcome]:
    """Run each before the clock reaches `end`, and print its outcome. One that hangs leaves time for those after it."""

    def run(trial: Trial) -> Outcome:
        seconds = (end - (started := time.monotonic())) * (1 if trial == trials[-1] else workers / (workers + 1))
        outcome = _in_a_process(trial, seconds, rehearse) if seconds > 0 else Outcome(None, "no time was left")
        verdict = "FAILED" if outcome.value is None else "WARNED" if outcome.problem else "ok"
        detail = ". ".join(filter(None, (outcome.value if isinstance(outcome.value, str) else "", outcome.problem)))
        click.echo(f"{verdict:8}{' '.join(trial):28}{time.monotonic() - started:4.0f} s  {detail}".rstrip())
        return outcome

    with ThreadPoolExecutor(workers) as pool:
        return dict(zip(trials, pool.map(run, trials), strict=True))


def _in_a_process(trial: Trial, seconds: float, rehearse: bool) -> Outcome:
    # Files, since a pipe would be waited for, and a process that is stuck in the driver outlives being killed.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        out, err = Path(scratch, "out"), Path(scratch, "err")
        command = [sys.executable, "-m", "benchmarks.gpu_trials", scratch, "rehearse" if rehearse else "real", *trial]
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(command, stdout=stdout, stderr=stderr, env=os.environ | {"HF_HUB_OFFLINE": "1"})
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            return Outcome(None, "stopped at its time limit. Engines that were finished are kept, so try it again")
        finally:
            process.kill()
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
        if status:
            crash = f"{signal.strsignal(-status)}. " if status < 0 else ""
            return Outcome(None, crash + _last_line(err) or f"exit status {status}")
        result = json.loads(_last_line(out))
        return Outcome(result["value"], result["warning"])


def _last_line(file: Path) -> str:
    return file.read_text(errors="replace").strip().rpartition("\n")[2]


def print_rows(devices: Sequence[str], outcomes: dict[Trial, Outcome]) -> None:
    def cell(device: str, timing: str, form: str, part: int | None = None) -> str:
        if (outcome := outcomes.get((device, timing))) is None:
            return "-"
        return (
            "failed" if outcome.value is None else form.format(outcome.value if part is None else outcome.value[part])
        )

    def ratio(device: str) -> str:
        plain, ours = (outcomes.get((each, "frame"), Outcome()).value for each in (PLAIN, device))
        return f"{plain / ours:.2f}×" if plain and ours else "-"

    columns = (PLAIN, *devices)
    rows = [
        ("", ["plain script", *devices], "H100 target"),
        ("default, one 720p frame, ms", [cell(each, "frame", "{:.3f}") for each in columns], ""),
        ("  against the plain script", list(map(ratio, columns)), "4×"),
        ("32 streams, frames a second", [cell(each, "streams", "{:,.0f}") for each in columns], "10,000"),
        ("--finder accurate with accurate, frames a second", [], ""),
        ("  each frame searched", [cell(each, "finding", "{:,.1f}", 0) for each in columns], "100"),
        ("  searched and followed, as by `run`", [cell(each, "finding", "{:,.1f}", 1) for each in columns], "100"),
    ]
    for title, cells, target in rows:
        click.echo(f"{title:38}{''.join(f'{each:>14}' for each in (*cells, target))}".rstrip())


def fill_cache() -> None:
    for name in PRESETS:
        pull_preset(name)
    pull_owlvit()
    plain_onnx_file(PLAIN_BACKBONE)
    click.echo(f"{cache_folder()} is filled.")


def _installed_backends() -> list[str]:
    absences = {name: BACKENDS[name].absence() for name in GPU_BACKENDS}
    for name in filter(absences.get, absences):
        click.echo(f"{'absent':8}{name:36}{absences[name]}")
    if all(absences.values()):
        raise click.ClickException("There is no GPU backend to check. --rehearse runs their code on the CPU.")
    return [name for name in absences if not absences[name]]


@click.command(help=__doc__)
@click.option("--fill", is_flag=True, help="Only fetch and export what a run needs.")
@click.option("--rehearse", is_flag=True, help="Run the backends' own code on the CPU, with shorter timings.")
@click.option("--only", multiple=True, metavar="TEXT", help="Only the trials with this in their name, such as 'cuda'.")
@click.option("--minutes", default=7.5, show_default=True, help="The limit for the whole run.")
@click.option("--workers", type=click.IntRange(1), help="Checks at once. Left out: one for every two cores.")
def main(fill: bool, rehearse: bool, only: tuple[str, ...], minutes: float, workers: int | None) -> None:
    def chosen(trials: list[Trial]) -> list[Trial]:
        return [trial for trial in trials if not only or any(text in " ".join(trial) for text in only)]

    if fill:
        fill_cache()
        return
    start, seconds = time.monotonic(), 60 * minutes
    devices = list(GPU_BACKENDS) if rehearse else _installed_backends()
    files = owlvit_file(), plain_onnx_path(PLAIN_BACKBONE)
    if not (all(map(is_cached, PRESETS.values())) and all(map(Path.exists, files))):
        click.echo(f"{cache_folder()} is not filled, so some trials will fail. Run this with --fill first.")
    checks = chosen([(device, *check) for check in CHECKS for device in devices])
    timings = [(device, timing) for timing in TIMINGS for device in (PLAIN, *devices)]
    timings = chosen([trial for trial in timings if trial != (PLAIN, "finding")])  # the script has no finder
    if not checks + timings:
        raise click.BadParameter("no trial has that in its name.", param_hint="--only")

    checks_end = start + seconds * (_CHECKS_SHARE if timings else 1)
    outcomes = run_trials(checks, checks_end, workers=workers or max(1, core_count() // 2), rehearse=rehearse)
    outcomes |= run_trials(timings, start + seconds, workers=1, rehearse=rehearse)  # on a GPU that does nothing else
    if timings:
        click.echo("\nA rehearsal: these are the CPU's times, and say nothing of a GPU." if rehearse else "")
        print_rows(devices, outcomes)
    problems = sum(bool(outcome.problem) for outcome in outcomes.values())
    click.echo(f"\n{len(outcomes) - problems} of {len(outcomes)} trials passed, in {time.monotonic() - start:.0f} s.")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
