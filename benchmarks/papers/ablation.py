"""Gidaris and Komodakis's ablation on CIFAR-FS with Conv-4, on a shortened schedule.

The three cosine rows share one first stage. Base classes are trained on CIFAR-100's training images and queried with
its test images. DATA holds `cifar100/{train,test}/<class>/`.
"""

from dataclasses import replace

from benchmarks.papers.runs import class_lists, parser_for, pooled, trained
from edgefsl.cli.output import print_table
from edgefsl.evaluation.report import table
from edgefsl.evaluation.run import evaluate
from edgefsl.training.learner import CheckpointLearner
from edgefsl.training.recipe import Recipe

FIRST_STAGE = Recipe(backbone="conv4", size=32, augment="shift", epochs=20, batch=128, validate_every=5)
SECOND_STAGE = replace(FIRST_STAGE, epochs=0, generator_epochs=200, validate_every=20)


def main() -> None:
    args = parser_for(__doc__, rows=("dot", "cosine", "average", "attention")).parse_args()
    photos, unseen = args.data / "cifar100/train", args.data / "cifar100/test"
    base, validation, test = class_lists(args.splits, "cifar_fs")

    def train_row(variant: str):
        source = None if variant in ("dot", "cosine") else train_row("cosine")
        recipe = replace(SECOND_STAGE if source else FIRST_STAGE, variant=variant)
        out = args.runs / f"ablation-{variant}.pt"
        return trained(photos, out, recipe, classes=base, val_classes=validation, start_from=source)

    for variant in args.only:
        learner, folder = CheckpointLearner(train_row(variant)), pooled(args.runs / "cifar", photos, unseen)
        evaluation = evaluate(learner, folder, protocol="gidaris", classes=test, query_folder=unseen, shots=(1, 5))
        print(variant)
        print_table(table(evaluation))


if __name__ == "__main__":
    main()
