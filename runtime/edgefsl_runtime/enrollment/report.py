"""What an enrolment did, and whether it clashes with what was there."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from edgefsl_runtime.enrollment.fitting import Fit

TWINS = 0.85  # the cosine between two class means from which their answers will get mixed up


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
    """Other objects that may now be taken for this one."""
    skipped: tuple[str, ...] = ()
    """A message for each photo that could not be used."""
    negative: bool = False
    """Whether the views show what the object is not."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        kept = f"{self.views} view{'' if self.views == 1 else 's'}"
        subject = "the empty scene" if self.name is None else f"what is not {self.name}" if self.negative else self.name
        if self.views == 0:
            text = f"Nothing added to {subject}: it already has these views."
        elif self.is_new:
            text = f"Enrolled {subject}: kept {kept} of {self.frames}."
        else:
            text = f"Added {kept} to {subject}, which now has {self.shots}."
        if self.rival is not None:
            text += f" Nearest rival: {self.rival} ({self.rival_score:.2f})."
        if self.at_risk:
            text += (
                f"\nAt risk of being taken for {self.name}: {', '.join(self.at_risk)}. Add views that tell them apart."
            )
        return text


def find_clashes(fit: Fit, index: int) -> dict[str, Any]:
    """The `rival`, `rival_score` and `at_risk` of the class at `index`."""
    names, rows = fit.head.names, fit.head.rows
    if len(names) < 2:
        return {}
    similarity = fit.evidence.classes.similarities([index])[0]
    similarity[index] = -2
    drawn = fit.evidence.probes.scores_against(rows[index : index + 1])[:, 0] > fit.evidence.own_scores
    views = np.bincount(fit.evidence.probes.owners, minlength=len(names))
    # One stray view in a handful is common among look-alikes, so a clash takes a third of an object's views.
    at_risk = (similarity >= TWINS) | (3 * np.bincount(fit.evidence.probes.owners[drawn], minlength=len(names)) > views)
    at_risk[index] = False
    rival = int(similarity.argmax())
    endangered = sorted(np.flatnonzero(at_risk), key=lambda other: -similarity[other])
    return {
        "rival": names[rival],
        "rival_score": round(float(similarity[rival]), 4),
        "at_risk": tuple(names[other] for other in endangered),
    }
