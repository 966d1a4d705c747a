"""Moving objects between galleries. An archive is itself a gallery file, without the history."""

import os
import sqlite3
from collections.abc import Generator
from pathlib import Path

from edgefsl_runtime.classifier.view import View
from edgefsl_runtime.common.atomic import expand_home, replacing
from edgefsl_runtime.errors import GalleryError, InputError
from edgefsl_runtime.gallery.change import Change
from edgefsl_runtime.gallery.database import discard_journal
from edgefsl_runtime.gallery.embeddings import KINDS, pack, store_view
from edgefsl_runtime.gallery.identity import ModelIdentity, read_dimension
from edgefsl_runtime.gallery.store import EMPTY_SCENE, Gallery, Member
from edgefsl_runtime.results.names import clean_name


def export_gallery(gallery: Gallery, path: str | os.PathLike[str], *, overwrite: bool = False) -> int:
    """Write the objects to an archive, and return how many there are. Forgotten pictures stay behind."""
    path = expand_home(path)
    if path.suffix.lower() == ".onnx":
        raise InputError(
            f"An archive is a gallery file. For one that other programs run: `edgefsl export GALLERY --out {path}`."
        )
    gallery.require_other_file(path, overwrite=overwrite)
    with gallery.snapshot():
        model = gallery.model()
        if model is None or not gallery.counts():
            raise InputError("The gallery is empty, so there is nothing to export.")
        try:
            with replacing(path) as new, Gallery(new) as archive:
                with archive.database.writing(create=True) as connection:
                    _copy(gallery, model, connection)
                discard_journal(path)
        except OSError as error:
            raise GalleryError(f"Cannot write {path}: {error.strerror}.") from None
        return len(gallery.objects())


def _copy(gallery: Gallery, model: ModelIdentity, archive: sqlite3.Connection) -> None:
    model.write(archive)
    change = Change(archive)
    for name, kind, key, value in gallery.database.select(
        "SELECT name, kind, key, value FROM objects JOIN facts ON object = id"
    ):
        if kind in KINDS:
            view = gallery.view(key, model.dimension)
            store_view(archive, key, view.jpeg, pack(view.vectors), view.recipe)
        change.add(name, kind, key, value)
    change.finish()
    archive.executemany(
        "INSERT INTO settings VALUES (?, ?)", gallery.database.select("SELECT key, value FROM settings")
    )


def is_gallery(path: Path) -> bool:
    """Whether a file starts as an SQLite database does, whatever its name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def open_archive(path: str | os.PathLike[str]) -> Gallery:
    if not expand_home(path).is_file():
        raise InputError(f"There is no file {path}.")
    return Gallery(path)


def read_views(gallery: Gallery) -> Generator[tuple[Member, View], None, None]:
    """Every view that is in use, checked as a stranger's file must be."""
    with gallery.database.reading() as connection:
        dimension = read_dimension(connection)
        for stored in gallery.counts():
            is_empty_scene = stored == Member(EMPTY_SCENE, negative=True)
            member = stored if is_empty_scene else Member(clean_name(stored.name), stored.negative)
            yield from ((member, gallery.view(digest, dimension)) for digest in gallery.digests(stored))
