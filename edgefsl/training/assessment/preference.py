"""Which enrolment rule `--weights auto` takes: the runtime's two rules compete on validation photos."""

from dataclasses import replace

import numpy as np

from edgefsl.evaluation.protocols import all_classes
from edgefsl.training.assessment.evidence import runtime_model
from edgefsl.training.assessment.trial import Trial, runtime_scorer
from edgefsl.training.checkpoint import Checkpoint
from edgefsl.training.data.loading import TrainingData
from edgefsl.training.methods.dynamic import Dynamic
from edgefsl.training.networks.view_features import ViewFeatures

_MOST_BASE_QUERIES = 2000


def with_preference(checkpoint: Checkpoint, data: TrainingData, features: ViewFeatures, trial: Trial) -> Checkpoint:
    """The checkpoint with both rules' accuracy, and the better one as its preference. A tie goes to imprinting.

    Novel and base classes compete in one table and count alike, as do one shot and all of the trial's.
    """
    if not isinstance(checkpoint.method, Dynamic) or checkpoint.method.generator is None:
        return checkpoint
    if data.novel is None:  # base classes play the novel ones
        trial = trial.asking(data.held_out)
    base, model = len(trial.kept), runtime_model(checkpoint, trial.kept)
    rest = data.only(trial.kept)
    known = np.random.default_rng(0).permutation(rest.held_out)[:_MOST_BASE_QUERIES]
    query = np.concatenate([trial.query, known])
    labels = np.zeros(1 + max(query.max(), trial.support.max()), np.int64)
    labels[trial.support] = base + np.arange(len(trial.support))[:, None]
    labels[query] = np.concatenate([base + trial.slots, rest.base.labels[known]])

    def accuracy(weights: str) -> float:
        scorer = runtime_scorer(model, features, weights=weights)
        results = [all_classes(scorer, labels, base=base, support=each, query=query) for each in trial.supports()]
        *single, together = (np.mean([part.mean for part in result.parts.values()]) for result in results)
        return float(np.mean(single) + together) / 2

    figures = {weights: accuracy(weights) for weights in ("imprint", "attention")}
    better = "attention" if figures["attention"] > figures["imprint"] + data.margin else "imprint"
    return replace(checkpoint, validation=checkpoint.validation | figures, preferred_weights=better)
