"""The photos of a run, decoded once: those trained on, those held out, and the validation classes."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgefsl.evaluation.episodes import Sampler
from edgefsl.evaluation.folders import ClassPhotos, require_apart
from edgefsl.evaluation.messages import some
from edgefsl.training.data.decoding import allocate, decode
from edgefsl_runtime.embedding.views import Shot
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.store import Gallery
from edgefsl_runtime.results.names import clean_name

_MOST_HELD_OUT = 30
_MOST_PER_VALIDATION_CLASS = 200


@dataclass(frozen=True, eq=False)
class Images:
    """Decoded photos by class: `pixels` uint8 (N, S, S, 3) BGR, and `labels` (N,) places in `names`."""

    names: tuple[str, ...]
    pixels: np.ndarray
    labels: np.ndarray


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
    seed: int,
) -> TrainingData:
    """Decode everything. The pictures in `gallery` join `base`, under their objects' names."""
    if novel is not None:
        if shared := sorted(set(base.names) & set(novel.names)):
            raise InputError(
                f"The class {some(shared)} is listed for both training and validation; keep it in one list."
            )
        if len(novel.names) < 2:
            raise InputError(f"Validation needs two classes or more, and {novel.names[0]} is the only one.")
        require_apart(base.names + novel.names)
    images = Images(base.names, decode(base.paths, size), base.labels)
    if gallery is not None:
        images = _with_gallery(images, gallery)
    if len(images.names) < 2:
        raise InputError(f"Training needs two classes or more, and {images.names[0]} is the only one.")
    held = np.zeros(len(images.labels), bool)
    held[_hold_out(base.labels, seed)] = True
    if rotations:
        images, held = _with_rotations(images), np.tile(held, 4)
    if len(set(map(clean_name, images.names))) < len(images.names):  # the export would refuse them, after all the work
        raise InputError("With --rotations two classes would have one name. Rename those that end in an angle.")
    validation = None
    if novel is not None:
        kept = Sampler(novel.labels, seed).at_most(_MOST_PER_VALIDATION_CLASS)
        validation = Images(novel.names, decode([novel.paths[index] for index in kept], size), novel.labels[kept])
    return TrainingData(images, np.flatnonzero(~held), np.flatnonzero(held), validation)


def _hold_out(labels: np.ndarray, seed: int) -> np.ndarray:
    """About a tenth of each class. One of a few shots among larger classes keeps them all."""
    sampler, counts = Sampler(labels, seed), np.bincount(labels)
    if counts.max() < 3:
        raise InputError("Too few photos to hold any out for validation: give the classes three or more each.")
    shares = np.clip((counts + 5) // 10, counts >= min(5, counts.max()), _MOST_HELD_OUT)
    return np.concatenate([sampler.rng.permutation(own)[:n] for own, n in zip(sampler.members, shares, strict=True)])


def _with_gallery(images: Images, file: Path) -> Images:
    with Gallery(file) as gallery:
        taught = {each.name: gallery.pictures(each.name) for each in gallery.objects()}
    if not taught:
        raise InputError(f"The gallery {file} is missing or has no objects to train on.")
    names = tuple(dict.fromkeys([*images.names, *taught]))
    places = {name: label for label, name in enumerate(names)}
    labels = np.concatenate([images.labels, *([places[name]] * len(taught[name]) for name in taught)])
    count, size = images.pixels.shape[:2]
    pixels = allocate(len(labels), size)
    pixels[:count] = images.pixels
    for row, jpeg in enumerate(itertools.chain.from_iterable(taught.values()), count):
        pixels[row] = Shot.from_jpeg(jpeg, size).plain
    return Images(names, pixels, labels)


def _with_rotations(images: Images) -> Images:
    count, size = images.pixels.shape[:2]
    pixels = allocate(4 * count, size)
    for turns in range(4):
        pixels[turns * count : (turns + 1) * count] = np.rot90(images.pixels, turns, axes=(1, 2))
    names = tuple(name + suffix for suffix in ("", " 90°", " 180°", " 270°") for name in images.names)
    return Images(names, pixels, np.concatenate([images.labels + turns * len(images.names) for turns in range(4)]))
