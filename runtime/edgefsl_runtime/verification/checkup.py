"""Whether teaching has worked, judged from the gallery's own views."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from edgefsl_runtime.classifier.confidence import RIVALS, Match
from edgefsl_runtime.classifier.fitting import Fit, view_vectors
from edgefsl_runtime.classifier.head import EVERY_OBJECT, Head, best_first
from edgefsl_runtime.classifier.leave_one_out import Probes
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.classifier.support_set import SAMPLED_VIEWS
from edgefsl_runtime.classifier.view import PLAIN
from edgefsl_runtime.common.vectors import dot, unit
from edgefsl_runtime.enrollment.report import TWINS, silenced
from edgefsl_runtime.gallery.store import Gallery, Member

_ENOUGH_VIEWS = 3
_SELDOM = 50  # the percentage of its views named, under which an object needs more
_NO_NAME = -1
_NEAR_COPIES = 0.93  # the mean cosine between an object's views from which they show only one side of it


@dataclass(frozen=True)
class ObjectCheck:
    name: str
    shots: int
    accuracy: float | None
    """The percentage of its views for which the other views rank it first. None with a single view."""
    rival: str | None
    rival_score: float | None
    right: float | None
    """Likewise, the percentage that would be given its name."""
    misnamed: float | None


@dataclass(frozen=True)
class GalleryWarning:
    kind: Literal["confusable", "mislabelled", "ruled out", "few views", "alike views"]
    message: str
    """What is wrong, and what to add or remove."""
    names: tuple[str, ...]
    view: str | None = None
    """The digest of the view concerned."""


@dataclass(frozen=True)
class GalleryCheck:
    objects: tuple[ObjectCheck, ...]
    warnings: tuple[GalleryWarning, ...]
    summary: str
    """The estimate for the whole gallery, and what it cannot know."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class SimilarView:
    name: str
    view: str
    """Its digest, for `Gallery.picture` and `Gallery.forget`."""
    score: float


def check_gallery(gallery: Gallery, fit: Fit, rule: Rule) -> GalleryCheck:
    """Score every view as though it had not been enrolled."""
    names = fit.head.names
    objects: list[ObjectCheck] = []
    warnings: list[GalleryWarning] = []
    confusions: Counter[tuple[int, int]] = Counter()
    twins: set[tuple[int, int]] = set()
    strays: set[int] = set()  # objects with a mislabelled view, which draws other objects' views to them
    for batch in _batches(gallery, fit):
        probes = _probes(batch, fit, rule)
        warnings += map(_ruled_out, silenced(fit.head, probes))
        own, rivals = probes.own_scores(fit.evidence.classes), probes.rival_scores(fit.evidence.classes)
        best, best_scores = rivals.argmax(axis=1), rivals.max(axis=1)
        labels = _labels(fit.head, probes, own, rivals)
        similarities = fit.evidence.classes.similarities([index for index, _, _ in batch])
        for (index, digests, vectors), similarity in zip(batch, similarities, strict=True):
            name, mine = names[index], probes.owners == index
            wrong = best_scores[mine] > own[mine]
            # Another object's view among these stands far from all the rest, which agree with each other.
            odd = (own[mine] < 0.5 * np.median(own[mine])) & (best_scores[mine] > own[mine] + 0.2)
            odd |= own[mine] < 0.25 * np.median(own[mine])
            odd &= len(digests) >= _ENOUGH_VIEWS and bool(np.median(own[mine]) > 0.4)
            for position in np.flatnonzero(odd):
                rival = (
                    names[best[mine][position]] if best_scores[mine][position] > 0.5 * np.median(own[mine]) else None
                )
                warnings.append(_mislabelled(name, digests[position], rival))
            confusions.update(_pair(index, other) for other in best[mine][wrong & ~odd])
            strays.update([index] * bool(odd.any()))
            similarity[index] = -2
            nearest = int(similarity.argmax())
            twins.update(_pair(index, other) for other in np.flatnonzero(similarity >= TWINS).tolist())
            accuracy, right, misnamed = (
                round(100 * float(flags.mean()), 1) if len(digests) > 1 else None
                for flags in (~wrong, labels[mine] == index, ~np.isin(labels[mine], (index, _NO_NAME)))
            )
            closest = (names[nearest], round(float(similarity[nearest]), 4)) if len(names) > 1 else (None, None)
            objects.append(ObjectCheck(name, len(digests), accuracy, closest[0], closest[1], right, misnamed))
            warnings += _what_to_add(name, vectors[:, PLAIN])
    pairs = twins | {pair for pair, count in confusions.items() if count >= 2 and strays.isdisjoint(pair)}
    closeness = {pair: float(dot(*unit(fit.evidence.classes.means[list(pair)]))) for pair in pairs}
    confusable = [
        _confusable(names[first], names[second], closeness[first, second])
        for first, second in sorted(closeness, key=lambda pair: -closeness[pair])
    ]
    explained = {name for warning in (*confusable, *warnings) for name in warning.names}
    seldom = [each for each in objects if each.right is not None and each.right < _SELDOM]
    warnings += [_seldom_named(each) for each in seldom if each.name not in explained]
    warnings.sort(key=lambda warning: (warning.kind not in ("mislabelled", "ruled out"), warning.names))
    return GalleryCheck(tuple(sorted(objects, key=lambda each: each.name)), (*confusable, *warnings), _summary(objects))


