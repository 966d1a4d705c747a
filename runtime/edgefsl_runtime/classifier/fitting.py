"""From what has been taught to a head: imprinting (Qi et al. 2018) or attention (Gidaris and Komodakis 2018)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgefsl_runtime.classifier.confidence import Decider, shipped_coefficients
from edgefsl_runtime.classifier.head import EVERY_OBJECT, Head, Space
from edgefsl_runtime.classifier.leave_one_out import Classes, Evidence, Probes
from edgefsl_runtime.classifier.metric import MetricSettings, denoise, fit_space, separate
from edgefsl_runtime.classifier.open_set import ClassStatistics, describe_classes, usable_decoys
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.classifier.support_set import DECOY_MEANS, PLAIN_MEAN, ClassSummary, SupportSet, class_means
from edgefsl_runtime.classifier.view import PLAIN
from edgefsl_runtime.common.vectors import dot, unit
from edgefsl_runtime.model.base_classes import BaseClasses
from edgefsl_runtime.model.folder import Model

_MOST_COPIES = 1440  # that enter the scatter; more change the metric little and cost time
_STRAY = 6  # times its object's usual squared distance from the mean


@dataclass(frozen=True)
class Fit:
    """A head, and the evidence behind it. Enrolled objects come first, in `SupportSet`'s order, then base classes."""

    head: Head
    evidence: Evidence


def fit_head(
    taught: SupportSet, model: Model, rule: Rule, generate: Callable[[ClassSummary], np.ndarray] | None = None
) -> Fit:
    """Fit a head. For attention, `generate` gives an object's weight; by default it is made from the sampled views."""
    dimension = model.manifest.dimension
    base = model.base if rule.base_classes else None
    own_names = [each.name for each in taught.objects]
    taken = set(own_names)
    # An enrolled object takes the place of a base class with its name.
    kept = np.array([index for index, name in enumerate(base.names) if name not in taken] if base else [], np.int64)
    names = (*own_names, *(base.names[index] for index in kept if base))
    if not names:
        return Fit(Head.empty(dimension), Evidence.empty())

    means = np.vstack([*class_means(taught.objects, rule.groups), *([base.means[kept]] if base else [])])
    views = _sampled_views(taught, rule, means)
    weight = 0.0
    if rule.metric:
        residuals, weight = _residuals(taught, views, model.base, rule, rule.metric)
        space = fit_space(means, residuals, round(1 / weight), model.background, rule.metric)
        project: Callable[[np.ndarray], np.ndarray] = space.project
        classes = _classes(project(means), taught, base, space, rule.metric)
    else:
        space, project, rows = Space.plain(dimension), np.asarray, unit(means)
        if base:
            rows[len(own_names) :] = base.weights[kept]
        for index, each in enumerate(taught.objects if rule.attention else ()):
            rows[index] = generate(each) if generate else attend(model, taught.sample[index][:, PLAIN])
        classes = Classes(means, rows, dot(rows, means) / (dot(means, means) + 1e-20))

    probes = _probes(views, weight, base, kept, len(own_names), space if rule.metric else None)
    pairs = np.array([each.vectors[DECOY_MEANS] for each in taught.objects], np.float32).reshape(-1, dimension)
    decoys: np.ndarray = unit(project(pairs)).reshape(-1, 2, classes.rows.shape[1])
    weak_views = unit(project(np.array(_weak_views(taught), np.float32).reshape(-1, dimension)))
    background = unit(project(model.background))
    evidence = Evidence(classes, probes, probes.own_scores(classes), background, weak_views, decoys)

    negatives, owners = _taught_negatives(taught, names, rule, dimension)
    negatives = unit(project(negatives))
    if rule.threshold is None:
        decoys = usable_decoys(evidence)
        negatives, owners = np.vstack([negatives, decoys]), np.append(owners, np.full(len(decoys), EVERY_OBJECT))
    shots = np.array([*(each.shots for each in taught.objects), *[np.inf] * len(kept)])
    statistics = describe_classes(evidence, shots, np.array([name in taught.outlined for name in names], np.float32))
    decider = make_decider(classes.rows, statistics, rule)
    return Fit(Head(names, space, classes.rows, negatives, owners, decider), evidence)


def least_confidence(rule: Rule, *, joined: bool = False) -> float:
    """The operating point: from which confidence a name is given."""
    usual = shipped_coefficients(metric=rule.metric is not None, joined=joined).least_confidence_at
    return (rule.calibrated or usual(0.5)) if rule.strictness is None else usual(rule.strictness)


def make_decider(rows: np.ndarray, statistics: ClassStatistics, rule: Rule, *, joined: bool = False) -> Decider:
    """`joined` is for a cascade's whole vectors."""
    coefficients = shipped_coefficients(metric=rule.metric is not None, joined=joined)
    least = least_confidence(rule, joined=joined)
    return Decider(rows, statistics, coefficients, least_confidence=least, threshold=rule.threshold)


def attend(model: Model, shots: np.ndarray) -> np.ndarray:
    """The generated (D,) weight for (K, D) unaugmented `shots`."""
    assert model.generator is not None and model.base is not None
    return model.generator.generate(shots, model.base.weights)


def view_vectors(views: np.ndarray, rule: Rule) -> np.ndarray:
    """(views, D): what each of (views, ROWS_PER_VIEW, D) adds to its class mean."""
    return views[:, rule.rows].mean(axis=1)


