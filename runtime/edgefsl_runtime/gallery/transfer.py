"""Moving objects between galleries. An archive is itself a gallery file, without the undo history."""

import io
import itertools
import os
from collections.abc import Generator
from contextlib import closing

from edgefsl_runtime.classifier.view import View
from edgefsl_runtime.common.atomic import expand_home, replacing
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.embedding.views import embed_stored
from edgefsl_runtime.errors import GalleryError, InputError, SourceError
from edgefsl_runtime.gallery.database import Damage, discard_journal
from edgefsl_runtime.gallery.identity import ModelIdentity
from edgefsl_runtime.gallery.store import EMPTY_SCENE, Gallery, Member
from edgefsl_runtime.results.names import clean_name
from edgefsl_runtime.sources.photos import read_photo


def export_gallery(gallery: Gallery, path: str | os.PathLike[str], *, overwrite: bool = False) -> int:
    """Write the objects to an archive, and return how many there are. Forgotten pictures stay behind."""
    path = expand_home(path)
    if path.exists() and gallery.path is not None and gallery.path.exists() and path.samefile(gallery.path):
        raise InputError(f"{path} is the gallery itself. Export to another file.")
    if path.is_dir() or (path.exists() and not overwrite):
        raise InputError(f"{path} already exists. Choose another file, or replace it with --overwrite.")
    with gallery.database.reading():
        model = gallery.model()
        if model is None or not gallery.counts():
            raise InputError("The gallery is empty, so there is nothing to export.")
        try:
            with replacing(path) as new, Gallery(new) as archive:
                archive.add(read_views(gallery), model, shared=False)
                with archive.database.writing() as connection:
                    connection.execute("DELETE FROM changes")
                discard_journal(path)
        except OSError as error:
            raise GalleryError(f"Cannot write {path}: {error.strerror}.") from None
        return len(gallery.objects())


def open_archive(path: str | os.PathLike[str]) -> Gallery:
    if not expand_home(path).is_file():
        raise InputError(f"There is no file {path}.")
    return Gallery(path)


def read_views(gallery: Gallery) -> Generator[tuple[Member, View], None, None]:
    """Every view that is in use, checked as a stranger's file must be."""
    with gallery.database.reading():
        model = gallery.model()
        for stored in gallery.counts():
            is_empty_scene = stored == Member(EMPTY_SCENE, negative=True)
            member = stored if is_empty_scene else Member(clean_name(stored.name), stored.negative)
            for digest in gallery.digests(stored):
                yield (
                    member,
                    View(gallery.picture(digest), gallery.vectors([digest], model.dimension if model else 0)[0]),
                )


def convert_views(
    archive: Gallery, model: ModelIdentity, embedder: Embedder
) -> Generator[tuple[Member, View], None, None]:
    """The archive's views for `model`: as they are if it made them, and otherwise embedded again."""
    own = archive.model()
    with archive.database.reading(), closing(read_views(archive)) as views:
        try:
            if own and own.matches(model):
                for member, view in views:
                    read_photo(io.BytesIO(view.jpeg), min_side=1)  # one that does not decode would block every reembed
                    yield member, view
            else:
                members, pictures = itertools.tee(views)
                embedded = embed_stored((view.jpeg for _, view in pictures), embedder)
                yield from zip((member for member, _ in members), embedded, strict=True)
        except SourceError:
            raise Damage("a picture does not decode") from None
