"""A model folder or preset under evaluation, embedded and enrolled by the runtime's own code."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgefsl.evaluation.messages import progress
from edgefsl_runtime.classifier.fitting import attend, fit_head
from edgefsl_runtime.classifier.joining import join, joined_model
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.classifier.support_set import SupportSet
from edgefsl_runtime.classifier.view import PLAIN, ROWS_PER_VIEW
from edgefsl_runtime.common.vectors import unit
from edgefsl_runtime.embedding.views import Shot, decode_side, embed_shots
from edgefsl_runtime.model.folder import Model
from edgefsl_runtime.recognizer import Recognizer
from edgefsl_runtime.sources.photos import read_photo

_PHOTOS_AT_ONCE = 32


class Embeddings:
    """Vectors of photos by index. `compute` is asked for each photo once, and only when it is first needed."""

    def __init__(self, compute: Callable[[list[int]], Iterable[np.ndarray]]) -> None:
        self._compute = compute
        self._known: dict[int, np.ndarray] = {}

    def fetch(self, photos: np.ndarray) -> None:
        missing = sorted(set(photos.ravel().tolist()) - self._known.keys())
        with progress("Embedding", total=len(missing)) as bar:
            for start in range(0, len(missing), _PHOTOS_AT_ONCE):
                batch = missing[start : start + _PHOTOS_AT_ONCE]
                self._known.update(zip(batch, self._compute(batch), strict=True))
                bar.update(len(batch))

    def __getitem__(self, photos: np.ndarray) -> np.ndarray:
        return np.stack([self._known[photo] for photo in photos.tolist()])


class RuntimeScorer:
    """Fits the runtime's head for each episode, from `plain` (D,) embeddings and enrolled `views` of photos."""

    def __init__(self, model: Model, rule: Rule, *, plain: Embeddings, views: Embeddings) -> None:
        # Accuracy is top-1, so no query is turned away as unknown.
        self.model, self.rule, self.plain, self.views = model, replace(rule, threshold=-1.0), plain, views

    def __call__(self, support: np.ndarray, query: np.ndarray, *, with_base: bool = False) -> np.ndarray:
        self.plain.fetch(np.append(query, support))  # fails on an unreadable shot, which enrolling would skip
        if self.rule.augment:
            self.views.fetch(support)
        rule = replace(self.rule, base_classes=with_base)
        return np.stack([self._score(*episode, rule) for episode in zip(support, query, strict=True)])

    def _score(self, support: np.ndarray, query: np.ndarray, rule: Rule) -> np.ndarray:
        # No base class has a control character in its name, so none is replaced by these.
        views = {f"\0{slot}": self._views_of(shots) for slot, shots in enumerate(support)}
        fit = fit_head(
            SupportSet.of(views), self.model, rule, lambda each: attend(self.model, views[each.name][:, PLAIN])
        )
        return np.roll(fit.head.score(self.plain[query]), -len(support), axis=1)  # the head has its base classes last

    def _views_of(self, shots: np.ndarray) -> np.ndarray:
        if self.rule.augment:
            return self.views[shots]
        return np.repeat(self.plain[shots][:, None], ROWS_PER_VIEW, axis=1)  # this rule reads only the plain row


class RuntimeLearner:
    """Evaluates an open recognizer's model. `weights`, `metric` and `augment` are as for `Recognizer`."""

    def __init__(
        self, recognizer: Recognizer, *, weights: str = "auto", metric: bool = True, augment: bool | None = None
    ) -> None:
        self.recognizer = recognizer
        self.rule = Rule.choose(recognizer.model, weights=weights, metric=metric, augment=augment)
        self.base_names = recognizer.model.manifest.base_classes

    def show(self, paths: Sequence[Path]) -> RuntimeScorer:
        embedder, size = self.recognizer.embedder, self.recognizer.model.manifest.size

        def enrolled(photos: list[int]) -> list[np.ndarray]:
            shots = (Shot.of(read_photo(paths[photo], min_side=decode_side(size)), size) for photo in photos)
            views = np.stack([view.vectors for view in embed_shots(shots, embedder)])
            if self.recognizer.cascade:  # both networks see every photo, since an episode costs nothing after that
                large = unit(plain[np.array(photos)][:, views.shape[2] :])
                views = join(views, np.repeat(large[:, None], ROWS_PER_VIEW, axis=1))
            return list(views)

        plain = Embeddings(lambda photos: self.recognizer.embed([paths[photo] for photo in photos]))
        return RuntimeScorer(joined_model(self.recognizer.model), self.rule, plain=plain, views=Embeddings(enrolled))
