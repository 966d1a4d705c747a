"""mini-ImageNet with Conv-4 on the papers' own schedules: Gidaris first, then Chen's rows. It needs a GPU.

Stop it at any time; the same command goes on where it was. DATA holds `mini_imagenet/<class>/`, 600 photos each.
The last 50 photos of each base class are kept out of training, as the queries for Base.
"""

from dataclasses import replace

from benchmarks.papers.runs import class_lists, linked, parser_for, trained
from edgefsl.cli.output import print_table
from edgefsl.evaluation.report import table
from edgefsl.evaluation.run import evaluate
from edgefsl.training.learner import CheckpointLearner
from edgefsl.training.recipe import Recipe
from edgefsl_runtime.sources.folders import list_photos

UNSEEN = 50
# The paper takes 60,000 steps in each stage: of 256 photos, and then of 8 episodes.
GIDARIS = Recipe(
    backbone="conv4", optimizer="sgd", augment="shift", batch=256, epochs=460, generator_epochs=4600, validate_every=20
)
CHEN = Recipe(backbone="conv4", optimizer="adam")
ROWS = {"gidaris": (GIDARIS, (1, 5))}
for method in ("baseline", "baseline++"):
    ROWS[method] = replace(CHEN, method=method, batch=16, epochs=400, validate_every=400), (1, 5)
for method, times in {"proto": 1, "matching": 1, "relation": 1, "maml": 4}.items():
    for shots, epochs in {1: 600, 5: 400}.items():
        ROWS[f"{method}-{shots}"] = replace(CHEN, method=method, shots=shots, epochs=times * epochs), (shots,)


def main() -> None:
    args = parser_for(__doc__, rows=ROWS).parse_args()
    base, validation, test = class_lists(args.splits, "mini_imagenet")
    photos = args.data / "mini_imagenet"
    seen = {name: photos / name for name in validation}
    unseen = {}
    for name in base:
        for index, path in enumerate(reversed(list_photos(photos / name))):
            (unseen if index < UNSEEN else seen)[f"{name}/{path.name}"] = path
    folder, queries = linked(args.runs / "mini-seen", seen), linked(args.runs / "mini-unseen", unseen)
    for row in args.only:
        recipe, shots = ROWS[row]
        checkpoint = trained(folder, args.runs / f"mini-{row}.pt", recipe, classes=base, val_classes=validation)
        options = {"protocol": "gidaris", "query_folder": queries} if row == "gidaris" else {}
        print(row)
        print_table(table(evaluate(CheckpointLearner(checkpoint), photos, classes=test, shots=shots, **options)))


if __name__ == "__main__":
    main()
