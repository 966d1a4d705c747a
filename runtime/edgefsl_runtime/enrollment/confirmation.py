"""Learning from use: of the pictures whose answer was confirmed, each object keeps the few that teach most."""

from dataclasses import replace

import numpy as np

from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.classifier.view import digest_of
from edgefsl_runtime.common.vectors import unit
from edgefsl_runtime.embedding.views import Shot, embed_shots
from edgefsl_runtime.enrollment.enroller import Enroller
from edgefsl_runtime.enrollment.report import EnrollReport
from edgefsl_runtime.gallery.confirmations import CONFIRM, confirmed_digests, fold_confirmations
from edgefsl_runtime.gallery.store import Member
from edgefsl_runtime.results.predictions import Prediction

MOST_CONFIRMED = 16
"""Views for each object, beside those that were taught on purpose."""
SURE = 0.9
"""The confidence from which a right answer has nothing to teach."""
_OFFERED = 3  # candidates, of a picture that got no name
_NEAR_COPY = 0.97  # the cosine between two embeddings from which one view stands for both


def confirm(enroller: Enroller, shots: list[Shot], answers: list[Prediction], name: str) -> EnrollReport | None:
    """Learn from pictures that were named `name`, or that got no name and had it among their best candidates.

    Returns None, and changes nothing, if `answers` show that they are not such pictures.
    """
    if not all(_offers(answer, name) for answer in answers):
        return None
    gallery, member, head = enroller.gallery, Member(name), enroller.head_cache.current().head
    plain = enroller.embedder.embed([shot.plain for shot in shots])
    with gallery.snapshot():
        digests, evictable = gallery.digests(member), confirmed_digests(gallery, name)
        pool = dict(zip(digests, gallery.plain_vectors(member, plain.shape[1]), strict=True))
        new = {digest_of(shot.jpeg()): shot for shot in shots}
        if any(gallery.owners(digest) - {member} for digest in new):
            return None
    if not digests and not all(answer.label for answer in answers):  # a base class, which has no views to add to
        return None

    for shot, vector, answer in zip(shots, plain, answers, strict=True):
        digest, is_named = digest_of(shot.jpeg()), answer.label is not None
        is_known = not digests or answer.confidence >= SURE or max(map(vector.dot, pool.values())) >= _NEAR_COPY
        if digest in pool or (is_named and is_known):
            continue
        pool[digest] = vector
        evictable.add(digest)
        while len(evictable) > MOST_CONFIRMED:
            # A picture that got no name stays, so that it gets one from now on.
            evicted = _most_redundant(head, pool, evictable if is_named else evictable - {digest})
            evictable.remove(evicted)
            del pool[evicted]
    kept = [shot for digest, shot in new.items() if digest in pool and digest not in digests]
    if not kept:
        return EnrollReport(name, 0, len(digests), len(shots), is_new=False, confirmed=True)
    views = [(member, view) for view in embed_shots(kept, enroller.embedder)]
    fold_confirmations(gallery)
    [report] = enroller.store(views, remove=[(member, each) for each in digests if each not in pool], verb=CONFIRM)
    return replace(report, frames=len(shots), confirmed=True)


def _offers(answer: Prediction, name: str) -> bool:
    """A confidence of 0 means that a negative rules the picture out, which takes a correction."""
    offered = answer.candidates[: 1 if answer.label else _OFFERED]
    return answer.confidence > 0 and any(each.label == name for each in offered)


def _most_redundant(head: Head, pool: dict[str, np.ndarray], candidates: set[str]) -> str:
    """Of the `candidates` among an object's (D,) views, the one that another view comes closest to."""
    vectors = unit(head.space.project(np.stack(list(pool.values()))))
    similarities = vectors @ vectors.T
    np.fill_diagonal(similarities, -1)
    return max(sorted(candidates), key=dict(zip(pool, similarities.max(axis=1), strict=True)).__getitem__)
