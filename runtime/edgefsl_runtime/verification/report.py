"""What a test on labelled photos has shown."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from edgefsl_runtime.gallery.calibration import Calibration
from edgefsl_runtime.results.boxes import Box
from edgefsl_runtime.verification.bound import THRESHOLDS, Tally
from edgefsl_runtime.verification.labelled import Answered
from edgefsl_runtime.verification.matching import Outcome, average_precision

_MOST_CONFUSIONS = 10


@dataclass(frozen=True)
class Mistake:
    """A wrong name, or a taught object that got none."""

    source: str
    truth: str | None
    """None for a found box that holds no labelled object."""
    label: str | None
    status: str
    """As in a prediction, or `missed` for an object that was not found."""
    confidence: float
    nearest: str | None
    box: Box | None
    """For photos that are labelled with boxes."""


@dataclass(frozen=True)
class Confusion:
    truth: str
    label: str
    count: int


@dataclass(frozen=True)
class OperatingPoint:
    least_confidence: float
    right: float
    wrong_among_named: float


@dataclass(frozen=True)
class GalleryTest:
    """The figures are in percent, and None where there was nothing to count."""

    photos: int
    top1: float | None
    top3: float | None
    right: float | None
    """Of the taught objects' photos, like `top1`, `top3` and `misnamed`."""
    misnamed: float | None
    untaught_named: float | None
    wrong_among_named: float | None
    ap50: float | None
    """For photos that are labelled with boxes."""
    confusions: tuple[Confusion, ...]
    """The commonest wrong names."""
    curve: tuple[OperatingPoint, ...]
    """Right against wrong names, from strict to lenient."""
    mistakes: tuple[Mistake, ...]
    """Wrong names first, and the surest of them first."""
    notes: tuple[str, ...]
    calibration: Calibration | None

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "calibration": self.calibration and self.calibration.to_dict()}

    def figures(self) -> list[tuple[str, float]]:
        """Those that could be measured, each with its meaning."""
        figures = {
            "Named rightly": self.right,
            "Misnamed": self.misnamed,
            "Untaught things named": self.untaught_named,
            "Wrong among the names given": self.wrong_among_named,
            "Ranked first": self.top1,
            "Among the best three": self.top3,
            "AP50 of the boxes": self.ap50,
        }
        return [(meaning, value) for meaning, value in figures.items() if value is not None]


def summarise_test(answered: Answered, labels: Collection[str], calibration: Calibration | None) -> GalleryTest:
    outcomes, notes = answered.outcomes, list(answered.notes)
    taught = [each for each in outcomes if each.is_taught]
    untaught = [each for each in outcomes if each.truth and not each.is_taught]
    failed = [each for each in outcomes if each.label != each.truth and (each.label or each.is_taught)]
    pairs = Counter((each.truth, each.label) for each in failed if each.truth and each.label)
    if views := len({each.source for each in outcomes if each.is_a_view}):
        notes.append(f"The gallery was taught from {views} of the photos, which flatters the figures. Use new ones.")
    if not untaught and not answered.scenes:
        notes.append("No photo shows an untaught thing, so the figures do not say how often those get a name.")
    lists_three = all(len(each.prediction.candidates) >= min(3, len(labels)) for each in taught if each.prediction)
    counts = tally(outcomes, answered.photos)
    return GalleryTest(
        photos=answered.photos,
        top1=_percent([each.is_among_best(1) for each in taught]),
        top3=_percent([each.is_among_best(3) for each in taught]) if lists_three else None,
        right=_percent([each.label == each.truth for each in taught]),
        misnamed=_percent([each.label not in (None, each.truth) for each in taught]),
        untaught_named=_percent([each.label is not None for each in untaught]),
        wrong_among_named=_percent([each.label != each.truth for each in outcomes if each.label]),
        ap50=(ap50 := average_precision(answered.scenes, labels)) and round(ap50, 2),
        confusions=tuple(Confusion(*pair, count) for pair, count in pairs.most_common(_MOST_CONFUSIONS)),
        curve=tuple(
            OperatingPoint(least, round(100 * (named - wrong) / len(taught), 2), round(100 * wrong / named, 2))
            for least, named, wrong in np.column_stack([THRESHOLDS, counts.named, counts.wrong]).tolist()
            if named and taught
        ),
        mistakes=tuple(map(_mistake, sorted(failed, key=lambda each: (each.label is None, -each.confidence)))),
        notes=tuple(notes),
        calibration=calibration,
    )


def tally(outcomes: Sequence[Outcome], photos: int) -> Tally:
    is_wrong = np.array([not each.is_among_best(1) for each in outcomes], bool)
    return Tally.of(np.array([each.confidence for each in outcomes]), is_wrong, photos)


def _mistake(outcome: Outcome) -> Mistake:
    found = outcome.prediction
    status, nearest = (found.status, found.candidates[0].label) if found else ("missed", None)
    confidence = round(outcome.confidence, 4)
    return Mistake(outcome.source, outcome.truth, outcome.label, status, confidence, nearest, outcome.box)


def _percent(flags: Sequence[bool]) -> float | None:
    return round(100 * sum(flags) / len(flags), 2) if flags else None
