"""From a checkpoint to a model folder for the runtime."""

import os
from pathlib import Path
from typing import Any

from edgefsl.training.assessment.evidence import base_classes
from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.methods.dynamic import Dynamic
from edgefsl.training.methods.imprint import Imprint
from edgefsl_export import ParityReport, export_model
from edgefsl_runtime.errors import InputError, ModelError


def export_checkpoint(checkpoint: str | os.PathLike[str], out: str | os.PathLike[str], **options: Any) -> ParityReport:
    """Write the backbone, the base classes and any generator to the folder `out`. `options` go to `export_model`."""
    path = Path(checkpoint)
    trained = Checkpoint.load(path)
    method, spec = trained.method, trained.method.backbone.spec
    if method.no_fixed_embedding:
        raise ModelError(
            f"A {trained.recipe.method} model cannot be exported: {method.no_fixed_embedding}, so it has no fixed "
            "embedding. Train with --method dynamic, imprint, baseline, baseline++ or proto."
        )
    if options.pop("size", spec.size) != spec.size:
        raise InputError(f"{path} and its class weights were trained at {spec.size} px; leave --size out.")
    options = {"name": path.stem, "licence": spec.licence, **options}
    generator = method.generator if isinstance(method, Dynamic) else None
    background = trained.evidence.get("background")  # a preset's, from real photos, serves better than rendered scenes
    return export_model(
        method.backbone,
        out,
        size=spec.size,
        mean=spec.mean,
        std=spec.std,
        base=base_classes(trained),
        generator=None if generator is None else generator.to_numpy(),
        scale=method.scale.item() if isinstance(method, Imprint) and method.variant != "dot" else None,
        preferred_weights=trained.preferred_weights,
        oriented=spec.oriented,
        background=None if background is None else background.numpy(),
        **options,
    )
