"""Reading a folder that is labelled for a detector, in COCO's or YOLO's format."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np
import yaml

from edgefsl_runtime.detection.cutout import loosened
from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.results.names import clean_name
from edgefsl_runtime.sources.folders import Contents, list_files
from edgefsl_runtime.sources.photos import read_photo

log = logging.getLogger(__name__)

MOST_CROPS = 50
"""For each object. A detector's data set has thousands, and more than these would add only time."""
_LEAST_SIDE = 8  # pixels
_NAME_LISTS = ("classes.txt", "obj.names")
_HELD_OUT = frozenset(("val", "valid", "validation", "test"))


@dataclass(frozen=True)
class Annotation:
    name: str
    photo: Path
    box: tuple[float, ...]
    """x1, y1, x2, y2 of the upright photo."""
    in_pixels: bool
    """Or else in shares of the photo's sides."""


def read_annotations(folder: Path, *, held_out: bool = False) -> list[Annotation] | None:
    """The boxes in a folder, or None if it is not labelled. Of a split data set, the training or `held_out` ones."""
    if not folder.is_dir():
        return None
    files = [each for each in list_files(folder) if each.suffix.lower() in (".json", ".yaml", ".yml", ".txt", ".names")]
    files = [each for each in files if len(each.relative_to(folder).parts) <= 3]
    coco = [each for each in files if each.suffix.lower() == ".json" and _has_words(each, b'"bbox"', b'"category_id"')]
    names = None if coco else next((found for each in files if (found := _yolo_names(each))), None)
    if not coco and not names:
        if (folder / "images").is_dir():  # which would be taught as an object
            _refuse_empty(each for each in files if each.suffix.lower() != ".txt" or each.name in _NAME_LISTS)
        return None
    photos = Contents.of(folder).photos
    annotations = list(_from_yolo(photos, names)) if names else [a for file in coco for a in _from_coco(file, photos)]
    if not annotations and not coco and not any(each.name == "labels" for each in folder.iterdir()):
        return None  # a list of names may lie beside one folder for each
    if not annotations:
        raise SourceError(f"The labels in {folder} have no box on any of its photos.")
    part = [each for each in annotations if _HELD_OUT.isdisjoint(each.photo.relative_to(folder).parts) != held_out]
    return part or annotations


def crops_by_name(annotations: Sequence[Annotation]) -> dict[str, Iterator[np.ndarray]]:
    """For each name, the uint8 BGR pictures of up to `MOST_CROPS` of its boxes. Photos are read as they are needed."""
    grouped: defaultdict[str, list[Annotation]] = defaultdict(list)
    for each in annotations:
        grouped[each.name].append(each)
    return {name: _crops(name, grouped[name]) for name in sorted(grouped)}


