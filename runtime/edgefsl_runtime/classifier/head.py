"""The head: everything that turns an embedding into a name. Every enrolment rule yields one."""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from edgefsl_runtime.classifier.confidence import Decider, Decision, Match
from edgefsl_runtime.common.vectors import unit

EVERY_OBJECT = -1
"""The owner of a negative row that rules out all objects."""
PADDING_SCORE = -1000.0  # far below any cosine
TOP_NEGATIVES = 4
"""How many negatives a ranking of the best few classes holds."""
DOUBT = (0.05, 0.85)
"""Between these confidences a cascade asks its large network. `benchmarks.cascade` shows what others would give."""


@dataclass(frozen=True, eq=False)
class Space:
    """Where cosines are taken. The papers' exact rules have no centre and the identity as projection."""

    centre: np.ndarray
    """float32 (D,)."""
    projection: np.ndarray
    """float32 (D, R)."""

    @classmethod
    def plain(cls, dimension: int) -> "Space":
        return cls(np.zeros(dimension, np.float32), np.eye(dimension, dtype=np.float32))

    def project(self, embeddings: np.ndarray) -> np.ndarray:
        """(N, D) to (N, R), not yet at unit length."""
        return (embeddings - self.centre) @ self.projection


@dataclass(frozen=True, eq=False)
class Head:
    """Immutable, and swapped whole, so that no frame sees half a change."""

    names: tuple[str, ...]
    space: Space
    rows: np.ndarray
    """float32 (C, R): the class weights, at unit length."""
    negatives: np.ndarray
    """float32 (M, R), unit rows: a query that is nearer to one of these than to its best class is unknown."""
    negative_owners: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """int64 (M,): the class that each negative rules out, or `EVERY_OBJECT`."""
    decider: Decider | None = None
    """None for a head that only scores, and names nothing."""
    joined: "Future[Head | None] | None" = None
    """In a cascade, the same classes for both networks together. None comes instead if the gallery changes first."""
    always_joined: bool = False
    """Whether the rule promises a cosine of the whole vector, which the small network alone cannot give."""
    data: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The fields of those objects that have any, by name. They are here so that a name never gets stale ones."""

    @classmethod
    def empty(cls, dimension: int) -> "Head":
        space = Space(np.zeros(dimension, np.float32), np.zeros((dimension, 1), np.float32))
        no_rows = np.zeros((0, 1), np.float32)
        return cls((), space, no_rows, no_rows)

    def score(self, embeddings: np.ndarray) -> np.ndarray:
        """The cosine of each of (N, D) `embeddings` with each class, (N, C): what the scoring graph computes."""
        return self._cosines(embeddings)[0]

    def rank(self, embeddings: np.ndarray, *, top: int | None = None, scale: float | None = None) -> "Ranking":
        """The `top` best classes and the nearest few negatives, or else all of both. `scale` is the model's learnt τ.

        This is the definition that the scoring graph is held to.
        """
        scores, negative_scores = self._cosines(embeddings)
        classes, best = best_first(scores, top or len(self.rows) + 1)
        negatives, nearest = best_first(negative_scores, TOP_NEGATIVES if top else len(self.negatives) + 1)
        log_total = np.zeros((len(scores), 1), np.float32)
        if scale and len(self.rows):
            peak = (logits := scale * scores).max(axis=1, keepdims=True)
            log_total = peak + np.log(np.exp(logits - peak).sum(axis=1, keepdims=True))
        return Ranking(classes, best, negatives, nearest, log_total)

    def matches(self, ranking: "Ranking") -> list[Match]:
        """Each query's part of a `ranking`, without the padding."""
        count, matches = len(self.rows), []
        columns = (ranking.classes, ranking.scores, ranking.negatives, ranking.negative_scores, ranking.log_total)
        for classes, scores, rows, nearness, (log_total,) in zip(*(each.tolist() for each in columns), strict=True):
            applying = (
                score
                for row, score in zip(rows, nearness, strict=True)
                if row < len(self.negatives) and self.negative_owners[row] in (classes[0], EVERY_OBJECT)
            )
            matches.append(Match(classes[:count], scores[:count], next(applying, -1.0), log_total))
        return matches

    def decide(self, match: Match, evidence: float = 0.0) -> Decision:
        head = self.joined_head(wait=True) if match.stage == "joined" else self
        decision = head.decider.decide(match, evidence) if head and head.decider else Decision("unknown", 0.0)
        is_held_back = match.stage == "waiting" and decision.status == "named"
        return decision._replace(status="ambiguous") if is_held_back else decision

    def in_doubt(self, match: Match) -> bool:
        """Whether the large network is worth asking: the small one is sure neither of a name nor of a stranger.

        The operating point has no say, so that a calibration leaves alone the confidences that it was made from.
        """
        if self.joined is None or self.always_joined:
            return self.always_joined
        return DOUBT[0] < self.decide(match).confidence < DOUBT[1]

    def joined_head(self, *, wait: bool) -> "Head | None":
        """It is ready once the large network has embedded every view."""
        return self.joined.result() if self.joined and (wait or self.joined.done()) else None

    def _cosines(self, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        queries = unit(self.space.project(embeddings))
        return queries @ self.rows.T, queries @ self.negatives.T


@dataclass(frozen=True)
class Ranking:
    """The best few classes and negatives of N queries, best first. Entries past the head's own rows are padding."""

    classes: np.ndarray
    """int64 (N, K)."""
    scores: np.ndarray
    """float32 (N, K)."""
    negatives: np.ndarray
    negative_scores: np.ndarray
    log_total: np.ndarray
    """float32 (N, 1): the logarithm of the sum of exp(τ · score) over all classes. Zero for a model with no τ."""


def best_first(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of the `count` highest of (N, C) `scores`, with padding if there are fewer."""
    if scores.shape[1] < count:
        scores = np.pad(scores, ((0, 0), (0, count - scores.shape[1])), constant_values=PADDING_SCORE)
    rows = np.arange(len(scores))[:, None]
    columns = np.argpartition(scores, -count)[:, -count:]
    columns = columns[rows, np.argsort(-scores[rows, columns])]
    return columns, scores[rows, columns]
