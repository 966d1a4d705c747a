"""Mending an answer: the latest word on a picture wins, in one step of undo."""

import difflib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from edgefsl_runtime.classifier.fitting import fit_head
from edgefsl_runtime.classifier.support_set import SupportSet
from edgefsl_runtime.classifier.view import PLAIN, View
from edgefsl_runtime.embedding.views import Shot, embed_shots
from edgefsl_runtime.enrollment.confirmation import confirm
from edgefsl_runtime.enrollment.enroller import Enroller
from edgefsl_runtime.enrollment.report import EnrollReport, labels_of
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.store import Member
from edgefsl_runtime.results.predictions import Prediction

Predict = Callable[[list[np.ndarray]], list[Prediction]]
"""The answers that a user gets for pictures, which in a cascade are not the head's alone."""
_RIVALS = 8  # the nearest objects, among which a correction is tried out


def correct(
    enroller: Enroller, pictures: list[np.ndarray], name: str | None, wrong: str | None, predict: Predict
) -> EnrollReport:
    """Make uint8 BGR `pictures` views of `name` and of nothing else, and negatives of what would still claim them.

    With no name they are negatives of `wrong`, the answer that was given, in any case. By default that is the nearest.
    Where `name` only confirms the answer, they are kept only if they teach something.
    """
    if not pictures:
        raise InputError("There is nothing to correct: give at least one box.")
    shots = [Shot.of(picture, enroller.size) for picture in pictures]
    images = [shot.plain for shot in shots]
    if name and not wrong:
        answers = predict(images)
        if confirmed := confirm(enroller, shots, answers, name):
            return replace(confirmed, blocked=_outcome(predict(images) if confirmed.views else answers, name))
    views = list(embed_shots(shots, enroller.embedder))
    plain, digests = np.stack([view.vectors[PLAIN] for view in views]), {view.digest for view in views}
    head = enroller.head_cache.current().head
    nearest = [head.names[index] for index in np.argsort(-head.score(plain).max(axis=0))[:_RIVALS]]
    mistaken = [
        (owner, digest)
        for digest in sorted(digests)
        for owner in enroller.gallery.owners(digest)
        if not owner.negative and owner.name != name
    ]
    rivals = set(_try_out(enroller, views, name, nearest)) - {name, None}
    if name is None:
        rivals.update([wrong] if wrong else nearest[:1])
    # An object that loses its last view is gone, and needs no negative.
    removed = {owner.name for owner, _ in mistaken if digests.issuperset(enroller.gallery.digests(owner))}
    rivals -= removed
    members = [*([Member(name)] if name else []), *(Member(rival, True) for rival in sorted(filter(None, rivals)))]
    taught = [(member, view) for member in members for view in views]
    reports = enroller.store(taught, remove=mistaken, verb="correct")

    notes = [f"The picture is no longer a view of {owner}." for owner in sorted({each.name for each, _ in mistaken})]
    notes += [f"It also shows what is not {each.name}." for each in reports[1:] if each.views]
    report = reports[0] if reports else EnrollReport(wrong, 0, 0, len(views), is_new=False, negative=True)
    if name and report.is_new and (close := difflib.get_close_matches(name, nearest, n=1)):
        notes.append(f"{name} is a new object. If you meant {close[0]}, undo this.")
    blocked = next(filter(None, (each.blocked for each in reports)), None) or _outcome(predict(images), name)
    return replace(report, frames=len(views), notes=tuple(notes), blocked=blocked, removed=tuple(sorted(removed)))


def _try_out(enroller: Enroller, views: list[View], name: str | None, rivals: list[str]) -> list[str | None]:
    """The labels that `views` would get among `rivals`, as views of `name` alone. The gallery is not touched."""
    gallery, digests, objects = enroller.gallery, {view.digest for view in views}, {}
    with gallery.snapshot():
        for owner in sorted({*rivals, name} if name else rivals):
            others = [digest for digest in gallery.digests(Member(owner)) if digest not in digests]
            vectors = [*(gallery.vectors(others, enroller.identity.dimension) if others else ())]
            if vectors := vectors + [view.vectors for view in views if owner == name]:
                objects[owner] = np.stack(vectors)
    head = fit_head(SupportSet.of(objects), enroller.embedder.model, enroller.head_cache.rule).head
    return labels_of(head, np.stack([view.vectors[PLAIN] for view in views]))


def _outcome(answers: list[Prediction], name: str | None) -> str | None:
    """Why pictures that no negative rules out still do not get the answer `name`, if they do not."""
    for answer in answers:
        if answer.label != name:
            if (best := answer.candidates[0].label) == name:
                return f"The picture still gets no name, though {name} is nearest. Add more views like it."
            remedy = f"Add more views of {name} like it" if name else "Correct it again"
            return f"The picture is still nearest to {best}. {remedy}, or remove the views of {best} that show it."
    return None
