"""One training run, from class folders to a checkpoint file."""

import hashlib
import logging
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import torch

from edgefsl.evaluation.folders import ClassPhotos
from edgefsl.training.assessment.evidence import with_evidence
from edgefsl.training.assessment.preference import with_preference
from edgefsl.training.checkpoint import Checkpoint, build_method
from edgefsl.training.data.loading import TrainingData, load_data
from edgefsl.training.hardware import open_hardware
from edgefsl.training.journal import Journal
from edgefsl.training.loop import Epoch, Progress, Trainer
from edgefsl.training.recipe import Recipe
from edgefsl.training.start import initialise, make_backbone, make_plan, tuned_parameters
from edgefsl_runtime.errors import InputError

log = logging.getLogger(__name__)


def train(
    folder: Path,
    out: Path,
    recipe: Recipe | None = None,
    *,
    classes: Sequence[str] | None = None,
    val_classes: Sequence[str] | None = None,
    start_from: Path | None = None,
    gallery: Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> Checkpoint | None:
    """Train on the class folders in `folder` and write the checkpoint `out`. An unfinished run of it is resumed.

    `classes` defaults to every subfolder outside `val_classes`. The objects of `gallery` are added to them, and
    `start_from` is a checkpoint to fine-tune. Under torchrun, only the first process returns the checkpoint.
    """
    recipe = recipe or Recipe()
    _check_output(out, overwrite=overwrite)
    novel = None if val_classes is None else ClassPhotos.find(folder, val_classes)
    base = ClassPhotos.find(folder, classes, without=val_classes or ())
    with open_hardware(device) as hardware:
        source = None if start_from is None else Checkpoint.load(start_from)
        if source is not None:
            recipe = replace(recipe, backbone=source.recipe.backbone, pretrained=source.recipe.pretrained)
        torch.manual_seed(recipe.seed)
        backbone = make_backbone(recipe, source)
        size = backbone.spec.size
        data = load_data(base, novel, gallery=gallery, size=size, rotations=recipe.rotations, seed=recipe.seed)
        tuning = source is not None or backbone.spec.pretrained
        plan = make_plan(recipe, data, tuning=tuning, processes=hardware.processes)
        method = build_method(recipe, backbone, classes=len(data.base.names), ways=plan.ways).to(hardware.device)
        # MAML's inner gradients cannot be loss-scaled, so they would vanish in float16.
        if recipe.mixed_precision and not (method.fixed_ways and hardware.fast_precision == torch.float16):
            backbone.precision = hardware.fast_precision
        trainer = Trainer(method, data, recipe, plan, hardware)

        journal = Journal(out, method, asdict(recipe) | {"data": _digest(data), "start_from": str(start_from)})
        state = journal.restore(overwrite=overwrite)
        if state is None:
            state = Progress()
            initialise(trainer, source)
        elif hardware.leads:
            log.info("Resuming the unfinished run in %s.", journal.file)

        def record(epoch: Epoch) -> None:
            journal.record(epoch, state)
            on_epoch(epoch)

        with closing(journal):
            trainer.run(state, tuned=tuned_parameters(method, source), on_epoch=record)
    if not hardware.leads:
        return None
    backbone.precision = None
    trained = Checkpoint(
        method=method, recipe=recipe, classes=data.base.names, ways=plan.ways, validation=state.validation
    )
    checkpoint = with_preference(with_evidence(trained, data), data, shots=plan.shots)
    checkpoint.save(out)
    journal.file.unlink(missing_ok=True)
    return checkpoint


def _check_output(out: Path, *, overwrite: bool) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder; --out names the checkpoint file, such as model.pt.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} already exists. Choose another --out, or add --overwrite.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write in {out.parent}: {error.strerror}.") from None


def _digest(data: TrainingData) -> str:
    digest = hashlib.sha256()
    for images in filter(None, (data.base, data.novel)):
        digest.update(repr(images.names).encode())
        digest.update(images.labels.tobytes())
    return digest.hexdigest()
