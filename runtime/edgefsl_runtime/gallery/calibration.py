"""A gallery's calibration, and whether it still speaks of the answers that are given now."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from edgefsl_runtime.classifier.confidence import shipped_coefficients
from edgefsl_runtime.classifier.fitting import least_confidence
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.classifier.view import RECIPE, digest_of
from edgefsl_runtime.errors import GalleryError
from edgefsl_runtime.gallery.store import Gallery
from edgefsl_runtime.model.folder import Model

_SETTING = "calibration"
_MODEL_VALUES = 16  # of each reference embedding
_SAME_MODEL = 1e-3  # an FP16 build is closer, and an INT8 one is not


@dataclass(frozen=True)
class Calibration:
    max_wrong: float
    """The bound, in percent of the names given."""
    least_confidence: float
    """From which a name is given."""
    photos: int
    named: int
    """How many names those photos got at `least_confidence`."""
    wrong: int
    stale: str | None = None
    """Why the bound no longer holds, if it does not."""
    overridden: bool = False
    """Whether a strictness or a threshold was given, which is used instead."""
    notes: tuple[str, ...] = ()
    """When it has just been made: what to know about the photos."""

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "message": str(self)}

    def __str__(self) -> str:
        bound = f"at most {self.max_wrong:g}% wrong names"
        if self.overridden:
            return f"The calibration for {bound} is not in use, as a strictness or a threshold was given."
        if self.stale:
            return (
                f"The calibration for {bound} is stale: {self.stale}. Names are given at least as carefully as "
                "before, but the bound is not assured. Calibrate again."
            )
        return (
            f"Calibrated for {bound}: a name takes a confidence of {self.least_confidence:.0%}. "
            f"On {self.photos} photos that gave {self.named} names, {self.wrong} of them wrong."
        )

    def applied_to(self, rule: Rule) -> Rule:
        """A stale calibration may keep the rule strict, but no longer makes it lenient."""
        floor = least_confidence(rule) if self.stale else 0.0
        return rule if self.overridden else replace(rule, calibrated=max(self.least_confidence, floor))


def describe_basis(gallery: Gallery, model: Model, rule: Rule) -> dict[str, Any]:
    """All that the confidences depend on. Names do not count, and an undo brings the same description back."""
    summaries = gallery.summaries()
    keys = {name: key for key, name, negative, _ in summaries if not negative}
    views = sorted((key, negative, keys.get(name, name)) for key, name, negative, _ in summaries)
    choices = replace(rule, threshold=None, strictness=None, calibrated=None)
    method = (choices, shipped_coefficients(metric=rule.metric is not None, joined=bool(model.large)), RECIPE)
    networks = [model, model.large] if model.large else [model]
    return {
        "views": digest_of(json.dumps(views).encode()),
        "rule": digest_of(repr(method).encode()),
        "model": np.hstack([each.reference[:, :_MODEL_VALUES] for each in networks]).ravel().tolist(),
    }


def save_calibration(gallery: Gallery, calibration: Calibration, basis: dict[str, Any]) -> None:
    figures = ("max_wrong", "least_confidence", "photos", "named", "wrong")
    gallery.set_setting(_SETTING, {**{key: getattr(calibration, key) for key in figures}, **basis})


def remove_calibration(gallery: Gallery) -> bool:
    """False if there was none."""
    if found := _SETTING in gallery.settings():
        gallery.set_setting(_SETTING, None)
    return found


def read_calibration(gallery: Gallery, model: Model, rule: Rule) -> Calibration | None:
    """The gallery's calibration, as it stands for a recogniser with this `model` and `rule`."""
    if (stored := gallery.settings().get(_SETTING)) is None:
        return None
    basis = describe_basis(gallery, model, rule)
    try:
        bound, least = float(stored["max_wrong"]), float(stored["least_confidence"])
        if not (0 < bound < 100 and 0 < least <= 1):
            raise ValueError(stored)
        calibration = Calibration(bound, least, int(stored["photos"]), int(stored["named"]), int(stored["wrong"]))
        overridden = rule.strictness is not None or rule.threshold is not None
        return replace(calibration, stale=_difference(stored, basis), overridden=overridden)
    except (KeyError, TypeError, ValueError, OverflowError):
        raise GalleryError(
            "The gallery's calibration cannot be read. Remove it with `edgefsl gallery calibrate --remove`."
        ) from None


def _difference(then: dict[str, Any], now: dict[str, Any]) -> str | None:
    if len(then["model"]) != len(now["model"]) or not np.allclose(then["model"], now["model"], atol=_SAME_MODEL):
        return "it was made with another model"
    if then["rule"] != now["rule"]:
        return "it was made with other options or another release"
    return "the gallery's views have changed since" if then["views"] != now["views"] else None
