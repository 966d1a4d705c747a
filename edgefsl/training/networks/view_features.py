"""A trunk's features of pictures and of the copies that enrolling makes of them, each computed once."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch.nn.functional import normalize

from edgefsl.evaluation.messages import progress
from edgefsl.training.networks.backbone import Backbone
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.classifier.view import PLAIN, ROWS_PER_VIEW, UPRIGHT
from edgefsl_runtime.embedding.augment import expand

ENROLLED_ROWS = Rule().rows
LEAST_ROWS = 4
"""Of a picture: itself and three copies. Each picture takes other copies, so a class still has every kind."""
ROWS_FOR_AUGMENTATION = {
    "photos": ENROLLED_ROWS,
    "shift": Rule(turns=False).rows,
    "strokes": Rule(turns=False, mirrors=False).rows,
    "none": Rule(augment=False).rows,
}


class ViewFeatures:
    """Holds for as long as the trunk of `backbone` does not change. `picture` gives uint8 (S, S, 3) BGR by index."""

    def __init__(self, backbone: Backbone, picture: Callable[[int], np.ndarray]) -> None:
        self.backbone, self._picture = backbone, picture
        self._known: dict[tuple[int, int], torch.Tensor] = {}

    def through(self, backbone: Backbone) -> "ViewFeatures":
        """The same store for a `backbone` whose trunk has the same weights, whatever its embedding layer."""
        shared = ViewFeatures(backbone, self._picture)
        shared._known = self._known
        return shared

    def of(self, pictures: Iterable[int], *, count: int = 1, rows: Sequence[int] = ENROLLED_ROWS) -> torch.Tensor:
        """(N, K, F) on the CPU: each picture as it is, then copies from `rows`, until there are `count` or no more."""
        rows = [row for row in rows if row in UPRIGHT or not self.backbone.spec.oriented]
        wanted = [(int(picture), _some_rows(picture, rows)[:count]) for picture in pictures]
        self._compute({picture: [row for row in own if (picture, row) not in self._known] for picture, own in wanted})
        return torch.stack([torch.stack([self._known[picture, row] for row in own]) for picture, own in wanted])

    @torch.no_grad()
    def embed(self, features: torch.Tensor) -> np.ndarray:
        """The backbone's unit embeddings (..., D) of (..., F) `features`."""
        return normalize(self.backbone.neck(features.to(self.backbone.device)), dim=-1).cpu().numpy()

    @torch.no_grad()
    def _compute(self, missing: dict[int, list[int]]) -> None:
        self.backbone.eval()
        todo, step = [picture for picture, rows in missing.items() if rows], self.backbone.images_at_once
        with progress("Embedding", total=len(todo)) as bar:
            for start in range(0, len(todo), step):
                batch = todo[start : start + step]
                images = np.stack([image for picture in batch for image in self._copies(picture, missing[picture])])
                parts = (self.backbone.to_inputs(images[at : at + step]) for at in range(0, len(images), step))
                features = torch.cat([self.backbone.run_trunk(part) for part in parts]).cpu()
                keys = [(picture, row) for picture in batch for row in missing[picture]]
                self._known.update(zip(keys, features, strict=True))
                bar.update(len(batch))

    def _copies(self, picture: int, rows: list[int]) -> list[np.ndarray]:
        plain = np.asarray(self._picture(picture))
        images = [plain] if rows == [PLAIN] else expand(plain, plain, picture)
        return [images[row] for row in rows]


def as_views(embeddings: np.ndarray) -> np.ndarray:
    """(N, K, D) embeddings of pictures and their copies as (N, ROWS_PER_VIEW, D), for the default rule.

    That rule weighs all copies alike, so those at hand stand in for the others.
    """
    copies, source = embeddings.shape[1] - 1, np.zeros(ROWS_PER_VIEW, np.int64)
    if copies:
        source[ENROLLED_ROWS[1:]] = 1 + np.arange(len(ENROLLED_ROWS) - 1) % copies
    return embeddings[:, source]


def _some_rows(picture: int, rows: Sequence[int]) -> list[int]:
    return [PLAIN, *np.random.default_rng(picture).permutation([row for row in rows if row != PLAIN]).tolist()]
