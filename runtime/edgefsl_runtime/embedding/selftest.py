"""Putting a backend through everything that a long run asks of it, against the reference vectors and NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from edgefsl_runtime.classifier.head import Head, Space
from edgefsl_runtime.common.vectors import dot, unit
from edgefsl_runtime.embedding.embedder import LEAST_AGREEMENT, Embedder
from edgefsl_runtime.errors import DeviceError
from edgefsl_runtime.model.reference import REFERENCE_COUNT, reference_images

_SCORE_TOLERANCE = 2e-3  # embedding and ranking are separate runs, and a GPU's FP16 kernels need not repeat exactly


def self_test(embedder: Embedder) -> str:
    """Raise unless batches, head swaps, growth and other threads all give right results. Returns a summary."""
    dimension = embedder.model.manifest.dimension
    small, swapped = (random_head(dimension, classes, seed=classes) for classes in (10, 12))
    grown = random_head(dimension, 1500, width=max(1, dimension // 2), negatives=70)
    trials = [
        ("one frame", small, 1),
        ("the next frame", small, 1),
        ("a head swapped in place", swapped, 1),
        ("a batch of 2", swapped, 2),
        ("a batch of 7", swapped, 7),
        ("a head that has grown", grown, 1),
        ("more than a full batch", grown, 33),
        ("the first head again", small, 1),
    ]
    results = [_try(embedder, *trial, first=number) for number, trial in enumerate(trials)]
    with ThreadPoolExecutor(1) as other:
        results.append(other.submit(_try, embedder, "another thread", swapped, 1, first=0).result())
    cosines, errors = zip(*results, strict=True)
    return (
        f"{embedder.device} ({embedder.precision}) passes batches, head swaps, growth and threads: "
        f"cosine {min(cosines):.5f} to the reference vectors, scores within {max(errors):.0e} of NumPy's"
    )


def random_head(dimension: int, classes: int, *, width: int | None = None, negatives: int = 5, seed: int = 0) -> Head:
    def draw(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    rng, width = np.random.default_rng(seed), width or dimension
    space = Space(0.3 * unit(draw(dimension)), draw(dimension, width))
    rows = unit(draw(classes, width))
    owners = np.zeros(negatives, np.int64)
    return Head(tuple(map(str, range(classes))), space, rows, unit(draw(negatives, width)), owners)


def _try(embedder: Embedder, trial: str, head: Head, count: int, *, first: int) -> tuple[float, float]:
    """The lowest cosine and the largest error of a score. Trials differ in `first`, to expose stale input."""
    chosen = (first + np.arange(count)) % REFERENCE_COUNT
    images = list(reference_images(embedder.model.manifest.size)[chosen])
    embeddings, ranking = embedder.embed(images), embedder.rank(images, head)
    cosine = float(dot(embeddings, embedder.model.reference[chosen]).min())
    scale, shown = embedder.model.manifest.scale, min(embedder.top, len(head.rows))
    expected = head.rank(embeddings, top=embedder.top, scale=scale)
    scores_of_named = np.take_along_axis(head.score(embeddings), ranking.classes[:, :shown] % len(head.rows), axis=1)
    differences = [
        ranking.scores[:, :shown] - expected.scores[:, :shown],
        ranking.scores[:, :shown] - scores_of_named,  # classes that tie may come in either order
        ranking.negative_scores[:, 0].clip(0) - expected.negative_scores[:, 0].clip(0),  # padding scores zero
        (ranking.log_total - expected.log_total) / max(1, scale or 1),  # τ magnifies the error of a score
    ]
    error = max(float(np.abs(difference).max()) for difference in differences)
    if cosine < LEAST_AGREEMENT[embedder.precision] or error > _SCORE_TOLERANCE:
        raise DeviceError(
            f"{embedder.device} ({embedder.precision}) is wrong on {trial}: cosine {cosine:.4f} to the reference "
            f"vectors, scores off by {error:.4f}. Use another --device, and report this."
        )
    return cosine, error
