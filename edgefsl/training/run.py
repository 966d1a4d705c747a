"""One training run, from class folders to a checkpoint file."""

import copy
import hashlib
import logging
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import torch

from edgefsl.evaluation.folders import ClassPhotos
from edgefsl.training.assessment.comparison import compare
from edgefsl.training.assessment.evidence import with_evidence, with_held_out_in_means
from edgefsl.training.assessment.preference import with_preference
from edgefsl.training.assessment.trial import Trial
from edgefsl.training.checkpoint import Checkpoint, build_method
from edgefsl.training.data.augmentation import AUGMENTATIONS
from edgefsl.training.data.loading import TrainingData, load_data
from edgefsl.training.hardware import open_hardware
from edgefsl.training.journal import Journal
from edgefsl.training.loop import Epoch, Progress, Trainer
from edgefsl.training.networks.backbone import Backbone
from edgefsl.training.networks.view_features import ViewFeatures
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
    compare_with_preset: bool = True,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> Checkpoint | None:
    """Train on the class folders in `folder` and write the checkpoint `out`. An unfinished run of it is resumed.

    `classes` defaults to every subfolder outside `val_classes`. The objects of `gallery` are added to them, and
    `start_from` is a checkpoint to fine-tune. Under torchrun, only the first process returns the checkpoint.
    A model that stems from a preset is measured beside it, unless `compare_with_preset` is off.
    """
    recipe = recipe or Recipe()
    _check_output(out, overwrite=overwrite)
    novel = None if val_classes is None else ClassPhotos.find(folder, val_classes, videos=True)
    base = ClassPhotos.find(folder, classes, without=val_classes or (), videos=True)
    with open_hardware(device) as hardware:
        source = None if start_from is None else Checkpoint.load(start_from)
        if source is not None:
            recipe = replace(recipe, backbone=source.recipe.backbone, pretrained=source.recipe.pretrained)
        recipe = recipe.with_named_backbone()
        torch.manual_seed(recipe.seed)
        backbone = make_backbone(recipe, source)
        spec = backbone.spec
        if spec.oriented and AUGMENTATIONS[recipe.augment].flip:
            recipe = replace(recipe, augment="strokes")
        data = load_data(
            base,
            novel,
            gallery=gallery,
            size=spec.size,
            rotations=recipe.rotations,
            by_occasion=spec.is_preset,
            seed=recipe.seed,
        )
        tuning = source is not None or spec.pretrained
        plan = make_plan(recipe, data, tuning=tuning, processes=hardware.processes)
        method = build_method(recipe, backbone, classes=len(data.base.names), ways=plan.ways).to(hardware.device)
        # MAML's inner gradients cannot be loss-scaled, so they would vanish in float16.
        if recipe.mixed_precision and not (method.fixed_ways and hardware.fast_precision == torch.float16):
            backbone.precision = hardware.fast_precision
        trainer = Trainer(method, data, recipe, plan, hardware)
        untrained = _untrained(trainer, source) if spec.is_preset and compare_with_preset and hardware.leads else None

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
    checkpoint = Checkpoint(
        method=method, recipe=recipe, classes=data.base.names, ways=plan.ways, validation=state.validation
    )
    if not method.no_fixed_embedding:
        checkpoint = _assessed(checkpoint, trainer, untrained, is_first_run=source is None)
    backbone.precision = None
    checkpoint.save(out)
    journal.file.unlink(missing_ok=True)
    return checkpoint


def _untrained(trainer: Trainer, source: Checkpoint | None) -> ViewFeatures:
    """The preset's own features, which a first run's trunk gives too until it has learnt."""
    backbone = trainer.method.backbone
    if source is None:
        return trainer.features.through(copy.deepcopy(backbone))
    preset = Backbone.create(trainer.recipe, last_relu=True, maps=False).to(backbone.device)
    preset.precision = backbone.precision
    return ViewFeatures(preset, trainer.data.picture)


def _assessed(
    checkpoint: Checkpoint, trainer: Trainer, untrained: ViewFeatures | None, *, is_first_run: bool
) -> Checkpoint:
    data, features, backbone = trainer.data, trainer.features, checkpoint.method.backbone
    if not backbone.spec.is_preset:  # a preset's features are partly at hand, and those of the largest cost minutes
        backbone.precision = None
    trial = Trial.draw(data, shots=trainer.plan.shots)
    checkpoint = with_preference(with_evidence(checkpoint, data, features), data, features, trial)
    if untrained is not None:
        comparisons = compare(checkpoint, trainer, trial, untrained, is_first_run=is_first_run)
        checkpoint = replace(checkpoint, comparisons=comparisons)
    return with_held_out_in_means(checkpoint, data, features) if backbone.spec.is_preset else checkpoint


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
