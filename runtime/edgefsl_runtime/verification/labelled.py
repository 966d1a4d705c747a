"""Labelled photos, and what a recogniser answers to them."""

import difflib
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from edgefsl_runtime.common.atomic import expand_home
from edgefsl_runtime.common.parallel import Progress, map_ahead
from edgefsl_runtime.common.vectors import unit
from edgefsl_runtime.detection.cutout import loosened, picture_of
from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.embedding.views import decode_side
from edgefsl_runtime.enrollment.annotations import Annotation, read_annotations
from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.gallery.store import Gallery, Member
from edgefsl_runtime.imaging.preprocess import resize
from edgefsl_runtime.results.boxes import Box
from edgefsl_runtime.results.names import clean_name, fold_name
from edgefsl_runtime.results.predictions import Prediction
from edgefsl_runtime.sources.folders import Contents, list_class_folders, list_photos
from edgefsl_runtime.sources.photos import ImageLike, is_one_item, load_image
from edgefsl_runtime.verification.matching import Outcome, Scene, match_scene

LabelledPhotos = str | os.PathLike[str] | Mapping[str, Iterable[ImageLike]]
"""A folder with a subfolder for each name, or each name's images. For found objects, a folder labelled with boxes."""

_SAME_PICTURE = 0.998  # the cosine between a stored view's embedding and that of the photo it was made from
_LISTED = 8


@dataclass(frozen=True, eq=False)
class Photo:
    source: str
    image: ImageLike
    name: str | None = None
    """What all of it shows. None if it has `boxes`."""
    boxes: list[Annotation] = field(default_factory=list)


@dataclass(frozen=True)
class Answered:
    outcomes: list[Outcome]
    photos: int
    scenes: list[Scene]
    """For photos that are labelled with boxes."""
    notes: list[str]


@dataclass(frozen=True)
class Examiner:
    """Asks `predict`, which is the very call that users make, about every labelled photo."""

    predict: Callable[[ImageLike], list[Prediction]]
    regions: Regions
    labels: Collection[str]
    gallery: Gallery
    embedder: Embedder

    def ask(self, labelled: LabelledPhotos, progress: Progress = iter) -> Answered:
        if not self.labels:
            raise InputError("The gallery is empty, so there is nothing to test. Teach some objects first.")
        if self.regions.boxes is not None and len(self.regions.boxes) != 1 and not self.regions.finder:
            raise InputError("A photo has one label, so give at most one box.")
        photos, notes = _gather(labelled, with_boxes=self.regions.finder is not None)
        given = {name for photo in photos for name in (photo.name, *(each.name for each in photo.boxes)) if name}
        names = _resolve(given, self.labels, notes)
        outcomes: list[Outcome] = []
        scenes, seen, skipped = [], set(), []
        for photo, look in zip(progress(photos), map_ahead(partial(self._look, names), photos), strict=True):
            if isinstance(look, str) or look.content in seen:
                skipped.append(look if isinstance(look, str) else f"{photo.source} is a copy of another photo.")
                continue
            seen.add(look.content)
            if photo.name is None:
                objects = [(names[each.name], _in_pixels(each, look.size_wh)) for each in photo.boxes]
                scenes.append(Scene(photo.source, objects, look.predictions))
                outcomes += match_scene(scenes[-1], self.labels, look.was_taught)
            else:
                name, best = names[photo.name], max(look.predictions, key=lambda each: each.confidence, default=None)
                outcomes.append(Outcome(photo.source, name, name in self.labels, best, look.was_taught))
        if not seen:
            raise SourceError(f"None of the photos could be used. {skipped[-1]}")
        notes += [f"Skipped: {message}" for message in skipped[:_LISTED]]
        notes += [f"Skipped {len(skipped) - _LISTED} more photos."] * (len(skipped) > _LISTED)
        return Answered(outcomes, len(seen), scenes, notes)

    def _look(self, names: Mapping[str, str], photo: Photo) -> "_Look | str":
        """The answers for a photo, or why there are none."""
        side = decode_side(self.embedder.model.manifest.size) if self.regions.is_whole else None
        try:
            # This decodes it too, and goes first so that a large photo is not in memory twice.
            as_a_whole = self.predict(photo.image) if self.regions.is_whole else None
            image, size_wh = load_image(photo.image, min_side=side)
            predictions = as_a_whole or self.predict(image)
        except (InputError, SourceError) as error:
            return str(error) if photo.source in str(error) else f"{photo.source}: {error}"
        # Teaching took what is looked at now, a labelled box with its margin, or the whole photo.
        pictures = [(each.candidates[0].label, _picture(image, each)) for each in predictions if each.confidence >= 0.5]
        pictures += [
            (names[each.name], _crop(image, loosened(_in_pixels(each, size_wh), image))) for each in photo.boxes
        ]
        pictures += [(names[photo.name], image)] if photo.name and self.regions.finder else []
        was_taught = any(self._is_a_view(*each) for each in pictures)
        return _Look(predictions, size_wh, hash(image.tobytes()), was_taught)

    def _is_a_view(self, name: str, pixels: np.ndarray) -> bool:
        """By its embedding, so that another name or format of the file makes no difference."""
        manifest = self.embedder.model.manifest
        if not pixels.size or not len(views := self.gallery.plain_vectors(Member(name), manifest.dimension)):
            return False
        [embedding] = self.embedder.embed([resize(pixels, manifest.size)])
        return bool((unit(views) @ embedding >= _SAME_PICTURE).any())


