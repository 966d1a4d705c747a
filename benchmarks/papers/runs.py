"""What the paper benchmarks share: their arguments, and training that resumes and is not repeated."""

import argparse
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from edgefsl.evaluation.folders import read_class_list
from edgefsl.training.loop import Epoch
from edgefsl.training.recipe import Recipe
from edgefsl.training.run import train


def parser_for(description: str | None, *, rows: Iterable[str] = (), splits: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where checkpoints are kept")
    if splits:
        parser.add_argument("--splits", type=Path, required=True, help="the folder that holds the class lists")
    if rows := list(rows):
        parser.add_argument("--only", nargs="+", choices=rows, default=rows, help="the rows to measure")
    return parser


def trained(folder: Path, out: Path, recipe: Recipe, **options: Any) -> Path:
    """The checkpoint `out`, trained or resumed first unless it is finished."""
    started = time.process_time()

    def report(epoch: Epoch) -> None:
        if epoch.validation is not None:
            print(f"  {out.stem}: {epoch}, after {time.process_time() - started:.0f} s of CPU time", flush=True)

    if not out.exists():
        train(folder, out, recipe, on_epoch=report, **options)
    return out


def linked(folder: Path, links: dict[str, Path]) -> Path:
    """`folder`, holding a link of each name: another layout of a data set, with no photo copied."""
    for name, target in links.items():
        link = folder / name
        link.parent.mkdir(parents=True, exist_ok=True)
        if link.resolve() != target.resolve(strict=True):
            link.unlink(missing_ok=True)
            link.symlink_to(target.resolve())
    return folder


def pooled(folder: Path, *parts: Path) -> Path:
    """`folder`, with each class's photos from all of `parts`."""
    return linked(folder, {f"{path.name}/{part.name}": path for part in parts for path in part.iterdir()})


def class_lists(splits: Path, name: str) -> list:
    """The training, validation and test classes of a data set."""
    return [read_class_list(splits / f"{name}_{part}.txt") for part in ("train", "val", "test")]
