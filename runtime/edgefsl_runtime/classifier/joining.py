"""A cascade's whole vector: the small network's embedding and the large one's, side by side and at equal length.

The joined head is an ordinary head, fitted on whole vectors. The large network cannot afford a view's 18 rows, so it
embeds each view's plain picture, which stands in for the copies too, and one pair of decoys for each object.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from edgefsl_runtime.classifier.fitting import fit_head, make_decider
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.classifier.support_set import SupportSet, summarise
from edgefsl_runtime.classifier.view import DECOYS, ROWS_PER_VIEW
from edgefsl_runtime.model.folder import Model


@dataclass(frozen=True)
class LargeRows:
    """What the large network has made of one name's views."""

    plain: np.ndarray
    """float32 (views, L), in the order of the support set's views."""
    decoys: np.ndarray
    """float32 (2, L). No head reads those of negatives."""

    def views(self, count: int) -> np.ndarray:
        """float32 (count, ROWS_PER_VIEW, L) for the first views."""
        return self._spread(self.plain[:count])

    def summary(self) -> np.ndarray:
        """float32 (SUMMARY_ROWS, L) for all the views."""
        return summarise(self._spread(self.plain.mean(axis=0, keepdims=True)))

    def _spread(self, plain: np.ndarray) -> np.ndarray:
        rows = np.repeat(plain[:, None], ROWS_PER_VIEW, axis=1)
        rows[:, DECOYS] = self.decoys
        return rows


def join(small: np.ndarray, large: np.ndarray) -> np.ndarray:
    """(..., D) and (..., L) unit rows to (..., D + L) unit rows."""
    return np.concatenate([small, large], axis=-1) * np.float32(0.5**0.5)


def joined_model(model: Model) -> Model:
    """A cascade as one model of whole vectors, to fit heads with. It has no graph of its own."""
    if model.large is None:
        return model
    small, large = model.background, model.large.background
    # Each network's rows summarise its own spread, and are not the same scenes, so they are not paired.
    background = np.vstack(
        [
            join(small, np.broadcast_to(large.mean(axis=0), (len(small), large.shape[1]))),
            join(np.broadcast_to(small.mean(axis=0), (len(large), small.shape[1])), large),
        ]
    )
    manifest = replace(model.manifest, dimension=background.shape[1], cascade=False)
    return Model(model.folder, manifest, join(model.reference, model.large.reference), background)


def join_support(
    taught: SupportSet, objects: Mapping[str, LargeRows], negatives: Mapping[str | None, LargeRows]
) -> SupportSet:
    """The same objects, in the same order, as whole vectors."""
    return replace(
        taught,
        objects=[replace(each, vectors=join(each.vectors, objects[each.name].summary())) for each in taught.objects],
        sample=[
            join(views, objects[each.name].views(len(views)))
            for each, views in zip(taught.objects, taught.sample, strict=False)
        ],
        negatives={name: join(views, negatives[name].views(len(views))) for name, views in taught.negatives.items()},
    )


def fit_joined_head(joined: SupportSet, model: Model, rule: Rule) -> Head:
    """A head for whole vectors, which decides with coefficients of its own."""
    head = fit_head(joined, joined_model(model), rule).head
    assert head.decider is not None
    return replace(head, decider=make_decider(head.rows, head.decider.statistics, rule, joined=True))
