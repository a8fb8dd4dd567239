"""Quantile estimates that do not disclose the value of any one row."""

import numpy as np

# A stored number is either shared by at least this many rows, or the mean of at least this many.
MIN_GROUP_SIZE = 3
GROUP_SIZE = 5
# This fraction of the values at each end is capped. No training learns the rate of values so rare, and sampling noise
# in them would dominate the column's variance.
CAPPED_FRACTION = 1e-4


def estimate_quantiles(values: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Interpolate between the means of groups of consecutive sorted values (microaggregation).

    `values` has at least MIN_GROUP_SIZE elements and no NaN. Ordinary sample quantiles would not do: they include the
    minimum and the maximum, and interpolate between single rows.
    """
    value_count = len(values)
    # An outlier dominates the mean of its group, so the extremes are dropped whenever two groups remain.
    trim_count = max(int(value_count >= 2 * MIN_GROUP_SIZE + 2), int(CAPPED_FRACTION * value_count) - GROUP_SIZE // 2)
    sorted_values = np.sort(values)[trim_count : value_count - trim_count]
    group_count = max(len(sorted_values) // GROUP_SIZE, min(2, len(sorted_values) // MIN_GROUP_SIZE))
    boundaries = np.arange(group_count + 1) * len(sorted_values) // group_count
    starts, ends = boundaries[:-1], boundaries[1:]
    # Clipping removes the rounding error from the mean of equal values.
    means = (np.add.reduceat(sorted_values, starts) / (ends - starts)).clip(
        sorted_values[starts], sorted_values[ends - 1]
    )
    # Each mean has the Hazen plotting position of its group's central rank.
    return np.interp(probabilities, (trim_count + (starts + ends) / 2) / value_count, means)
