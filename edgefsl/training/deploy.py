"""From a checkpoint to a model folder for the runtime."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from edgefsl.training.assessment.evidence import base_classes
from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.methods.dynamic import Dynamic
from edgefsl.training.methods.imprint import Imprint
from edgefsl_export import ParityReport, export_model
from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.errors import InputError, ModelError
from edgefsl_runtime.model.folder import ARRAYS_FILE, MANIFEST_FILE, Model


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
    report = export_model(
        method.backbone,
        out,
        size=spec.size,
        mean=spec.mean,
        std=spec.std,
        base=base_classes(trained),
        generator=None if generator is None else generator.to_numpy(),
        scale=method.scale.item() if isinstance(method, Imprint) and method.variant != "dot" else None,
        preferred_weights=trained.preferred_weights,
        **options,
    )
    if "background" in trained.evidence and options.get("photos") is None:
        _replace_background(report.folder, trained.evidence["background"].numpy())
    if spec.oriented:
        with replacing(report.folder / MANIFEST_FILE) as draft:
            draft.write_text(replace(Model.load(report.folder).manifest, oriented=True).to_json(), encoding="utf-8")
    return report


def _replace_background(folder: Path, background: np.ndarray) -> None:
    """A preset's was measured on real photos, and serves better than the export's rendered scenes."""
    arrays = safetensors.numpy.load_file(folder / ARRAYS_FILE) | {"background": background.astype(np.float16)}
    with replacing(folder / ARRAYS_FILE) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays))
