"""The tasks as cached embeddings, so that the shipped rule can be fitted thousands of times."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.tasks import TASKS, Task
from edgefsl import Recognizer
from edgefsl_runtime.enrollment import augment
from edgefsl_runtime.enrollment.fitting import fit_head
from edgefsl_runtime.enrollment.head import Head, Ranking
from edgefsl_runtime.enrollment.rule import Rule
from edgefsl_runtime.enrollment.taught import Taught
from edgefsl_runtime.enrollment.views import Shot, embed_shots
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.model.presets import cache_folder
from edgefsl_runtime.sources.photos import list_photos, read_photo


@dataclass(frozen=True)
class EmbeddedTask:
    name: str
    model: Model
    views: np.ndarray
    """(classes, 5, ROWS_PER_VIEW, D)."""
    queries: np.ndarray
    truth: np.ndarray
    strangers: np.ndarray

    def fit(self, classes: Iterable[int], shots: int, rule: Rule) -> Head:
        """A head whose rows are `classes`, in that order."""
        return fit_head(Taught.of({str(index): self.views[index, :shots] for index in classes}), self.model, rule).head

    def top1(self, classes: Sequence[int], shots: int, rule: Rule, *, asked: Sequence[int] | None = None) -> float:
        """Percent right among the queries of the `asked` classes, by default all that are enrolled."""
        shown = np.isin(self.truth, classes if asked is None else asked)
        best = self.fit(classes, shots, rule).score(self.queries[shown]).argmax(axis=1)
        return 100 * float(np.mean(np.array(classes)[best] == self.truth[shown]))


def answer(head: Head, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each embedding's best row, its score, and whether it is given that name."""
    ranking: Ranking = head.rank(embeddings)
    return ranking.classes[:, 0], ranking.scores[:, 0], head.accepts(ranking)


def load_tasks(data: Path, model: str) -> list[EmbeddedTask]:
    with Recognizer(model, device="cpu") as recognizer:
        size = recognizer.model.manifest.size
        recipe = recognizer.model.reference.tobytes() + Path(augment.__file__).read_bytes() + bytes(data.resolve())
        folder = cache_folder() / "benchmarks" / hashlib.sha256(recipe).hexdigest()[:16]

        def cached(name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
            if not (path := folder / f"{name}.npy").exists():
                folder.mkdir(parents=True, exist_ok=True)
                np.save(path, compute())
            return np.load(path)

        def embed(task: Task) -> EmbeddedTask:
            shots = (Shot.of(read_photo(photo), size) for photos in task.support.values() for photo in photos)
            views = cached(
                f"{task.name}-views", lambda: np.stack([v.vectors for v in embed_shots(shots, recognizer.backend)])
            )
            queries = cached(f"{task.name}-queries", lambda: recognizer.embed(task.queries))
            views = views.reshape(len(task.support), -1, *views.shape[1:])
            return EmbeddedTask(task.name, recognizer.model, views, queries, task.truth, strangers)

        strangers = cached("strangers", lambda: recognizer.embed(list_photos(data / "strangers")))
        return [embed(Task.load(data, name)) for name in TASKS]
