"""A checkpoint under evaluation, scored in PyTorch by its own method's rule."""

from collections.abc import Sequence
from pathlib import Path

from edgefsl.evaluation.folders import decode
from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.features import FeatureScorer, compute_features
from edgefsl.training.hardware import choose_device


class CheckpointLearner:
    """Computes in float32, as the exported model does."""

    def __init__(self, file: Path, *, device: str = "auto") -> None:
        checkpoint = Checkpoint.load(file)
        self.method = checkpoint.method.to(choose_device(device))
        self.base_names = checkpoint.classes

    def show(self, paths: Sequence[Path]) -> FeatureScorer:
        """Embed each photo once, however many episodes it appears in."""
        return FeatureScorer(self.method, compute_features(self.method, decode(paths, self.method.backbone.spec.size)))
