"""`manifest.json`: what a model folder says about itself."""

import json
import math
from dataclasses import asdict, dataclass

FORMAT = 1
MAX_SIZE = 2048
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

    def __post_init__(self) -> None:
        valid = {
            "name": isinstance(self.name, str),
            "size": isinstance(self.size, int) and 8 <= self.size <= MAX_SIZE,
            "dimension": isinstance(self.dimension, int) and self.dimension > 0,
            "precision": self.precision in PRECISIONS,
            "scale": self.scale is None or (isinstance(self.scale, int | float) and math.isfinite(self.scale)),
            "preferred_weights": self.preferred_weights in ("imprint", "attention"),
            "base_classes": all(isinstance(name, str) for name in self.base_classes),
        }
        for field, is_valid in valid.items():
            if not is_valid:
                raise ValueError(f"the manifest's {field} cannot be {getattr(self, field)!r:.80}")

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2, ensure_ascii=False) + "\n"

    @classmethod
    def from_json(cls, data: bytes) -> "Manifest":
        """Raises ValueError or TypeError for anything but a manifest that this version reads."""
        fields = dict(json.loads(data))
        if (version := fields.pop("format", None)) != FORMAT:
            raise ValueError(f"it has format {version!r:.20} and this edgefsl reads format {FORMAT}; upgrade edgefsl")
        fields |= {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
        return cls(**fields)
