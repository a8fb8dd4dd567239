"""Statistical power, and the numbers of raters, scenes and votes that an effect size requires."""

import math
from bisect import bisect_left
from dataclasses import dataclass

from scipy.special import ndtr, ndtri

from analytics.stats.significance import convert_z_to_t

# Typical correlations between two votes of one rater, and of one scene, in published studies.
RATER_CORRELATION, SCENE_CORRELATION = 0.07, 0.10
MAX_SCENES = 100_000


@dataclass(frozen=True)
class SampleSize:
    rater_count: int
    scene_count: int
    ratings_per_pair: int
    vote_count: int
    power: float


def compute_power(rate: float, rater_count: int, scene_count: int, vote_count: int, level: float = 0.05) -> float:
    """Return the probability that one comparison's clustered interval excludes 0.5 if the true preference is `rate`."""
    # Each entry is a number of clusters and the correlation `rho` within a cluster.
    clusterings = [(min(rater_count, vote_count), RATER_CORRELATION), (min(scene_count, vote_count), SCENE_CORRELATION)]
    if min(cluster_count for cluster_count, _ in clusterings) < 2:
        return 0.0
    z = float(-ndtri(level / 2))
    squared_margin = sum(
        convert_z_to_t(z, cluster_count - 1) ** 2 * (rho / cluster_count + (1 - rho) / vote_count)
        for cluster_count, rho in clusterings
    )
    half_width = math.sqrt((squared_margin - z**2 / vote_count) / 4)
    variance_factor = (
        sum(rho / cluster_count for cluster_count, rho in clusterings)
        + (1 - RATER_CORRELATION - SCENE_CORRELATION) / vote_count
    )
    return float(ndtr((abs(rate - 0.5) - half_width) / math.sqrt(rate * (1 - rate) * variance_factor)))


def find_min_sample_size(
    rate: float, target_power: float, ratings_per_pair: int, comparison_count: int, trials_per_rater: int, level: float
) -> SampleSize | None:
    """Return the smallest study that reaches `target_power`, or None if it needs more than MAX_SCENES scenes."""

    def compute_sample_size(scene_count: int) -> SampleSize:
        votes_per_comparison = scene_count * ratings_per_pair
        vote_count = votes_per_comparison * comparison_count
        # A rater sees each scene at most once.
        rater_count = math.ceil(vote_count / min(trials_per_rater, scene_count))
        # This is the strictest threshold of Holm's correction.
        power = compute_power(rate, rater_count, scene_count, votes_per_comparison, level / comparison_count)
        return SampleSize(rater_count, scene_count, ratings_per_pair, vote_count, power)

    candidates = range(2, MAX_SCENES + 1)
    index = bisect_left(candidates, True, key=lambda count: compute_sample_size(count).power >= target_power)
    return compute_sample_size(candidates[index]) if index < len(candidates) else None
