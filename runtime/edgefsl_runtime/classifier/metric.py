"""The adapted metric: directions in which views of one object differ count for less.

The default rule takes no gradient step:

1. Imprint. A class's mean is that of its views and their copies.
2. Centre on the mean of the class means. Everyday scenes count in it too, so that one object alone works.
3. Whiten by the scatter of views around their class means, plus part of the copies' scatter around their views.
   Everyday scenes' scatter and the identity are added, with weights that fall as views arrive.
4. Separate. With M the unit class means, the rows are (MMᵀ + ridge·I)⁻¹M, renormalised. Among base classes, an
   object's mean is denoised first.

The scatter uses a bounded sample of views, chosen by their hashes, so the order of teaching has no effect.
"""

from dataclasses import dataclass

import numpy as np

from edgefsl_runtime.classifier.head import Space
from edgefsl_runtime.classifier.leave_one_out import Classes
from edgefsl_runtime.common.vectors import dot, unit

FULL_WIDTH_UP_TO = 1024
"""With more classes than this, the space keeps only `NARROW_WIDTH` directions, which bounds the cost of a frame."""
NARROW_WIDTH = 320


@dataclass(frozen=True)
class MetricSettings:
    shrinkage: float = 1.0
    """The identity's weight, against the scatter's mean variance."""
    everyday_weight: float = 0.4
    """How much the scatter of everyday scenes counts. Both weights hold at 50 views, and shrink with more."""
    copy_weight: float = 0.25
    """How much the scatter of augmented copies counts, against that of real views."""
    centre_prior: float = 4.0
    """The weight of everyday scenes in the centre, in classes, for one object alone. It falls as others arrive."""
    ridge: float = 4.0
    """The smaller this is, the more of what a class shares with its look-alikes is taken out of its weight."""
    views_to_trust: float = 3.0
    """With this many views, an object keeps at least half of what its mean has outside the base classes' span."""


def fit_space(
    means: np.ndarray, residuals: np.ndarray, views: int, background: np.ndarray, settings: MetricSettings
) -> Space:
    """Centre and whiten. `means` (C, D) are the classes'; `residuals` (N, D) are scaled so that RᵀR is the scatter."""
    count, dimension = means.shape
    prior = settings.centre_prior / count
    centre = ((means.sum(axis=0, dtype=np.float64) + prior * background.mean(axis=0)) / (count + prior)).astype(
        np.float32
    )
    everyday = background - background.mean(axis=0)
    everyday_total = float(dot(everyday, everyday).sum()) + 1e-12
    # The floor keeps a blank picture, whose copies hardly differ, from having its rounding errors magnified.
    total = float(dot(residuals, residuals).sum()) + 0.02 * everyday_total / len(everyday) + 1e-9
    doubt = total * (50 / max(views, 1)) ** 0.4
    residuals = np.vstack([residuals, everyday * (settings.everyday_weight * doubt / everyday_total) ** 0.5])
    scatter = residuals.T @ residuals
    scatter[np.diag_indices(dimension)] += settings.shrinkage * doubt / dimension
    projection = whitener(scatter)
    if count > FULL_WIDTH_UP_TO and dimension > NARROW_WIDTH:
        projection = projection @ _main_directions((means[:FULL_WIDTH_UP_TO] - centre) @ projection)
    return Space(centre, projection)


def denoise(
    means: np.ndarray, shots: np.ndarray, base_means: np.ndarray, noise: float, settings: MetricSettings
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest true means of objects, given the (C, R) projected means of (C,) `shots` and (B, R) `base_means`.

    A mean of K views holds a K-th of the `noise`, a view's variance in each direction. That lengthens it and so lowers
    all its cosines, and base classes, whose means have none, take its queries. So each direction is scaled by the share
    of it that is signal (Wiener): nearly all where base classes differ, and elsewhere what exceeds the noise.
    Also returns each mean's (C,) average scale.
    """
    _, spread, axes = np.linalg.svd(base_means, full_matrices=False)
    along, error = means @ axes.T, (noise / shots)[:, None]
    others = means.shape[1] - len(axes)
    outside = (dot(means, means) - dot(along, along))[:, None] / max(others, 1)
    signal = np.maximum(outside - error, noise / settings.views_to_trust) + 1e-20
    kept_outside, kept_along = (1 - error / (error + each) for each in (signal, signal + spread**2 / len(base_means)))
    average = (others * kept_outside[:, 0] + kept_along.sum(axis=1)) / means.shape[1]
    return kept_outside * means + ((kept_along - kept_outside) * along) @ axes, average


def separate(means: np.ndarray, settings: MetricSettings) -> Classes:
    """Class weights from (C, R) projected means: each unit mean, less part of what its look-alikes share with it.

    This is ridge regression on the means. Objects that have nothing in common keep their imprinted weights.
    """
    units = unit(means)
    count, width = units.shape
    ridge = settings.ridge * max(1.0, count / 100)
    if count <= width:
        root = whitener(units @ units.T + ridge * np.eye(count, dtype=np.float32))
        rows, own_share = root @ (root.T @ units), dot(root, root)
    else:
        root = whitener(units.T @ units + ridge * np.eye(width, dtype=np.float32))
        rows = units @ (root @ root.T)
        own_share = (1 - dot(rows, units)) / ridge
    return Classes(means, unit(rows), own_share / np.sqrt(dot(rows, rows) * dot(means, means) + 1e-20))


def whitener(covariance: np.ndarray) -> np.ndarray:
    """An upper triangular W with Wᵀ·covariance·W = I.

    This is the inverse of a Cholesky factor, taken by halves so that nearly all the work is in float32 matrix
    products. NumPy's own routines work in float64 and have no triangular inverse, so they take several times as long.
    """
    size = len(covariance)
    if size <= 64:
        return np.linalg.inv(np.linalg.cholesky(covariance)).T
    half = size // 2
    result = np.zeros_like(covariance)
    first = result[:half, :half] = whitener(covariance[:half, :half])
    shared = first.T @ covariance[:half, half:]
    second = result[half:, half:] = whitener(covariance[half:, half:] - shared.T @ shared)
    result[:half, half:] = -first @ (shared @ second)
    return result


def _main_directions(rows: np.ndarray) -> np.ndarray:
    """(D, NARROW_WIDTH) orthonormal columns near the leading principal axes of `rows`, by subspace iteration."""
    basis = np.random.default_rng(0).standard_normal((rows.shape[1], NARROW_WIDTH), np.float32)
    for _ in range(2):
        basis = rows.T @ (rows @ basis)
        gram = basis.T.astype(np.float64) @ basis
        gram[np.diag_indices(NARROW_WIDTH)] += 1e-9 * np.trace(gram) / NARROW_WIDTH + 1e-30
        basis = basis @ whitener(gram).astype(np.float32)
    return basis
