"""`edgefsl train`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgefsl.cli.options import PATH, device_option, json_option
from edgefsl.cli.output import note, print_json, print_table
from edgefsl.training.recipe import AUGMENTATIONS, BACKBONES, OPTIMIZERS, VARIANTS, Recipe
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.model.presets import PRESETS

if TYPE_CHECKING:
    from edgefsl.training.checkpoint import Checkpoint

_VARIANT_HELP = "; ".join(f"{method}: {', '.join(variants)}" for method, variants in VARIANTS.items() if variants)


@click.command("train")
@click.argument("data", type=PATH)
@click.option("--out", required=True, type=PATH, metavar="FILE.pt", help="The checkpoint to write.")
@click.option("--method", type=click.Choice(list(VARIANTS)), help=f"[default: {Recipe.method}]")
@click.option("--variant", help=f"The first is the default. {_VARIANT_HELP}.")
@click.option(
    "--backbone",
    help=f"A preset ({', '.join(PRESETS)}), {', '.join(BACKBONES)} or timm:NAME. [default: default]",
)
@click.option("--pretrained/--from-scratch", default=True, help="Whether a timm backbone has its published weights.")
@click.option("--freeze", is_flag=True, help="Train only what follows the backbone. Quick on a CPU.")
@click.option("--size", type=int, metavar="PX", help="The input's side. [default: the backbone's usual one]")
@click.option(
    "--dim",
    type=int,
    help="Width of the embedding layer; 0 for none. [default: a preset's, 512 for timm, else 0]",
)
@click.option("--epochs", type=int, help="Passes, or hundreds of episodes, per stage. [default: 3; from scratch 60]")
@click.option("--generator-epochs", type=int, help="Epochs of the second stage of dynamic. [default: --epochs]")
@click.option("--classes", type=PATH, metavar="LIST", help="Train on these subfolders, one a line. [default: all]")
@click.option("--val-classes", type=PATH, metavar="LIST", help="Validate on these. [default: on held-out photos]")
@click.option(
    "--start-from", type=PATH, metavar="FILE.pt", help="Fine-tune this checkpoint; new classes are imprinted."
)
@click.option("--gallery", type=PATH, metavar="FILE", help="Also train on the objects of this gallery.")
@click.option("--ways", type=int, help="Classes per episode. [default: 5]")
@click.option("--shots", type=int, help="Shots per class; for dynamic, the most. [default: 5]")
@click.option("--queries", type=int, help="Queries per class. [default: 16; dynamic 3]")
@click.option("--batch", type=int, help="Photos per step, or episodes for an episodic method.")
@click.option("--optimizer", type=click.Choice(OPTIMIZERS), help="[default: adamw; from scratch muon]")
@click.option("--rate", type=float, help="The peak learning rate. [default: the optimizer's own]")
@click.option("--augment", type=click.Choice(AUGMENTATIONS), help=f"[default: {Recipe.augment}]")
@click.option("--rotations", is_flag=True, help="Make each quarter turn of a class a new class, as for Omniglot.")
@click.option("--inner-steps", type=int, help=f"MAML's steps on a support set. [default: {Recipe.inner_steps}]")
@click.option("--inner-rate", type=float, help=f"Their rate. [default: {Recipe.inner_rate}]")
@click.option("--validate-every", type=int, metavar="EPOCHS", help=f"[default: {Recipe.validate_every}]")
@click.option("--mixed-precision/--full-precision", default=True, help="16 bits where the device is faster with them.")
@click.option("--seed", type=int, help=f"[default: {Recipe.seed}]")
@click.option("--compare/--no-compare", default=True, help="Measure the result beside the untrained preset.")
@click.option("--overwrite", is_flag=True, help="Replace a checkpoint, or an unfinished run with other settings.")
@device_option
@json_option
def command(
    data: Path,
    out: Path,
    classes: Path | None,
    val_classes: Path | None,
    start_from: Path | None,
    gallery: Path | None,
    compare: bool,
    overwrite: bool,
    device: str,
    as_json: bool,
    **settings: Any,
) -> None:
    """Train on DATA, a folder with a subfolder of photos or videos for each class.

    Repeat the command to resume a stopped run.
    """
    if start_from is not None and settings["backbone"] is not None:
        raise click.UsageError("--start-from keeps that checkpoint's backbone; leave --backbone out.")
    try:
        recipe = Recipe(**{name: value for name, value in settings.items() if value is not None})
    except InputError as error:
        raise click.UsageError(str(error)) from None
    from edgefsl.evaluation.folders import read_class_list
    from edgefsl.training.run import train

    checkpoint = train(
        data,
        out,
        recipe,
        classes=read_class_list(classes),
        val_classes=read_class_list(val_classes),
        start_from=start_from,
        gallery=gallery,
        device=device,
        overwrite=overwrite,
        compare_with_preset=compare,
        on_epoch=lambda epoch: note(str(epoch)),
    )
    if checkpoint is not None:
        (_print_record if as_json else _print_summary)(checkpoint, out)


def _print_record(checkpoint: "Checkpoint", out: Path) -> None:
    record = {
        "checkpoint": str(out),
        "method": checkpoint.recipe.method,
        "backbone": checkpoint.recipe.backbone,
        "classes": len(checkpoint.classes),
        "validation": {name: round(value, 2) for name, value in checkpoint.validation.items()},
        "preferred_weights": checkpoint.preferred_weights,
        "comparisons": [asdict(each) for each in checkpoint.comparisons],
    }
    print_json(record)
    note("\n".join(_conclusion(checkpoint)))


def _print_summary(checkpoint: "Checkpoint", out: Path) -> None:
    click.echo(f"Wrote {out}: {checkpoint.recipe.method}, {len(checkpoint.classes)} classes.")
    if "attention" in checkpoint.validation:
        click.echo(f"--weights auto takes {checkpoint.preferred_weights}.")
    if checkpoint.comparisons:
        rows = [
            [each.subject, each.classes, each.photos, f"{each.trained}%", f"{each.preset}%", each.verdict]
            for each in checkpoint.comparisons
        ]
        print_table([["Top-1 on", "Classes", "Photos", "Trained", "Untrained preset", "Verdict"], *rows])
    click.echo("\n".join(_conclusion(checkpoint)))
    if not checkpoint.method.no_fixed_embedding:
        click.echo(f"To use it: edgefsl export {out} --out DIR")


def _conclusion(checkpoint: "Checkpoint") -> list[str]:
    from edgefsl.training.assessment.verdict import conclude

    if not checkpoint.comparisons:
        return ["It was not compared with a preset. Run `edgefsl eval` with both, on other classes and occasions."]
    name = checkpoint.recipe.backbone
    return conclude(checkpoint.comparisons, next((short for short, full in PRESETS.items() if full == name), name))
