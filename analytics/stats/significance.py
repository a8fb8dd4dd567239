"""p-values from intervals, Holm's correction, and the schedule of interim analyses."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import ndtr, stdtrit

Z95 = 1.959964
# The fraction of the planned votes and the significance level of each analysis. The levels sum to 0.05.
INTERIM_ANALYSES = ((0.25, 0.005), (0.5, 0.005), (0.75, 0.005), (1.0, 0.035))
FINAL_LEVEL = INTERIM_ANALYSES[-1][1]
# p-values are not resolved below about 1e-15.
MAX_Z = 8.0
BISECTION_STEPS = 22


def get_analysis_vote_counts(planned_votes: int) -> list[int]:
    return [math.ceil(fraction * planned_votes) for fraction, _ in INTERIM_ANALYSES]


def convert_z_to_t(z: np.ndarray | float, df: np.ndarray | float) -> np.ndarray:
    """Return the quantile of Student's t that has the same tail probability as the normal quantile `z`."""
    return -stdtrit(df, ndtr(-np.asarray(z)))


def invert_intervals(excludes_null: Callable[[np.ndarray], np.ndarray], interval_count: int) -> np.ndarray:
    """Return the p-value of each interval: the smallest two-sided level at which it excludes its null value.

    `excludes_null` takes one z per interval and returns one boolean per interval.
    """
    z, step = np.zeros(interval_count), MAX_Z
    for _ in range(BISECTION_STEPS):
        step /= 2
        z += step * excludes_null(z + step)
    return 2 * ndtr(-z)


def apply_holm_correction(p_values: Sequence[float] | np.ndarray, family_size: int = 0) -> np.ndarray:
    """Return adjusted p-values (Holm 1979). `family_size` includes hypotheses that have no p-value yet."""
    values = np.asarray(p_values, float)
    order = np.argsort(values)
    adjusted = np.empty_like(values)
    adjusted[order] = np.maximum.accumulate(values[order] * (max(family_size, len(values)) - np.arange(len(values))))
    return adjusted.clip(max=1)
