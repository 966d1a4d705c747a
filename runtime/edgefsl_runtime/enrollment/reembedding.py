"""Embedding stored pictures again: for another model, or because the recipe has changed."""

import io
import itertools
import logging
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from edgefsl_runtime.classifier.view import RECIPE, ROWS_PER_VIEW, UNCHANGED_ROWS, View
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.embedding.views import Shot, embed_shots, embed_stored
from edgefsl_runtime.errors import SourceError
from edgefsl_runtime.gallery.identity import ModelIdentity
from edgefsl_runtime.gallery.schema import Damage
from edgefsl_runtime.gallery.store import Gallery, Member
from edgefsl_runtime.gallery.transfer import read_views
from edgefsl_runtime.sources.photos import read_photo

log = logging.getLogger(__name__)


def update_recipe(gallery: Gallery, model: ModelIdentity, embedder: Embedder) -> None:
    """Embed the views of an older recipe again, all or none. A read-only file stays as it is, and a copy is used."""
    if digests := sorted(gallery.stored_digests(outdated=True)):
        gallery.require_model(model)
        log.warning("Embedding the gallery's %d views again, as this release needs.", len(digests))
        with gallery.database.writable():
            stored = (gallery.view(digest, model.dimension) for digest in digests)
            gallery.replace_embeddings(_renew(stored, embedder), model)


def _renew(views: Iterable[View], embedder: Embedder) -> Iterator[View]:
    """Unchanged rows stay, since they were made from the original pixels, which beat the stored picture."""

    def shot_of(view: View) -> Shot:
        kept = ROWS_PER_VIEW if view.recipe == RECIPE else UNCHANGED_ROWS.get(view.recipe, 1)
        return replace(Shot.from_jpeg(view.jpeg, embedder.model.manifest.size), vectors=view.vectors[:kept])

    return embed_shots(map(shot_of, views), embedder)


def convert_views(
    archive: Gallery, model: ModelIdentity, embedder: Embedder
) -> Generator[tuple[Member, View], None, None]:
    """The archive's views for `model`: as they are if it made them, and otherwise embedded again."""
    with archive.snapshot(), closing(read_views(archive)) as stored:
        own = archive.model()
        members, pairs = itertools.tee(stored)
        views: Iterator[View] = (view for _, view in pairs)
        if not (own and own.matches(model)):
            views = embed_stored((view.jpeg for view in views), embedder)
        elif archive.stored_digests(outdated=True):
            log.warning("Embedding the views of %s again, as this release needs.", archive.path)
            views = _renew(views, embedder)
        try:
            for (member, _), view in zip(members, views, strict=True):
                read_photo(io.BytesIO(view.jpeg), min_side=1)  # one that does not decode would block every reembed
                yield member, view
        except SourceError:
            raise Damage("a picture does not decode") from None
