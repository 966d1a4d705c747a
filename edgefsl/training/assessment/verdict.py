"""What a trained model and its preset scored, and what that means in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

LEAST_CLASSES = 3  # with fewer, nothing can be said about how much classes differ


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Top-1 in percent, each class counting alike, of a trained model and the untrained preset on the same photos."""

    shots: int | None
    """Enrolled of each class that was not trained on. None stands for the base classes."""
    classes: int
    photos: int
    trained: float
    preset: float
    verdict: str
    """`better` or `worse` if the difference exceeds two standard errors over the classes, else `unclear`."""
    same_occasion: bool
    """Whether most of the photos share a video or a folder with those that were learnt from."""

    @classmethod
    def of(
        cls, trained: np.ndarray, preset: np.ndarray, *, labels: np.ndarray, same: np.ndarray, shots: int | None = None
    ) -> "Comparison":
        """From each of Q photos' share of right answers under either model, its class, and if its occasion was seen."""
        ours, theirs = (
            np.array([100 * hits[labels == label].mean() for label in np.unique(labels)]) for hits in (trained, preset)
        )
        # Frames of one video rise and fall together, so only classes count as independent.
        leads = ours - theirs
        is_clear = len(leads) >= LEAST_CLASSES and abs(leads.mean()) > 2 * leads.std(ddof=1) / len(leads) ** 0.5 + 1e-6
        return cls(
            shots=shots,
            classes=len(leads),
            photos=len(labels),
            trained=round(float(ours.mean()), 1),
            preset=round(float(theirs.mean()), 1),
            verdict=("better" if leads.mean() > 0 else "worse") if is_clear else "unclear",
            same_occasion=bool(same.mean() > 0.5),
        )

    @property
    def subject(self) -> str:
        if self.shots is None:
            return "the trained classes"
        return f"new classes from {self.shots} shot{'s' * (self.shots > 1)}"


def conclude(comparisons: Sequence[Comparison], preset: str) -> list[str]:
    """Sentences that say whether training helped, and what the figures cannot show."""
    better, worse = (
        " and ".join(each.subject for each in comparisons if each.verdict == verdict) for verdict in ("better", "worse")
    )
    lines = [f"Training helped with {better}."] if better else ["Training did not measurably help."]
    if worse:
        lines.append(f"It did harm with {worse}.")
    if not better:
        lines.append(f"You can enrol these photos instead: edgefsl enroll --folders DATA --model {preset}")
    if all(each.shots is None for each in comparisons):
        lines.append("New classes were not measured. That takes --val-classes, or a first run with 7 classes or more.")
    if any(each.same_occasion for each in comparisons):
        lines.append(
            "These figures may be far too high: the test photos share a folder or a video with those learnt from. "
            "Give each class a subfolder or a video for each occasion."
        )
    return lines
