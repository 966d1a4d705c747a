"""The figure, in percent, by which a stage keeps its best epoch."""

from collections.abc import Callable

import numpy as np
import torch

from edgefsl.evaluation.episodes import Sampler, fit_queries, fit_ways
from edgefsl.evaluation.protocols import few_shot
from edgefsl.training.data.loading import TrainingData
from edgefsl.training.features import FeatureScorer, compute_features
from edgefsl.training.methods.dynamic import Dynamic
from edgefsl.training.methods.method import ClassifierMethod, Method, Stage
from edgefsl.training.recipe import Plan

_EPISODES = 200
_QUERIES_AT_ONCE = 1024  # each is scored with every base class


class Validation:
    """Few-shot accuracy on the validation classes. Without any, held-out photos of the base classes are the queries.

    Every epoch meets the same episodes.
    """

    def __init__(self, method: Method, data: TrainingData, plan: Plan) -> None:
        self.method, self.data, self.plan = method, data, plan
        self._kept: dict[str, torch.Tensor] = {}
        if data.novel is not None:
            counts = np.bincount(data.novel.labels)
            self._queries = fit_queries(data.novel.names, counts, shots=plan.shots, queries=None)
            self._ways = fit_ways(len(counts), ways=plan.ways if method.fixed_ways else None)

    @torch.no_grad()
    def __call__(self, stage: Stage, *, trunk_frozen: bool) -> float:
        method, data = self.method, self.data

        def features(key: str, pixels: np.ndarray, rows: np.ndarray | None = None) -> torch.Tensor:
            if not trunk_frozen:
                return compute_features(method, pixels, rows)
            if key not in self._kept:
                self._kept[key] = compute_features(method, pixels, rows, network=method.backbone.run_trunk)
            return method.eval().embed(self._kept[key])

        if data.novel is not None:
            scorer = FeatureScorer(method, features("novel", data.novel.pixels))
            options = {"ways": self._ways, "shots": self.plan.shots, "queries": self._queries}
            return few_shot(scorer, data.novel.labels, episodes=_EPISODES, seed=0, **options).accuracy.mean
        held_out = features("held out", data.base.pixels, data.held_out)
        truth = torch.from_numpy(data.base.labels[data.held_out]).to(method.device)
        if isinstance(method, ClassifierMethod) and stage.name == "classifier":
            guess = torch.cat([method.classify(part).argmax(-1) for part in held_out.split(_QUERIES_AT_ONCE)])
            return 100 * (guess == truth).float().mean().item()
        return self._fake_novel(lambda rows: features("shots", data.base.pixels, rows), held_out, truth)

    def _fake_novel(
        self, embed: Callable[[np.ndarray], torch.Tensor], held_out: torch.Tensor, truth: torch.Tensor
    ) -> float:
        method, plan = self.method, self.plan
        sampler = Sampler(self.data.trained_labels, 0)
        shots = embed(self.data.trained[sampler.photos(np.arange(len(sampler.members)), plan.shots).ravel()])
        shots = shots.unflatten(0, (-1, plan.shots))
        hits, step = [], -(-len(truth) // _QUERIES_AT_ONCE)
        for episode in range(_EPISODES // 4):
            classes = torch.from_numpy(sampler.classes(plan.ways)).to(method.device)
            rows, slots = torch.nonzero(truth[:, None] == classes, as_tuple=True)
            if len(rows) < 1 + method.fixed_ways:  # MAML's BatchNorm needs a batch
                continue
            if isinstance(method, Dynamic):  # as in Gidaris's Both, base and novel queries count alike
                others = torch.nonzero(~torch.isin(truth, classes))[episode % step :: step, 0]
                query = held_out[torch.cat([rows, others])]
                guess = method.score_fake_novel(shots[classes][None], query[None], classes[None])[0].argmax(-1)
                hits.append((guess[: len(rows)] == len(shots) + slots).float().mean())
                if len(others):
                    hits.append((guess[len(rows) :] == truth[others]).float().mean())
            else:
                guess = method.score(shots[classes][None], held_out[rows][None])[0].argmax(-1)
                hits.append((guess == slots).float().mean())
        return 100 * torch.stack(hits).mean().item() if hits else 0.0