def _classes(
    means: np.ndarray, taught: SupportSet, base: BaseClasses | None, space: Space, settings: MetricSettings
) -> Classes:
    """From the (C, R) projected means of the objects, then of the base classes that compete with them."""
    count = len(taught.objects)
    if base is None or not len(base.held_out) or count in (0, len(means)):
        return separate(means, settings)
    # The training photos would not do: the network and the metric were both fitted to them.
    noise = float(np.square((base.held_out - base.means[base.held_out_labels]) @ space.projection).mean())
    shots = np.array([each.shots for each in taught.objects], np.float32)
    own, scale = denoise(means[:count], shots, means[count:], noise, settings)
    classes = separate(np.vstack([own, means[count:]]), settings)
    return Classes(means, classes.rows, classes.pull * np.pad(scale, (0, len(means) - count), constant_values=1))


def _weak_views(taught: SupportSet) -> list[np.ndarray]:
    """Each object's least typical view but for a third, which may be strays. Beyond the sample, its views' mean."""
    sampled = (views[:, PLAIN] for views in taught.sample)
    weak = [plain[np.argsort(plain @ plain.sum(axis=0))[len(plain) // 3]] for plain in sampled]
    return [*weak, *(each.vectors[PLAIN_MEAN] for each in taught.objects[len(weak) :])]


def _sampled_views(taught: SupportSet, rule: Rule, means: np.ndarray) -> Probes:
    """The sampled views, still in the backbone's space. Their weights say only whether they count in the scatter."""
    counts = [len(views) for views in taught.sample]
    plain = np.vstack([means[:0], *(views[:, PLAIN] for views in taught.sample)])
    parts = np.vstack([means[:0], *(view_vectors(views, rule) for views in taught.sample)])
    shots = np.repeat([each.shots for each in taught.objects[: len(counts)]], counts).astype(np.float32)
    owners = np.repeat(np.arange(len(counts)), counts)
    residuals = parts - means[owners]
    # One view of another object would teach the metric to ignore just what tells the two apart, so an object that
    # has such a view adds nothing to the scatter.
    lengths = dot(residuals, residuals)
    usual = np.array([np.median(each) for each in np.split(lengths, np.cumsum(counts)[:-1]) if len(each)])
    far = np.flatnonzero(lengths > _STRAY * usual[owners])
    strays = far[(parts[far] @ means.T - dot(means, means) / 2).argmax(axis=1) != owners[far]]
    return Probes(plain, residuals, owners, shots, np.isin(owners, owners[strays], invert=True).astype(np.float32))


def _residuals(
    taught: SupportSet, views: Probes, base: BaseClasses | None, rule: Rule, settings: MetricSettings
) -> tuple[np.ndarray, float]:
    """Rows whose products sum to the within-class scatter, and the weight that one view has in it."""
    # The base classes' scatter counts as much as all the views together, and at most as 100 of them.
    from_base = min(max(len(views), 10), 100) if base and len(base.residuals) else 0
    weight = 1 / max(len(views) + from_base, 1)
    parts = [views.residuals * (views.weights[:, None] * weight) ** 0.5]
    if base and from_base:
        parts.append(base.residuals * (from_base * weight / len(base.residuals)) ** 0.5)
    if rule.augment and len(views):
        step = -(-len(views) // (_MOST_COPIES // len(rule.rows)))
        copies = np.stack([view for sampled in taught.sample for view in sampled][::step])[:, rule.rows]
        copies -= copies.mean(axis=1, keepdims=True)
        copies = copies.reshape(-1, copies.shape[-1])
        parts.append(copies * (settings.copy_weight * len(views) * weight / len(copies)) ** 0.5)
    return np.vstack(parts), weight


def _probes(
    views: Probes, weight: float, base: BaseClasses | None, kept: np.ndarray, first_base: int, space: Space | None
) -> Probes:
    vectors, owners, shots = views.vectors, views.owners, views.shots
    residuals = views.residuals @ space.projection if space else views.residuals
    # Leaving a view out also moves its class mean, which takes K / (K - 1) times its residual from the scatter.
    weights = weight * views.weights * shots / np.maximum(shots - 1, 1)
    if base:
        shown = np.isin(base.held_out_labels, kept)
        vectors = np.vstack([vectors, base.held_out[shown]])
        owners = np.concatenate([owners, first_base + np.searchsorted(kept, base.held_out_labels[shown])])
        shots = np.concatenate([shots, np.full(shown.sum(), np.inf, np.float32)])
        weights = np.concatenate([weights, np.zeros(shown.sum(), np.float32)])
    residuals = np.pad(residuals, ((0, len(owners) - len(residuals)), (0, 0)))
    return Probes(space.project(vectors) if space else vectors, residuals, owners, shots, weights)


def _taught_negatives(
    taught: SupportSet, names: tuple[str, ...], rule: Rule, dimension: int
) -> tuple[np.ndarray, np.ndarray]:
    vectors, owners = [np.zeros((0, dimension), np.float32)], []
    for name, views in taught.negatives.items():
        if name is None or name in names:
            vectors.append(view_vectors(views, rule))
            owners += [EVERY_OBJECT if name is None else names.index(name)] * len(views)
    return np.vstack(vectors), np.array(owners, np.int64)
