"""Finding the model that goes with a gallery, and moving a gallery to another."""

import os
from pathlib import Path

import platformdirs

from edgefsl_runtime.common.parallel import Progress
from edgefsl_runtime.embedding.loading import open_embedder
from edgefsl_runtime.embedding.views import embed_stored
from edgefsl_runtime.errors import InputError, ModelError
from edgefsl_runtime.gallery.identity import ModelIdentity
from edgefsl_runtime.gallery.store import Gallery
from edgefsl_runtime.gallery.transfer import open_archive
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.presets import PRESETS, load_model, locate

ModelLike = str | os.PathLike[str]


def default_gallery_path() -> Path:
    return platformdirs.user_data_path("edgefsl") / "gallery.db"


def choose_model(asked: ModelLike | None, own: ModelIdentity | None = None) -> tuple[Model, ModelIdentity]:
    """The model that the user asked for, else the gallery's `own`, else the default.

    A gallery made with a preset keeps that model when a later release gives the preset's name to another.
    """
    if own is None or not (asked is None or (asked in PRESETS and asked == own.asked_as)):
        asked = "default" if asked is None else asked
        asked_as, location = os.fspath(asked), locate(asked)
    else:
        try:
            asked_as, location = own.asked_as, locate(own.location)
        except ModelError:
            raise ModelError(
                f"The gallery's model is no longer at {own.location}. Give its new place with --model until "
                "the next enrolment, or move to any model with `edgefsl gallery reembed --model NAME`."
            ) from None
    model = load_model(location)
    return model, ModelIdentity.of(model, asked_as=asked_as, location=location)


def model_for_import(gallery: Gallery, archive_path: Path) -> str | None:
    """For a gallery with no model yet, the archive's, if this machine has it. None leaves the choice as usual."""
    with open_archive(archive_path) as archive:
        theirs = archive.model()
    if theirs is None or gallery.model() is not None:
        return None
    try:
        return theirs.location if choose_model(theirs.location)[1].matches(theirs) else None
    except ModelError:
        return None


def reembed(
    gallery: Gallery,
    model: ModelLike | None = None,
    *,
    device: str = "auto",
    progress: Progress = iter,
) -> int:
    """Embed the gallery's pictures again with `model`, or with its own. Returns how many views there are."""
    if gallery.path is not None and not gallery.path.exists():
        raise InputError(f"There is no gallery {gallery.path}.")
    loaded, identity = choose_model(model, gallery.model() if model is None else None)
    with open_embedder(loaded, device) as embedder:
        while True:  # again if another process has enrolled in the meantime
            digests = sorted(gallery.stored_digests())
            views = progress(embed_stored(map(gallery.picture, digests), embedder))
            if gallery.replace_embeddings(views, identity, move=True):
                return len(digests)
