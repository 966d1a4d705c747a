"""The choices that decide how views become a head."""

from dataclasses import dataclass, field
from numbers import Real

from edgefsl_runtime.classifier.metric import MetricSettings
from edgefsl_runtime.classifier.view import MIRRORED, PLAIN, TURNED, UPRIGHT
from edgefsl_runtime.errors import InputError, ModelError
from edgefsl_runtime.model.folder import Model

WEIGHTS = ("auto", "imprint", "attention")


@dataclass(frozen=True, kw_only=True)
class Rule:
    attention: bool = False
    """Gidaris's generator makes the class weights, in place of imprinting."""
    metric: MetricSettings | None = field(default_factory=MetricSettings)
    """None gives the plain cosine of the papers."""
    augment: bool = True
    turns: bool = True
    """Whether an object is the same at any angle. Without `augment` it is known only as it was shown."""
    mirrors: bool = True
    """Likewise, whether it is the same as its mirror image."""
    base_classes: bool = True
    threshold: float | None = None
    strictness: float | None = None
    """None leaves the operating point to the gallery's calibration, if it has one."""
    calibrated: float | None = None
    """The least confidence for a name, where a calibration has set it."""

    @property
    def groups(self) -> tuple[tuple[int, ...], ...]:
        """The groups of a view's rows that count in its class mean."""
        return (UPRIGHT, *[MIRRORED] * self.mirrors, *[TURNED] * self.turns) if self.augment else ((PLAIN,),)

    @property
    def rows(self) -> list[int]:
        return sorted(row for group in self.groups for row in group)

    @classmethod
    def choose(
        cls,
        model: Model,
        *,
        weights: str = "auto",
        metric: bool = True,
        augment: bool | None = None,
        turns: bool = True,
        base_classes: bool = True,
        threshold: float | None = None,
        strictness: float | None = None,
    ) -> "Rule":
        """The rule for a user's options, which are those of `Recognizer`."""
        if weights not in WEIGHTS:
            raise InputError(f"weights must be one of {', '.join(WEIGHTS)}, not {weights!r}.")
        if threshold is not None and not (isinstance(threshold, Real) and -1 <= float(threshold) <= 1):
            raise InputError(f"The threshold is a cosine, from -1 to 1, not {threshold!r}.")
        if strictness is not None and not (isinstance(strictness, Real) and 0 <= float(strictness) <= 1):
            raise InputError(f"The strictness is from 0 to 1, not {strictness!r}.")
        if weights == "attention" and model.generator is None:
            raise ModelError(
                f"{model.manifest.name} has no weight generator. Use --weights imprint, or `edgefsl train` one."
            )
        # Turning the metric off, or augmentation on, asks for a form of imprinting.
        preferred = model.manifest.preferred_weights if metric and not augment else "imprint"
        attention = (preferred if weights == "auto" else weights) == "attention"
        return cls(
            attention=attention,
            metric=MetricSettings() if metric and not attention else None,
            augment=not attention and (metric if augment is None else augment),
            turns=turns and not model.manifest.oriented,
            mirrors=not model.manifest.oriented,
            base_classes=base_classes,
            threshold=threshold,
            strictness=strictness,
        )