def _crops(name: str, annotations: list[Annotation]) -> Iterator[np.ndarray]:
    if len(annotations) > MOST_CROPS:
        log.info("Teaching %s from %d of its %d boxes", name, MOST_CROPS, len(annotations))
        annotations = [annotations[at * len(annotations) // MOST_CROPS] for at in range(MOST_CROPS)]
    for each in annotations:
        image = read_photo(each.photo)
        corners = np.reshape(each.box, (2, 2)) * (1 if each.in_pixels else image.shape[1::-1])
        x1, y1, x2, y2 = loosened(tuple(np.rint(corners.clip(0, image.shape[1::-1])).astype(int).ravel()), image)
        if min(x2 - x1, y2 - y1) >= _LEAST_SIDE:
            yield image[y1:y2, x1:x2]
        else:
            log.warning("Skipped: a box of %s in %s is tiny, or outside the photo.", name, each.photo)


def _refuse_empty(files: Iterable[Path]) -> None:
    for file in files:
        if not _content(file).strip():
            raise SourceError(f"{file} is empty. Export the labels again, or remove it.")


def _has_words(file: Path, *words: bytes) -> bool:
    """What a file is meant to be, even if it is damaged or in UTF-16, so that its folders are not taken for objects."""
    content = _content(file).replace(b"\0", b"")
    return all(word in content for word in words)


def _from_coco(file: Path, photos: list[Path]) -> list[Annotation]:
    namesakes: defaultdict[str, list[Path]] = defaultdict(list)
    for photo in photos:
        namesakes[photo.name].append(photo)
    text = _read(file)
    try:
        data = json.loads(text)
        names = {str(each["id"]): each["name"] for each in data["categories"]}
        paths = {str(each["id"]): PureWindowsPath(each["file_name"]) for each in data["images"]}  # takes either slash
        boxes = [
            (names[str(each["category_id"])], paths[str(each["image_id"])], _numbers(each["bbox"]))
            for each in data["annotations"]
            if each.get("iscrowd") not in (1, "1")
        ]
        boxes = [(name, path, (x, y, x + width, y + height)) for name, path, (x, y, width, height) in boxes]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise SourceError(f"{file} is not in COCO's format ({type(error).__name__}: {error}).") from None
    annotations = []
    for name, path, box in boxes:
        # Only photos inside the folder are ever read, whatever path the file gives.
        found = namesakes[path.name]
        found = [each for each in found if each == file.parent.joinpath(*path.parts)] or found
        found = [each for each in found if each.parts[-len(path.parts) :] == path.parts] or found
        found = [each for each in found if each.parent.name in file.stem] or found
        if len(found) != 1:
            raise SourceError(f"{file} labels {path.as_posix()}, and the folder has {len(found) or 'no'} such photos.")
        annotations.append(Annotation(_name(name, file), found[0], box, in_pixels=True))
    return annotations


def _yolo_names(file: Path) -> dict[str, str]:
    """Each class's name by its number, if this is the file that lists them."""
    if file.name in _NAME_LISTS:
        return {str(at): line.strip() for at, line in enumerate(_read(file).splitlines()) if line.strip()}
    if file.suffix.lower() not in (".yaml", ".yml") or not _has_words(file, b"names"):
        return {}
    try:
        data = yaml.load(_read(file), yaml.BaseLoader)  # all is text, so that the names `007` and `no` stay as they are
    except (yaml.YAMLError, RecursionError) as error:
        where = f" on line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise SourceError(f"{file} is not valid YAML{where}.") from None
    names = data.get("names") if isinstance(data, dict) else None
    numbered = enumerate(names) if isinstance(names, list) else names.items() if isinstance(names, dict) else ()
    return {str(number): name for number, name in numbered if isinstance(name, str) and name.strip()}


def _from_yolo(photos: list[Path], names: dict[str, str]) -> Iterator[Annotation]:
    for photo in photos:
        *folders, file = photo.with_suffix(".txt").parts
        if "images" in folders:
            folders[-1 - folders[::-1].index("images")] = "labels"
        labels = next((each for each in (Path(*folders, file), photo.with_suffix(".txt")) if each.is_file()), None)
        for line in filter(str.strip, _read(labels).splitlines() if labels else ()):
            try:
                number, *fields = line.split()
                name, box = names[str(int(number))], _yolo_box(_numbers(fields))
            except (ValueError, KeyError):
                raise SourceError(
                    f"{labels} has the line {line[:60]!r}. Each needs a listed class's number, then x, y, width and "
                    "height from 0 to 1."
                ) from None
            yield Annotation(name, photo, box, in_pixels=False)


def _yolo_box(values: tuple[float, ...]) -> tuple[float, ...]:
    """From a centre and a size, perhaps with a score after them, or from a polygon."""
    if max(map(abs, values)) > 2:
        raise ValueError(values)
    if len(values) >= 6:
        points = np.reshape(values, (-1, 2))
        return (*points.min(axis=0).tolist(), *points.max(axis=0).tolist())
    x, y, width, height = values[:4]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _numbers(values: Sequence[str | float]) -> tuple[float, ...]:
    if not all(map(math.isfinite, numbers := tuple(map(float, values)))):
        raise ValueError(f"{numbers} is no box")
    return numbers


def _name(name: object, file: Path) -> str:
    try:
        return clean_name("" if name is None else str(name))
    except InputError as error:
        raise SourceError(f"{file} has a class called {name!r:.60}. {error}") from None


def _read(file: Path) -> str:
    try:
        return _content(file).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SourceError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise SourceError(f"Cannot read {file}: {error.strerror}.") from None
