"""The pictures of a run, decoded once: those trained on, those held out, and the validation classes."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edgefsl.evaluation.episodes import Sampler
from edgefsl.evaluation.folders import ClassPhotos, require_apart
from edgefsl.evaluation.messages import progress, some
from edgefsl.training.data.decoding import allocate, decode
from edgefsl.training.data.holding_out import hold_out_at_random, hold_out_occasions
from edgefsl.training.data.videos import is_video, sample_frames
from edgefsl_runtime.embedding.views import Shot
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.store import Gallery
from edgefsl_runtime.results.names import clean_name

_MOST_PER_VALIDATION_CLASS = 200


@dataclass(frozen=True, eq=False)
class Images:
    """Decoded photos by class: `pixels` uint8 (N, S, S, 3) BGR, and `labels` (N,) places in `names`.

    Pictures of one video or one folder have the same number in `occasions` (N,).
    """

    names: tuple[str, ...]
    pixels: np.ndarray
    labels: np.ndarray
    occasions: np.ndarray


@dataclass(frozen=True, eq=False)
class TrainingData:
    """`trained` and `held_out` are indices into `base`. `novel` holds the validation classes, if there are any."""

    base: Images
    trained: np.ndarray
    held_out: np.ndarray
    novel: Images | None

    @property
    def trained_labels(self) -> np.ndarray:
        return self.base.labels[self.trained]

    def picture(self, index: int) -> np.ndarray:
        """A picture of `base`, or counting on from there, of `novel`."""
        count = len(self.base.labels)
        return self.base.pixels[index] if self.novel is None or index < count else self.novel.pixels[index - count]

    def only(self, kept: np.ndarray) -> "TrainingData":
        """The same pictures, of which only the base classes with the sorted labels `kept` are in use."""
        is_kept = np.isin(self.base.labels, kept)
        labels = np.where(is_kept, np.searchsorted(kept, self.base.labels), -1)
        base = replace(self.base, names=tuple(self.base.names[label] for label in kept), labels=labels)
        return TrainingData(base, self.trained[is_kept[self.trained]], self.held_out[is_kept[self.held_out]], None)

    @property
    def margin(self) -> float:
        """The points by which a choice must win in validation, to count as better.

        Held-out photos are few and nearly all are named rightly, so they must show more than a standard error.
        """
        return 50 / len(self.held_out) ** 0.5 if self.novel is None else 0.0


def load_data(
    base: ClassPhotos,
    novel: ClassPhotos | None,
    *,
    gallery: Path | None,
    size: int,
    rotations: bool,
    by_occasion: bool,
    seed: int,
) -> TrainingData:
    """Decode everything. The pictures in `gallery` join `base`, under their objects' names.

    Whole occasions are held out if there are videos, or with `by_occasion`.
    """
    if novel is not None:
        if shared := sorted(set(base.names) & set(novel.names)):
            raise InputError(
                f"The class {some(shared)} is listed for both training and validation; keep it in one list."
            )
        if len(novel.names) < 2:
            raise InputError(f"Validation needs two classes or more, and {novel.names[0]} is the only one.")
        require_apart(base.names + novel.names)
    images = given = _read(base, size, np.arange(len(base.paths)))
    if gallery is not None:
        images = _with_occasions(images, _read_gallery(gallery, size))
    if len(images.names) < 2:
        raise InputError(f"Training needs two classes or more, and {images.names[0]} is the only one.")
    held = np.zeros(len(images.labels), bool)
    if by_occasion or any(map(is_video, base.paths)):
        held[hold_out_occasions(given.labels, given.occasions)] = True
    else:
        held[hold_out_at_random(given.labels, seed)] = True
    if rotations:
        images, held = _with_rotations(images), np.tile(held, 4)
    if len(set(map(clean_name, images.names))) < len(images.names):  # the export would refuse them, after all the work
        raise InputError("With --rotations two classes would have one name. Rename those that end in an angle.")
    validation = None
    if novel is not None:
        validation = _read(novel, size, Sampler(novel.labels, seed).at_most(_MOST_PER_VALIDATION_CLASS))
    return TrainingData(images, np.flatnonzero(~held), np.flatnonzero(held), validation)


def _read(found: ClassPhotos, size: int, files: np.ndarray) -> Images:
    """The photos and some frames of the videos at the places `files` of `found`."""
    videos = np.array([is_video(found.paths[file]) for file in files])
    paths = [found.paths[file] for file in files[~videos]]
    folders = np.unique([str(path.parent) for path in paths], return_inverse=True)[1]
    images = Images(found.names, decode(paths, size), found.labels[files[~videos]], folders)
    if not videos.any():
        return images
    with progress("Reading videos", total=int(videos.sum())) as bar:
        clips = []
        for file in files[videos]:
            clips.append((found.names[found.labels[file]], sample_frames(found.paths[file], size)))
            bar.update()
    return _with_occasions(images, clips)


def _read_gallery(file: Path, size: int) -> list[tuple[str, list[np.ndarray]]]:
    with Gallery(file) as gallery:
        names = [each.name for each in gallery.objects()]
        taught = [(name, [Shot.from_jpeg(jpeg, size).plain for jpeg in gallery.pictures(name)]) for name in names]
    if not taught:
        raise InputError(f"The gallery {file} is missing or has no objects to train on.")
    return taught


def _with_occasions(images: Images, added: Sequence[tuple[str, list[np.ndarray]]]) -> Images:
    """`images`, then further occasions, each with the name of its class."""
    names = tuple(dict.fromkeys([*images.names, *(name for name, _ in added)]))
    places, counts = {name: label for label, name in enumerate(names)}, [len(pictures) for _, pictures in added]
    labels = np.concatenate([images.labels, np.repeat([places[name] for name, _ in added], counts)])
    count, size = images.pixels.shape[:2]
    pixels = allocate(len(labels), size)
    pixels[:count] = images.pixels
    for row, picture in enumerate(itertools.chain.from_iterable(pictures for _, pictures in added), count):
        pixels[row] = picture
    return Images(names, pixels, labels, np.append(images.occasions, count + np.repeat(range(len(added)), counts)))


def _with_rotations(images: Images) -> Images:
    count, size = images.pixels.shape[:2]
    pixels = allocate(4 * count, size)
    for turns in range(4):
        pixels[turns * count : (turns + 1) * count] = np.rot90(images.pixels, turns, axes=(1, 2))
    names = tuple(name + suffix for suffix in ("", " 90°", " 180°", " 270°") for name in images.names)
    labels = np.concatenate([images.labels + turns * len(images.names) for turns in range(4)])
    return Images(names, pixels, labels, np.tile(images.occasions, 4))
