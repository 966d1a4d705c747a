"""A checkpoint under evaluation, scored in PyTorch by its own method's rule."""

from collections.abc import Sequence
from pathlib import Path

from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.data.decoding import decode
from edgefsl.training.features import FeatureScorer, compute_features
from edgefsl.training.hardware import choose_device
from edgefsl.training.methods.dynamic import Dynamic
from edgefsl.training.methods.imprint import Imprint
from edgefsl_runtime.errors import ModelError


class CheckpointLearner:
    """Computes in float32, as the exported model does."""

    def __init__(self, file: Path, *, device: str = "auto", weights: str = "auto") -> None:
        """`weights` other than `auto` insists on the generator, or on the plain mean of the shots in its place."""
        checkpoint = Checkpoint.load(file)
        self.method = checkpoint.method.to(choose_device(device))
        self.base_names = checkpoint.classes
        if weights == "attention" and not (isinstance(self.method, Dynamic) and self.method.generator):
            raise ModelError(f"{file} has no weight generator. Train with --method dynamic, or leave --weights out.")
        if weights == "imprint" and not isinstance(self.method, Imprint):
            raise ModelError(f"{file} is scored by its own method; to imprint, export it and evaluate the folder.")
        if weights == "imprint" and isinstance(self.method, Dynamic):
            self.method.generator = None

    def show(self, paths: Sequence[Path]) -> FeatureScorer:
        """Embed each photo once, however many episodes it appears in."""
        return FeatureScorer(self.method, compute_features(self.method, decode(paths, self.method.backbone.spec.size)))
