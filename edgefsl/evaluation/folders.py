"""Data sets as folders with one subfolder per class, and the class lists that split them."""

import csv
import difflib
import functools
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from edgefsl.evaluation.messages import some
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.results.names import MAX_NAME_LENGTH, clean_name
from edgefsl_runtime.sources.folders import list_class_folders, list_photos


@dataclass(frozen=True, eq=False)
class ClassPhotos:
    """Photo files by class. `labels` (N,) gives each path's place in `names`, which are spelt as on the device."""

    names: tuple[str, ...]
    paths: tuple[Path, ...]
    labels: np.ndarray

    @classmethod
    def find(
        cls,
        folder: Path,
        names: Iterable[str] | None = None,
        *,
        without: Iterable[str] = (),
        partly: bool = False,
        videos: bool = False,
    ) -> "ClassPhotos":
        """The photos of the classes `names`, which may be nested such as `Greek/alpha`.

        With no `names`, every subfolder is a class, except those that hold a class of `without`.
        With `partly`, it is enough that some of `names` have a folder. With `videos`, those are among the paths.
        """
        listing = functools.cache(_subfolders)
        if not listing(folder):
            raise InputError(f"{folder} has no subfolders. Put the photos of each class in a subfolder of its name.")
        if names is None:
            names = listing(folder).keys() - {_spelling(name).partition("/")[0] for name in without}
        places = {name: [folder] for name in sorted(set(map(_spelling, names)))}
        if not places:
            raise InputError(f"No class of {folder} is left: each is kept for validation or is a base class.")
        for name in places:
            for part in name.split("/"):
                places[name] = [path for parent in places[name] for path in listing(parent).get(part, ())]
        classes, missing = tuple(filter(places.get, places)), [name for name in places if not places[name]]
        if missing and not (partly and classes):
            close = difflib.get_close_matches(missing[0], listing(folder), n=1)
            advice = f"Did you mean {close[0]!r}?" if close else "A class list holds one folder name a line, no more."
            raise InputError(f"{folder} has no subfolder {some(map(repr, missing))}. {advice}")
        photos = [
            [path for place in places[name] for path in sorted(list_photos(place, videos=videos))] for name in classes
        ]
        if empty := [name for name, paths in zip(classes, photos, strict=True) if not paths]:
            raise InputError(f"No photos in the class {some(empty)} of {folder}. Add some, or remove the folder.")
        require_apart(classes)
        labels = np.repeat(np.arange(len(classes)), [len(paths) for paths in photos])
        return cls(classes, tuple(path for paths in photos for path in paths), labels)


def require_apart(names: Iterable[str]) -> None:
    """Refuse a class whose folder lies in another's, as its photos would belong to both."""
    classes = set(names)
    for name in sorted(classes):
        if outer := classes.intersection(map(str, PurePosixPath(name).parents)):
            raise InputError(f"The class {name} lies inside the class {min(outer)}. List only one of them.")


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
    names = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            # A spreadsheet quotes a cell that holds a comma, and pads rows with empty cells.
            if cell := ",".join(next(csv.reader([line]))).strip().strip(",;").strip():
                names.append(_spelling(clean_name(cell).replace("\\", "/")))
        except (csv.Error, InputError) as error:
            reason = (
                error if isinstance(error, InputError) else f"A name can have at most {MAX_NAME_LENGTH} characters."
            )
            raise InputError(f"Line {number} of the class list {file} is not a class. {reason}") from None
    if not names:
        raise InputError(f"The class list {file} is empty. Write one folder name a line.")
    return list(dict.fromkeys(names))


def _spelling(name: str) -> str:
    # macOS writes accents decomposed, and editors composed.
    return "/".join(part.strip() for part in PurePosixPath(unicodedata.normalize("NFC", name)).parts)


def _subfolders(folder: Path) -> dict[str, list[Path]]:
    """Folders whose names look alike are one class, as they are one object in a gallery."""
    found: dict[str, list[Path]] = {}
    for path in list_class_folders(folder):
        found.setdefault(_spelling(path.name), []).append(path)
    return found
