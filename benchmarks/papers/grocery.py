"""The user's path: train on 50 grocery products, export, and enrol the other 31 in the runtime.

DATA holds `grocery/{train,enroll,query}/<product>/`, with five photos to enrol for each product. A figure at one shot
is the mean over each of the five as the shot, except in Qi's rows, which take the first photos.
Each seed splits the products anew. Qi's rows are for the first split, with a plain timm backbone as in that paper.
"""

from pathlib import Path

import numpy as np

from benchmarks.papers.runs import parser_for, trained
from edgefsl import Recognizer
from edgefsl.evaluation.deployed import RuntimeLearner
from edgefsl.evaluation.folders import ClassPhotos
from edgefsl.evaluation.protocols import all_classes
from edgefsl.training.deploy import export_checkpoint
from edgefsl.training.recipe import PLAIN_BACKBONE, Recipe

RECIPES = {"defaults": Recipe(), "frozen": Recipe(freeze=True)}
QI_START = Recipe(backbone=PLAIN_BACKBONE)  # its first stage is Qi's classifier
QI_TUNING = Recipe(method="imprint", epochs=2)
SHOTS = 5


class Shop:
    """The photos, with the `base` products first and the `novel` ones after them."""

    def __init__(self, folder: Path, base: list[str], novel: list[str]) -> None:
        self.folder, self.base, self.novel = folder, sorted(base), sorted(novel)
        parts = [
            (folder / "enroll", novel, len(base)),
            (folder / "query", novel, len(base)),
            (folder / "query", base, 0),
        ]
        found = [(ClassPhotos.find(photos, names), first) for photos, names, first in parts]
        self.paths = [path for photos, _ in found for path in photos.paths]
        self.labels = np.concatenate([first + photos.labels for photos, first in found])
        self.support = np.arange(len(novel) * SHOTS).reshape(-1, SHOTS)
        self.query = np.arange(self.support.size, len(self.paths))

    def enrolled(self, scorer, shots) -> str:
        """Top-1 on novel and on base products, all competing, once the photos `shots` are enrolled."""
        result = all_classes(scorer, self.labels, base=len(self.base), support=self.support[:, shots], query=self.query)
        return describe(result.truth == result.guess, result.truth < len(self.base))

    def novel_alone(self, scorer) -> str:
        """Top-1 among the novel products, at one and at five shots."""
        query = self.query[self.labels[self.query] >= len(self.base)]
        *single, together = (
            all_classes(scorer, self.labels, base=0, support=support, query=query).accuracy.mean
            for support in [*np.hsplit(self.support, SHOTS), self.support]
        )
        return f"{np.mean(single):.1f} / {together:.1f}"

    def as_it_is(self, recognizer: Recognizer) -> str:
        """Top-1 with nothing enrolled."""
        best = [each.candidates[0].label for each in recognizer.predict_batch(self.paths[self.support.size :])]
        truth = self.labels[self.query]
        return describe(np.array(best) == np.array(self.base + self.novel)[truth], truth < len(self.base))


def describe(right: np.ndarray, is_base: np.ndarray) -> str:
    groups = {"novel": right[~is_base], "base": right[is_base], "all": right}
    return ", ".join(f"{name} {100 * hits.mean():.1f}" for name, hits in groups.items())


def model_folder(shop: Shop, out: Path, recipe: Recipe, **options) -> Path:
    options["compare_with_preset"] = False  # it leaves the checkpoint as it is, and this script does it on other photos
    checkpoint = trained(shop.folder / "train", out.with_suffix(".pt"), recipe, classes=shop.base, **options)
    return out if out.exists() else export_checkpoint(checkpoint, out).folder


def users_path(shop: Shop, model: Path) -> None:
    for weights in ("imprint", "attention"):
        with Recognizer(model, weights=weights) as recognizer:
            scorer = RuntimeLearner(recognizer, weights=weights).show(shop.paths)
            print(f"{model.name}, {weights} (auto takes {recognizer.model.manifest.preferred_weights})")
            print(f"  novel alone, 1 / 5 shots: {shop.novel_alone(scorer)}")
            print(f"  before enrolling: {shop.as_it_is(recognizer)}")
            print(f"  after 5 shots: {shop.enrolled(scorer, slice(None))}", flush=True)


def qi(shop: Shop, runs: Path) -> None:
    model = model_folder(shop, runs / "grocery-qi", QI_START)
    rules = {
        "imprinting": {"metric": False},
        "with augmentation": {"metric": False, "augment": True},
        "with metric": {},
    }
    with Recognizer(model) as recognizer:
        for name, rule in rules.items():
            scorer = RuntimeLearner(recognizer, **rule).show(shop.paths)
            for shots in (1, 2, 5):
                print(f"Qi, {name}, {shots} shots: {shop.enrolled(scorer, slice(shots))}", flush=True)
    for shots in (1, 2, 5):
        gallery = runs / f"grocery-qi-{shots}.db"
        with Recognizer(model, gallery) as recognizer:
            photos = ([shop.paths[photo] for photo in row[:shots]] for row in shop.support)
            recognizer.enroll_many(dict(zip(shop.novel, photos, strict=True)))
        tuned = model_folder(
            shop, gallery.with_suffix(""), QI_TUNING, start_from=model.with_suffix(".pt"), gallery=gallery
        )
        with Recognizer(tuned, metric=False) as recognizer:
            print(f"Qi, with fine-tuning, {shots} shots: {shop.as_it_is(recognizer)}", flush=True)


def main() -> None:
    parser = parser_for(__doc__, rows=("preset", *RECIPES, "qi"), splits=False)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="one for each split of the products")
    args = parser.parse_args()
    for seed in args.seeds:
        names = np.random.default_rng(seed).permutation(ClassPhotos.find(args.data / "grocery/train").names).tolist()
        shop = Shop(args.data / "grocery", names[:50], names[50:])
        for row in args.only:
            if row == "preset":
                with Recognizer("default") as recognizer:
                    figures = shop.novel_alone(RuntimeLearner(recognizer).show(shop.paths))
                print(f"split {seed}, preset, novel alone, 1 / 5 shots: {figures}", flush=True)
            elif row != "qi":
                users_path(shop, model_folder(shop, args.runs / f"grocery-{seed}-{row}", RECIPES[row]))
            elif seed == args.seeds[0]:
                qi(shop, args.runs)


if __name__ == "__main__":
    main()
