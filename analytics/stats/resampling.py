"""The pigeonhole bootstrap (Owen 2007): resample raters and scenes, and weight each vote by both draw counts."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

# A weight fits in 4 bits, the product of two in a uint8, and the sum of VOTE_BATCH_SIZE products in a uint16.
MAX_WEIGHT = 15
VOTE_BATCH_SIZE = 256
WORKING_MEMORY_BYTES = 2**23


def _draw_weights(rng: np.random.Generator, cluster_count: int, resample_count: int) -> np.ndarray:
    """Return how often each cluster is drawn, with shape (cluster_count, resample_count).

    Clipping at MAX_WEIGHT is harmless: 16 draws of one cluster have a probability below 1e-13.
    """
    weights = np.empty((resample_count, cluster_count), np.uint8)
    for row in weights:
        row[:] = np.bincount(rng.integers(cluster_count, size=cluster_count), minlength=cluster_count)
    return np.ascontiguousarray(np.minimum(weights, MAX_WEIGHT, out=weights).T)


def generate_resampled_counts(
    category: np.ndarray, rater: np.ndarray, scene: np.ndarray, resample_count: int, seed: int
) -> Iterator[np.ndarray]:
    """Yield the weighted vote count of each category, in batches of shape (categories, resamples).

    `category`, `rater` and `scene` hold one zero-based index per vote.
    """
    order = np.argsort(category, kind="stable")
    rater, scene = rater[order], scene[order]
    del order
    boundaries = np.r_[0, np.cumsum(np.bincount(category))].tolist()
    rater_count, scene_count = int(rater.max()) + 1, int(scene.max()) + 1
    rng = np.random.default_rng(seed)
    max_batch_size = max(1, WORKING_MEMORY_BYTES // max(rater_count, scene_count, 4 * len(boundaries)))
    for offset in range(0, resample_count, max_batch_size):
        batch_size = min(max_batch_size, resample_count - offset)
        rater_weights = _draw_weights(rng, rater_count, batch_size)
        scene_weights = _draw_weights(rng, scene_count, batch_size)
        counts = np.zeros((len(boundaries) - 1, batch_size), np.float32)
        for row, (category_start, category_end) in zip(counts, pairwise(boundaries), strict=True):
            for start in range(category_start, category_end, VOTE_BATCH_SIZE):
                votes = slice(start, min(start + VOTE_BATCH_SIZE, category_end))
                product = rater_weights.take(rater[votes], axis=0)
                product *= scene_weights.take(scene[votes], axis=0)
                row += np.add.reduce(product, axis=0, dtype=np.uint16)
        yield counts


def generate_independent_counts(category_counts: np.ndarray, resample_count: int, seed: int) -> Iterator[np.ndarray]:
    """Yield the same batches for votes that share no rater and no scene. The time does not depend on their number."""
    rng, vote_count = np.random.default_rng(seed), category_counts.sum()
    max_batch_size = max(1, WORKING_MEMORY_BYTES // (8 * len(category_counts)))
    for offset in range(0, resample_count, max_batch_size):
        batch_size = min(max_batch_size, resample_count - offset)
        yield rng.multinomial(vote_count, category_counts / vote_count, batch_size).T.astype(np.float32)