@dataclass(frozen=True)
class _Look:
    predictions: list[Prediction]
    size_wh: tuple[int, int]
    content: int
    was_taught: bool


def _gather(labelled: LabelledPhotos, *, with_boxes: bool) -> tuple[list[Photo], list[str]]:
    notes = []
    if not isinstance(labelled, Mapping):
        if not isinstance(labelled, str | os.PathLike):
            raise InputError("Give a folder with a subfolder for each name, or a mapping from names to images.")
        folder = expand_home(labelled)
        if with_boxes and (annotations := read_annotations(folder, held_out=True)):
            return _scenes(annotations), []
        labelled = {each.name: list_photos(each) for each in list_class_folders(folder)}
        if not any(labelled.values()):
            raise SourceError(
                f"{folder} has no subfolders of photos. Give each name one, or label boxes in annotations.json and "
                "use --find."
            )
        if loose := sum(photo.parent == folder for photo in Contents.of(folder).photos):
            notes.append(f"Left out {loose} photos that are in no subfolder.")
    photos = [
        Photo(os.fspath(image) if isinstance(image, str | os.PathLike) else f"image {number} of {name}", image, name)
        for name, images in ((clean_name(name), images) for name, images in labelled.items())
        for number, image in enumerate(_listed(images), 1)
    ]
    if not photos:
        raise InputError("There are no photos to test with.")
    return photos, notes


def _listed(images: Iterable[ImageLike]) -> Iterable[ImageLike]:
    if isinstance(images, str | os.PathLike) and Path(images).is_dir():
        return list_photos(Path(images))
    return [images] if is_one_item(images) else images  # type: ignore[list-item]


def _scenes(annotations: list[Annotation]) -> list[Photo]:
    """The labelled photos, and those beside them that have no box and so show none of the objects."""
    folders = {each.photo.parent for each in annotations}
    photos = {path: Photo(str(path), path) for folder in sorted(folders) for path in list_photos(folder)}
    for each in annotations:
        photos[each.photo].boxes.append(each)
    return [photo for path, photo in photos.items() if path.parent in folders]


def _picture(image: np.ndarray, prediction: Prediction) -> np.ndarray:
    return picture_of(image, prediction.detection) if prediction.detection else _crop(image, prediction.box)


def _crop(image: np.ndarray, box: Box) -> np.ndarray:
    x1, y1, x2, y2 = box  # that of a whole photo that was decoded small is clipped to it
    return image[y1:y2, x1:x2]


def _in_pixels(annotation: Annotation, size_wh: tuple[int, int]) -> Box:
    x1, y1, x2, y2 = map(round, np.multiply(annotation.box, 1 if annotation.in_pixels else 2 * size_wh).tolist())
    return x1, y1, x2, y2


def _resolve(given: Collection[str], labels: Collection[str], notes: list[str]) -> dict[str, str]:
    """The gallery's name for each `given` one that has one. `notes` is told of all that are not exactly a name."""
    spellings: dict[str, list[str]] = {}
    for label in labels:
        spellings.setdefault(_fold(label), []).append(label)
    names, untaught = {}, []
    for name in sorted(given):
        twins = [name] if name in labels else spellings.get(_fold(name), [])
        if len(twins) > 1:
            raise InputError(f"{name!r} could be {twins[0]!r} or {twins[1]!r}. Spell it as the gallery does.")
        names[name] = twins[0] if twins else name
        if names[name] != name:
            notes.append(f"{name!r} counts as the object {names[name]!r}.")
        elif not twins:
            untaught.append(name)
            for close in difflib.get_close_matches(_fold(name), spellings, n=1, cutoff=0.85):
                notes.append(f"{name!r} counts as untaught. If it is {spellings[close][0]!r}, rename it.")
    if len(untaught) == len(given):
        notes.append("None of the names is in the gallery. Are these the right photos and the right gallery?")
    elif untaught:
        more = f" and {len(untaught) - _LISTED} more" * (len(untaught) > _LISTED)
        notes.append(f"Not in the gallery, so any name for them is wrong: {', '.join(untaught[:_LISTED])}{more}.")
    return names


def _fold(name: str) -> str:
    """A folder's name often has a dash or an underscore in place of a blank or a slash."""
    return fold_name(name.translate(str.maketrans("_-/", "   ")))
