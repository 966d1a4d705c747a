"""What an enrolment did, and whether it clashes with what was there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgefsl_runtime.classifier.fitting import Fit
from edgefsl_runtime.classifier.head import EVERY_OBJECT, Head
from edgefsl_runtime.classifier.leave_one_out import Probes
from edgefsl_runtime.common.vectors import dot, unit
from edgefsl_runtime.results.names import describe_owner

TWINS = 0.85  # the cosine between two class means from which their answers will get mixed up
_CLASSES_AT_ONCE = 256


@dataclass(frozen=True)
class EnrollReport:
    name: str | None
    """None for the empty scene."""
    views: int
    """How many views were kept this time."""
    shots: int
    """How many views the object has now."""
    frames: int
    """How many photos and frames were looked at."""
    is_new: bool
    rival: str | None = None
    """The most similar other object."""
    rival_score: float | None = None
    at_risk: tuple[str, ...] = ()
    """Other objects that may now be taken for this one; for negatives, objects whose own views are ruled out."""
    skipped: tuple[str, ...] = ()
    """A message for each photo that could not be used."""
    negative: bool = False
    """Whether the views show what the object is not."""
    kept: tuple[str, ...] = ()
    """The digests of the new views."""
    notes: tuple[str, ...] = ()
    """What else a correction changed."""
    blocked: str | None = None
    """Why a picture that was just taught does not get the answer that was given for it, and the remedy."""
    advice: str | None = None
    """What to do, if the object could not be told from the scene."""
    confirmed: bool = False
    """Whether a correction only confirmed the answer, or one of its candidates."""
    removed: tuple[str, ...] = ()
    """Objects that are gone, because all their views were taught as something else."""

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def __str__(self) -> str:
        kept = f"{self.views} view{'' if self.views == 1 else 's'}"
        subject = describe_owner(self.name, negative=self.negative)
        if self.confirmed:
            text = f"Confirmed {subject}: {f'kept {kept}' if self.views else 'there was nothing new to learn'}."
        elif self.negative and not self.shots:
            text = "No view was added."
        elif self.views == 0:
            text = f"Nothing added to {subject}: it already has these views."
        elif self.is_new:
            text = f"Enrolled {subject}: kept {kept} of {self.frames}."
        else:
            text = f"Added {kept} to {subject}, which now has {self.shots}."
        if self.rival is not None:
            text += f" Nearest rival: {self.rival} ({self.rival_score:.2f})."
        if self.at_risk and self.negative:
            text += f"\nNegatives now rule out most views of {', '.join(self.at_risk)}. If that is a slip, undo it."
        elif self.at_risk:
            text += (
                f"\nAt risk of being taken for {self.name}: {', '.join(self.at_risk)}. Add views that tell them apart."
            )
        for name in self.removed:
            text += f"\n{name} has lost its last view, and is no longer an object. If that is a slip, undo it."
        return "\n".join(filter(None, (text, *self.notes, self.blocked, self.advice)))


def labels_of(head: Head, embeddings: np.ndarray) -> list[str | None]:
    """The label that `head` gives each of (N, D) `embeddings`."""
    matches = head.matches(head.rank(embeddings))
    return [head.names[match.classes[0]] if head.decide(match).status == "named" else None for match in matches]


def silenced(head: Head, probes: Probes) -> tuple[str, ...]:
    """The classes for which most of `probes` are nearer to a negative than to their own row, and so are unknown."""
    queries, owners = unit(probes.vectors), probes.owners
    applies = (head.negative_owners == EVERY_OBJECT) | (head.negative_owners == owners[:, None])
    ruled_out = (applies & (queries @ head.negatives.T > dot(queries, head.rows[owners])[:, None])).any(axis=1)
    return tuple(sorted(head.names[at] for at in np.flatnonzero(np.bincount(owners, 2.0 * ruled_out - 1) > 0)))


def find_clashes(fit: Fit, indices: Sequence[int]) -> Iterator[dict[str, Any]]:
    """The `rival`, `rival_score` and `at_risk` of each class in `indices`."""
    names, probes = fit.head.names, fit.evidence.probes
    views = np.bincount(probes.owners, minlength=len(names))
    for start in range(0, len(indices), _CLASSES_AT_ONCE):
        chosen = list(indices[start : start + _CLASSES_AT_ONCE])
        drawn = fit.evidence.own_scores < probes.scores_against(fit.head.rows[chosen]).T
        for index, similarity, mistaken in zip(chosen, fit.evidence.classes.similarities(chosen), drawn, strict=True):
            similarity[index] = -2
            # One stray view in a handful is common among look-alikes, so a clash takes a third of an object's views.
            at_risk = (similarity >= TWINS) | (3 * np.bincount(probes.owners[mistaken], minlength=len(names)) > views)
            at_risk[index] = False
            rival, endangered = int(similarity.argmax()), np.flatnonzero(at_risk)
            clashes = {
                "rival": names[rival],
                "rival_score": round(float(similarity[rival]), 4),
                "at_risk": tuple(names[at] for at in endangered[np.argsort(-similarity[endangered], kind="stable")]),
            }
            yield clashes if rival != index else {}
