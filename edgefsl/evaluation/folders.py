"""Data sets as folders with one subfolder per class, and the class lists that split them."""

import csv
import difflib
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.live.regions import Regions
from edgefsl_runtime.model.preprocess import resize
from edgefsl_runtime.parallel import map_ahead
from edgefsl_runtime.sources.photos import list_class_folders, list_photos, read_photo

_MOST_BYTES_IN_MEMORY = 2 * 2**30


@dataclass(frozen=True, eq=False)
class ClassPhotos:
    """Photo files by class. `labels` (N,) gives each path's place in `names`."""

    names: tuple[str, ...]
    paths: tuple[Path, ...]
    labels: np.ndarray

    @classmethod
    def find(cls, folder: Path, names: Iterable[str] | None = None, *, without: Iterable[str] = ()) -> "ClassPhotos":
        """The photos of the classes `names`, which may be nested such as `Greek/alpha`.

        With no `names`, every subfolder is a class, except those that hold a class of `without`.
        """
        subfolders = [path.name for path in list_class_folders(folder)]
        left_out = {name.partition("/")[0] for name in without}
        classes = tuple(sorted(set(subfolders) - left_out if names is None else set(names)))
        if not subfolders:
            raise InputError(f"{folder} has no subfolders. Put the photos of each class in a subfolder of its name.")
        if not classes:
            raise InputError(f"No class of {folder} is left: each is kept for validation or is a base class.")
        if missing := [name for name in classes if not (folder / name).is_dir()]:
            close = difflib.get_close_matches(missing[0], subfolders, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else "A class list holds one folder name a line, no more."
            raise InputError(f"{folder} has no subfolder {some(map(repr, missing))}. {advice}")
        photos = [list_photos(folder / name) for name in classes]
        if empty := [name for name, paths in zip(classes, photos, strict=True) if not paths]:
            raise InputError(f"No photos in the class {some(empty)} of {folder}. Add some, or remove the folder.")
        labels = np.repeat(np.arange(len(classes)), [len(paths) for paths in photos])
        return cls(classes, tuple(path for paths in photos for path in paths), labels)


def read_class_list(file: Path | None) -> list[str] | None:
    """The folder names in a UTF-8 text file, one a line; None for no file."""
    if file is None:
        return None
    try:
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read the class list {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"The class list {file} is not UTF-8 text. Save it as UTF-8, with one class a line.")
    # A spreadsheet quotes a cell that holds a comma, and pads rows with empty cells.
    cells = (",".join(row).strip().strip(",;").strip() for row in csv.reader(text.splitlines()))
    names = [name for cell in cells if (name := cell.replace("\\", "/").rstrip("/"))]
    if not names:
        raise InputError(f"The class list {file} is empty. Write one folder name a line.")
    return list(dict.fromkeys(names))


def decode(paths: Sequence[Path], size: int) -> np.ndarray:
    """Photos as uint8 (N, size, size, 3) BGR, resized as the runtime does. Unreadable ones are named together."""
    images, side = allocate(len(paths), size), Regions().decode_side(size)

    def fill(rows: range) -> list[str]:
        problems = []
        for row in rows:
            try:
                images[row] = resize(read_photo(paths[row], min_side=side), size)
            except SourceError as error:
                problems.append(str(error).rstrip("."))
        bar.update(len(rows))
        return problems

    chunks = [range(start, min(start + 64, len(paths))) for start in range(0, len(paths), 64)]
    with progress("Reading photos", total=len(paths)) as bar:
        problems = [problem for found in map_ahead(fill, chunks) for problem in found]
    if problems:
        raise SourceError(f"{some(problems, separator='. ')}. Replace or remove what cannot be read.")
    return images


def allocate(count: int, size: int) -> np.ndarray:
    """Room for uint8 (count, size, size, 3) images: in memory, or in a temporary file when they are many."""
    shape = (count, size, size, 3)
    if count * size * size * 3 <= _MOST_BYTES_IN_MEMORY:
        return np.empty(shape, np.uint8)
    with tempfile.TemporaryFile() as file:  # the mapping outlives the handle
        return np.memmap(file, np.uint8, "w+", shape=shape)


def progress(description: str, *, total: int, show: bool = True) -> tqdm:
    """A bar on standard error, drawn only on a terminal and only if the work takes a while."""
    return tqdm(desc=description, total=total, disable=None if show else True, leave=False, delay=0.5)


def some(items: Iterable[str], *, separator: str = ", ") -> str:
    """The first few items and a count of the rest, for a message of one line."""
    listed = list(items)
    return separator.join(listed[:5]) + (f" (and {len(listed) - 5} more)" if len(listed) > 5 else "")