def similar_views(gallery: Gallery, fit: Fit, embedding: np.ndarray, name: str, count: int) -> list[SimilarView]:
    """The stored views of `name` that are nearest to a (D,) `embedding`, nearest first."""
    with gallery.snapshot():
        if not (digests := gallery.digests(Member(name))):  # a base class
            return []
        stored = gallery.plain_vectors(Member(name), len(embedding))
    scores = unit(fit.head.space.project(stored)) @ unit(fit.head.space.project(embedding))
    return [SimilarView(name, digests[at], round(float(scores[at]), 6)) for at in np.argsort(-scores)[:count]]


_Batch = list[tuple[int, list[str], np.ndarray]]


def _batches(gallery: Gallery, fit: Fit) -> Iterator[_Batch]:
    """Each object's index, digests and embeddings, a few hundred views at a time."""
    batch: _Batch = []
    views = 0
    for index, name in enumerate(fit.head.names):
        with gallery.snapshot():
            if digests := gallery.digests(Member(name)):
                batch.append((index, digests, gallery.vectors(digests, len(fit.head.space.centre))))
                views += len(digests)
        if views >= SAMPLED_VIEWS:
            yield batch
            batch, views = [], 0
    if batch:
        yield batch


def _probes(batch: _Batch, fit: Fit, rule: Rule) -> Probes:
    weights = []
    for index, digests, _ in batch:
        # The views that shaped the metric are an object's first ones, and only they have to be taken out of it.
        sampled = fit.evidence.probes.weights[fit.evidence.probes.owners == index][: len(digests)]
        weights.append(np.pad(sampled, (0, len(digests) - len(sampled))))
    counts = [len(digests) for _, digests, _ in batch]
    views, owners = np.vstack([vectors for _, _, vectors in batch]), np.repeat([index for index, _, _ in batch], counts)
    return Probes(
        fit.head.space.project(views[:, PLAIN]),
        fit.head.space.project(view_vectors(views, rule)) - fit.evidence.classes.means[owners],
        owners,
        np.repeat(counts, counts).astype(np.float32),
        np.concatenate(weights),
    )


def _labels(head: Head, probes: Probes, own: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """(P,): the class whose name each view would get, from its (P,) held-out score and its (P, C) other ones."""
    scores = rivals.copy()
    scores[np.arange(len(probes)), probes.owners] = np.nan_to_num(own, nan=-1)
    best, top = best_first(scores, min(1 + RIVALS, scores.shape[1]))
    applies = (head.negative_owners == EVERY_OBJECT) | (head.negative_owners == best[:, :1])
    negatives = probes.scores_against(head.negatives).max(axis=1, where=applies, initial=-1)
    matches = map(Match, best.tolist(), top.tolist(), negatives.tolist())
    return np.array([each.classes[0] if head.decide(each).status == "named" else _NO_NAME for each in matches])


def _summary(objects: list[ObjectCheck]) -> str:
    if not (shares := [(each.right, each.misnamed) for each in objects if each.right is not None]):
        return "No object has two views, so nothing can be estimated. That takes a test with new photos."
    right, misnamed = np.mean(np.array(shares), axis=0)
    return (
        f"By their own views, the objects are named rightly {right:.0f}% of the time, and misnamed {misnamed:.0f}%. "
        "That says nothing of other light, places and cameras, or of untaught things, and is too high where an "
        "object's views are alike. Only a test with new photos can tell."
    )


def _pair(first: int, second: int) -> tuple[int, int]:
    return int(min(first, second)), int(max(first, second))


def _confusable(first: str, second: str, similarity: float) -> GalleryWarning:
    first, second = sorted((first, second))
    advice = "Add views of the sides on which they differ, or join them if they are one object."
    return GalleryWarning(
        "confusable", f"{first} and {second} get mixed up (cosine {similarity:.2f}). {advice}", (first, second)
    )


def _mislabelled(name: str, view: str, rival: str | None) -> GalleryWarning:
    looks = f"looks like {rival}" if rival else "is unlike its other views"
    message = f"View {view[:8]} of {name} {looks}. If it shows something else, forget that view."
    return GalleryWarning("mislabelled", message, (name, rival) if rival else (name,), view)


def _ruled_out(name: str) -> GalleryWarning:
    message = f"A negative rules out most views of {name}. Forget what was taught with --not or --empty."
    return GalleryWarning("ruled out", message, (name,))


def _seldom_named(check: ObjectCheck) -> GalleryWarning:
    message = f"Only {check.right:.0f}% of the views of {check.name} would get its name. Add more, from every side."
    return GalleryWarning("few views", message, (check.name,))


def _what_to_add(name: str, plain: np.ndarray) -> list[GalleryWarning]:
    if (count := len(plain)) < _ENOUGH_VIEWS:
        message = f"{name} has only {count} view{'s' * (count > 1)}. Add some from other sides; five are a good start."
        return [GalleryWarning("few views", message, (name,))]
    total = plain.sum(axis=0)
    if (total @ total - count) / (count * (count - 1)) >= _NEAR_COPIES:
        message = f"The views of {name} are nearly the same. Add some from other sides, distances and places."
        return [GalleryWarning("alike views", message, (name,))]
    return []
