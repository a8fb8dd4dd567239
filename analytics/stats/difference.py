"""The difference between two preference rates, with an interval clustered by rater and by scene."""

from dataclasses import dataclass

import numpy as np

from analytics.stats.preference import CellMoments
from analytics.stats.significance import Z95, convert_z_to_t, invert_intervals


@dataclass(frozen=True)
class DifferenceEstimate:
    value: float
    low: float
    high: float
    p_value: float


def estimate_difference(
    y: np.ndarray, is_second: np.ndarray, rater: np.ndarray, scene: np.ndarray, stratum: np.ndarray | None = None
) -> DifferenceEstimate:
    """Estimate the rate of the votes outside `is_second` minus the rate of the votes in it.

    Both cells must have votes in every stratum. A rater or scene that shifts both rates equally cancels, so the
    interval is narrower than one derived from the two cells' own intervals.
    """
    cell = is_second.astype(np.int32)
    weight = _compute_stratum_weights(cell, np.zeros_like(cell) if stratum is None else stratum)
    moments = CellMoments(y, cell, rater, scene, weight)
    difference = float(moments.rate[0] - moments.rate[1])
    variance_terms = []
    for clustering in moments.clusterings:
        influence = clustering.influence * np.where(clustering.cell, -1, 1) * clustering.has_variance[clustering.cell]
        df = min(clustering.df[clustering.has_variance], default=1)
        variance_terms.append((df, float((np.bincount(clustering.cluster, influence) ** 2).sum())))
    shared_variance = moments.shared_variance.sum()
    # Agresti and Caffo's variance for independent votes is the lower bound.
    adjusted_rate = (moments.win_count + 1) / (moments.vote_count + 2)
    adjusted_variance = adjusted_rate * (1 - adjusted_rate) / (moments.vote_count + 2)
    min_variance = (adjusted_variance * np.bincount(cell, weight**2) / moments.vote_count).sum()

    def compute_margin(z: float) -> float:
        squared_margin = sum(convert_z_to_t(z, df) ** 2 * variance for df, variance in variance_terms)
        squared_margin -= z**2 * shared_variance
        low, high = moments.compute_interval(z)
        # A unanimous cell has zero sample variance, so it contributes the width of its own interval.
        unanimous_term = (moments.is_unanimous * (high - low) ** 2).sum()
        return float(np.sqrt(max(squared_margin, z**2 * min_variance) + unanimous_term))

    p_value = invert_intervals(lambda z: np.array([compute_margin(z[0]) < abs(difference)]), 1)[0]
    margin = compute_margin(Z95)
    return DifferenceEstimate(difference, max(-1, difference - margin), min(1, difference + margin), float(p_value))


def _compute_stratum_weights(cell: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """Return Mantel-Haenszel weights. They give both cells the same mix of strata, which prevents Simpson's paradox."""
    counts = np.bincount(2 * stratum + cell, minlength=2 * stratum.max() + 2).reshape(-1, 2)
    stratum_weights = counts.prod(1) / counts.sum(1)
    return (stratum_weights[:, None] / stratum_weights.sum() * counts.sum(0) / counts)[stratum, cell]
