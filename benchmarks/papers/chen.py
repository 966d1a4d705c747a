"""Chen et al.'s methods with Conv-4, 5-way, on shortened schedules, beside the published figures.

Each model is trained once and tested at both 1 and 5 shots. DATA holds `omniglot/Alphabet/characterNN/`,
`emnist/<class>/` (dark on white, in EMNIST's order) and `cifar100/{train,test}/<class>/`.
"""

from dataclasses import replace
from pathlib import Path

from benchmarks.papers.runs import class_lists, linked, parser_for, pooled, trained
from edgefsl.evaluation.folders import read_class_list
from edgefsl.evaluation.run import evaluate
from edgefsl.training.learner import CheckpointLearner
from edgefsl.training.recipe import Recipe

CHARACTERS = Recipe(backbone="conv4", size=28, shots=1)
OMNIGLOT = replace(CHARACTERS, augment="none", rotations=True, validate_every=10)
EMNIST = replace(CHARACTERS, augment="strokes", validate_every=5)
WIDE = {"ways": 20, "queries": 3}
MAML = {"queries": 5, "inner_steps": 1, "inner_rate": 0.4}
CIFAR = Recipe(backbone="conv4", size=32, augment="shift", shots=3, validate_every=10)

# Each row's recipe, and its published 1-shot and 5-shot accuracy; docs/papers.md gives the sources.
ROWS = {
    "omniglot-baseline": (replace(OMNIGLOT, method="baseline", epochs=4, batch=128, validate_every=1), None),
    "omniglot-baseline++": (replace(OMNIGLOT, method="baseline++", epochs=5, batch=128, validate_every=1), None),
    "omniglot-matching": (replace(OMNIGLOT, method="matching", epochs=30, **WIDE), (98.1, 98.9)),
    "omniglot-proto": (replace(OMNIGLOT, method="proto", epochs=30, **WIDE), (98.8, 99.7)),
    "omniglot-relation": (replace(OMNIGLOT, method="relation", epochs=30, **WIDE), (99.6, 99.8)),
    "omniglot-maml": (replace(OMNIGLOT, method="maml", epochs=140, validate_every=20, **MAML), (98.7, 99.9)),
    "emnist-baseline": (replace(EMNIST, method="baseline", epochs=5, validate_every=1), (64.22, 86.10)),
    "emnist-baseline++": (replace(EMNIST, method="baseline++", epochs=5, validate_every=1), (56.84, 80.01)),
    "emnist-matching": (replace(EMNIST, method="matching", epochs=15, **WIDE), (75.01, 87.41)),
    "emnist-proto": (replace(EMNIST, method="proto", epochs=15, **WIDE), (72.04, 87.22)),
    "emnist-relation": (replace(EMNIST, method="relation", epochs=15, **WIDE), (75.62, 87.84)),
    "emnist-maml": (replace(EMNIST, method="maml", epochs=40, validate_every=10, **MAML), (72.68, 83.54)),
    "cifar-proto": (replace(CIFAR, method="proto", epochs=80, **WIDE), (55.5, 72.0)),
}


def lay_out(task: str, data: Path, splits: Path, runs: Path) -> tuple[Path, list]:
    """The task's folder, and its training, validation and test classes."""
    if task == "omniglot":
        return data / "omniglot", class_lists(splits, "omniglot_vinyals")
    if task == "cifar":
        return pooled(runs / "cifar", data / "cifar100/train", data / "cifar100/test"), class_lists(splits, "cifar_fs")
    folder = linked(runs / "characters", {name: data / name for name in ("omniglot", "emnist")})
    base = [f"omniglot/{name}" for name in read_class_list(splits / "omniglot_chen_cross_base.txt")]
    letters = sorted(f"emnist/{path.name}" for path in (data / "emnist").iterdir())
    return folder, [base, letters[::2], letters[1::2]]


def main() -> None:
    args = parser_for(__doc__, rows=ROWS).parse_args()
    for row in args.only:
        recipe, published = ROWS[row]
        folder, (base, validation, test) = lay_out(row.partition("-")[0], args.data, args.splits, args.runs)
        checkpoint = trained(folder, args.runs / f"{row}.pt", recipe, classes=base, val_classes=validation)
        one, five = evaluate(CheckpointLearner(checkpoint), folder, classes=test, shots=(1, 5)).results
        print(f"{row}: {one.accuracy} / {five.accuracy}; published {published or 'unconfirmed'}", flush=True)


if __name__ == "__main__":
    main()
