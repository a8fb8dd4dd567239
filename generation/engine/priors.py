"""The prior distributions of latent vectors. Coordinates are independent."""

from collections.abc import Callable

import numpy as np

RandomSource = np.random.Generator | np.random.RandomState
Prior = Callable[[RandomSource, int], np.ndarray]


def sample_normal(rng: RandomSource, size: int) -> np.ndarray:
    return rng.standard_normal(size)


def sample_uniform(rng: RandomSource, size: int) -> np.ndarray:
    return rng.uniform(-1, 1, size)


def sample_initial_latent(seed: int, latent_dim: int, prior: Prior = sample_normal) -> np.ndarray:
    """Return z₀ for `seed`. RandomState's stream is stable across NumPy versions, and NVIDIA's tools use it too."""
    return prior(np.random.RandomState(seed), latent_dim).astype(np.float32)
