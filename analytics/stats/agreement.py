"""Inter-rater agreement and per-rater statistics."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from analytics.stats.significance import apply_holm_correction


@dataclass(frozen=True)
class Agreement:
    # The number of items that two or more raters answered.
    item_count: int
    # How often two raters of one item gave the same answer.
    observed: float
    # Krippendorff's nominal α. It is undefined if every answer is the same.
    alpha: float | None


def compute_agreement(item: np.ndarray, rater: np.ndarray, y: np.ndarray) -> Agreement | None:
    """Use only a rater's first answer to each item, so that self-agreement is not counted."""
    if not len(y):
        return None
    rater_count = int(rater.max()) + 1
    keys, first_indices = np.unique(item.astype(np.int64) * rater_count + rater, return_index=True)
    keys //= rater_count
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    answers = y[first_indices]
    counts = np.stack([np.add.reduceat(answers == value, starts, dtype=np.int32) for value in (0, 0.5, 1)], axis=1)
    counts = counts[counts.sum(1) > 1]
    if not len(counts):
        return None
    total, answer_counts = int(counts.sum()), counts.sum(0).astype(float)
    observed = float(((counts * (counts - 1.0)).sum(1) / (counts.sum(1) - 1)).sum() / total)
    expected = float((answer_counts * (answer_counts - 1)).sum() / (total * (total - 1)))
    return Agreement(len(counts), observed, (observed - expected) / (1 - expected) if expected < 1 else None)


def compute_binomial_p_values(success_counts: np.ndarray, trial_counts: np.ndarray) -> np.ndarray:
    """Return the exact two-sided p-values for a success probability of one half."""
    minority_counts = np.minimum(success_counts, trial_counts - success_counts)
    return np.minimum(1, 2 * bdtr(minority_counts, trial_counts, 0.5))


def compute_side_bias_p_values(left_counts: np.ndarray, non_tie_counts: np.ndarray, family_size: int = 0) -> np.ndarray:
    """Return each rater's exact two-sided binomial p-value, with Holm's correction over the raters."""
    return apply_holm_correction(compute_binomial_p_values(left_counts, non_tie_counts), family_size)


def compute_group_medians(values: np.ndarray, group: np.ndarray, group_count: int) -> np.ndarray:
    """Return the median of each group's non-NaN values, or NaN for a group that has none."""
    is_known = ~np.isnan(values)
    values, group = values[is_known], group[is_known]
    sorted_values = np.r_[values[np.lexsort((values, group))], np.nan]
    sizes = np.bincount(group, minlength=group_count)
    starts = np.cumsum(sizes) - sizes
    return np.where(sizes, (sorted_values[starts + (sizes - 1) // 2] + sorted_values[starts + sizes // 2]) / 2, np.nan)
