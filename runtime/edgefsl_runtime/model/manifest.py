"""`manifest.json`: what a model folder says about itself."""

import json
import reprlib
import unicodedata
from dataclasses import MISSING, asdict, dataclass, fields, replace

from edgefsl_runtime.errors import InputError, ModelError
from edgefsl_runtime.results.names import clean_name

FORMAT = 2
_SINCE_2 = {"cascade", "oriented"}
MAX_SIZE = 2048
_LONGEST_TEXT = 1000
PRECISIONS = ("fp32", "fp16", "int8")


@dataclass(frozen=True)
class Manifest:
    name: str
    size: int
    """The graph takes uint8 (N, size, size, 3) BGR: the whole frame, squashed to a square."""
    dimension: int
    mean: tuple[float, ...]
    """The RGB mean and deviation, on a scale of 0 to 1, that the graph itself applies."""
    std: tuple[float, ...]
    precision: str = "fp32"
    licence: str = ""
    scale: float | None = None
    """The learnt τ that turns cosines into probabilities."""
    preferred_weights: str = "imprint"
    """The enrolment rule that `auto` stands for."""
    base_classes: tuple[str, ...] = ()
    cascade: bool = False
    """Whether the folder also holds a large network, for doubtful pictures. The other fields are the small one's."""
    oriented: bool = False
    """Whether an object that is turned or mirrored is another object."""

    def __post_init__(self) -> None:
        valid = {
            "name": _is_text(self.name) and not any(map(_is_control, self.name)),  # it is shown on terminals
            "size": isinstance(self.size, int) and 8 <= self.size <= MAX_SIZE,
            "dimension": isinstance(self.dimension, int) and self.dimension > 0,
            "mean": isinstance(self.mean, tuple) and all(map(_is_number, self.mean)),
            "std": isinstance(self.std, tuple) and all(map(_is_number, self.std)),
            "precision": self.precision in PRECISIONS,
            "licence": isinstance(self.licence, str | None),  # timm has None for some
            "scale": self.scale is None or _is_number(self.scale),
            "preferred_weights": self.preferred_weights in ("imprint", "attention"),
            "base_classes": isinstance(self.base_classes, tuple) and all(map(_is_text, self.base_classes)),
            "cascade": isinstance(self.cascade, bool),
            "oriented": isinstance(self.oriented, bool),
        }
        for field, is_valid in valid.items():
            if not is_valid:
                raise ModelError(f"A manifest's {field} cannot be {reprlib.repr(getattr(self, field)):.80}.")

    def to_json(self) -> str:
        # A model that needs nothing of format 2 is written as format 1, which every release reads.
        described = {key: value for key, value in asdict(self).items() if value or key not in _SINCE_2}
        number = FORMAT if described.keys() & _SINCE_2 else 1
        return json.dumps({"format": number, **described}, indent=2, ensure_ascii=False) + "\n"

    @classmethod
    def from_json(cls, data: bytes) -> "Manifest":
        """Raises ModelError for anything but a manifest that this version reads. It may be UTF-16, or have a BOM."""
        try:
            given = {**json.loads(data)}
        except (ValueError, TypeError, RecursionError):
            raise ModelError("Its manifest is not JSON, or was not saved as UTF-8.") from None
        if (version := given.pop("format", None)) not in (1, FORMAT):
            shown = reprlib.repr(version)
            raise ModelError(f"It has format {shown:.20}, and this edgefsl reads up to {FORMAT}. Upgrade it.")
        known, needed = {each.name for each in fields(cls)}, {e.name for e in fields(cls) if e.default is MISSING}
        if odd := (given.keys() - known) | (needed - given.keys()):
            raise ModelError(f"Its manifest {'lacks' if min(odd) in known else 'cannot have'} {min(odd)!r:.40}.")
        given |= {key: tuple(value) for key, value in given.items() if isinstance(value, list)}
        manifest = cls(**given)
        try:
            return replace(manifest, base_classes=tuple(map(clean_name, manifest.base_classes)))
        except InputError as error:
            raise ModelError(f"One of its base classes has a name that cannot be used. {error}") from None


def _is_text(value: object) -> bool:
    return isinstance(value, str) and len(value) <= _LONGEST_TEXT


def _is_control(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cs")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) <= 1e6
