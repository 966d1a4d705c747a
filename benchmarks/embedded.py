"""The tasks as cached embeddings, so that the shipped rule can be fitted thousands of times."""

import functools
import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from benchmarks.tasks import TASKS, Task
from edgefsl import Recognizer
from edgefsl_runtime.classifier.fitting import Fit, fit_head
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.classifier.support_set import SupportSet
from edgefsl_runtime.classifier.view import digest_of
from edgefsl_runtime.common.cache import cache_folder
from edgefsl_runtime.embedding import augment, decoys
from edgefsl_runtime.embedding.views import Shot, embed_shots
from edgefsl_runtime.imaging import preprocess
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.sources.folders import list_photos
from edgefsl_runtime.sources.photos import read_photo
from tests.tables import SURFACES, table


@dataclass(frozen=True)
class EmbeddedTask:
    name: str
    model: Model
    views: np.ndarray
    """(classes, 5, ROWS_PER_VIEW, D)."""
    queries: np.ndarray
    truth: np.ndarray
    strangers: np.ndarray
    blanks: np.ndarray
    """Bare surfaces, plain grey and noise."""

    def fit(self, classes: Iterable[int], shots: int, rule: Rule) -> Fit:
        """A fit whose rows are `classes`, in that order."""
        return fit_head(SupportSet.of({str(index): self.views[index, :shots] for index in classes}), self.model, rule)

    def top1(self, classes: Sequence[int], shots: int, rule: Rule, *, asked: Sequence[int] | None = None) -> float:
        """Percent right among the queries of the `asked` classes, by default all that are enrolled."""
        shown = np.isin(self.truth, classes if asked is None else asked)
        best = self.fit(classes, shots, rule).head.score(self.queries[shown]).argmax(axis=1)
        return 100 * float(np.mean(np.array(classes)[best] == self.truth[shown]))


def answer(head: Head, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each embedding's best row, its confidence, and whether it is given that name."""
    matches = head.matches(head.rank(embeddings, top=5))
    statuses, confidences = zip(*map(head.decide, matches), strict=True)
    return np.array([match.classes[0] for match in matches]), np.array(confidences), np.array(statuses) == "named"


def folds(classes: int) -> list[np.ndarray]:
    """The classes that are taught when every fourth is left out, starting from each of the first four."""
    return [np.flatnonzero(np.arange(classes) % 4 != first) for first in range(4)]


def cached_array(recipe: bytes, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """`compute()`, kept on disk for as long as `recipe` stays the same."""
    path = cache_folder() / "benchmarks" / hashlib.sha256(recipe).hexdigest()[:16] / f"{name}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, compute())
    return np.load(path)


def load_tasks(data: Path, model: str, names: Sequence[str] = TASKS) -> list[EmbeddedTask]:
    with Recognizer(model, device="cpu") as recognizer:
        size = recognizer.model.manifest.size
        recipe = recognizer.model.reference.tobytes() + bytes(data.resolve())
        cached = functools.partial(cached_array, recipe + Path(preprocess.__file__).read_bytes())

        copying = digest_of(b"".join(Path(each.__file__).read_bytes() for each in (augment, decoys)))

        def embed(task: Task) -> EmbeddedTask:
            shots = (Shot.of(read_photo(photo), size) for photos in task.support.values() for photo in photos)
            views = cached(
                f"{task.name}-views-{copying}",
                lambda: np.stack([v.vectors for v in embed_shots(shots, recognizer.embedder)]),
            )
            queries = cached(f"{task.name}-queries", lambda: recognizer.embed(task.queries))
            views = views.reshape(len(task.support), -1, *views.shape[1:])
            return EmbeddedTask(task.name, recognizer.model, views, queries, task.truth, strangers, blanks)

        strangers = cached("strangers", lambda: recognizer.embed(list_photos(data / "strangers")))
        blanks = recognizer.embed(blank_pictures())
        return [embed(Task.load(data, name)) for name in names]


def turned_queries(data: Path, task: EmbeddedTask, *, right_angles: bool) -> np.ndarray:
    """The queries' embeddings after a turn by a random angle, the corners filled from the edge, or by a right one."""
    rng, photos = np.random.default_rng(0), Task.load(data, task.name).queries

    def turn(image: np.ndarray) -> np.ndarray:
        if right_angles:
            return np.ascontiguousarray(np.rot90(image, rng.integers(1, 4)))
        height, width = image.shape[:2]
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(0, 360), 1)
        border = (cv2.BORDER_REFLECT_101, cv2.BORDER_REPLICATE)[rng.integers(2)]
        return cv2.warpAffine(image, matrix, (width, height), borderMode=border)

    def embed() -> np.ndarray:
        with Recognizer(task.model.folder, device="cpu") as recognizer:
            return recognizer.embed(turn(read_photo(photo)) for photo in photos)

    return cached_array(task.queries.tobytes(), f"turned-{right_angles}", embed)


def blank_pictures() -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    greys = [np.full((64, 64, 3), level, np.uint8) for level in (0, 5, 128, 255)]
    noises = [rng.integers(0, 256, (side, side, 3), np.uint8) for side in (32, 200, 480, 900)]
    return [*(table(surface, rng) for surface in 4 * SURFACES), *greys, *noises]
