"""Bradley-Terry scores of a subset of the votes, with two-way cluster-robust (sandwich) intervals.

The scores equal those of `scores.estimate_scores`. The intervals need one pass over the votes instead of a thousand
resamples, so a table can have hundreds of subsets.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.special import expit

from analytics.stats.components import (
    count_votes,
    count_wins,
    find_bounded_conditions,
    find_components,
    find_member_index,
    fit_component,
    select_member_votes,
)
from analytics.stats.ranks import compute_ranks
from analytics.stats.scaling import compute_bradley_terry_covariance, compute_standard_errors, fit_bradley_terry
from analytics.stats.significance import Z95, convert_z_to_t


@dataclass(frozen=True)
class SubsetScore:
    """The fields have the meanings of those of `scores.Score`."""

    condition_index: int
    component: int
    win_count: float
    vote_count: int
    is_anchored: bool
    # These are None if the votes do not bound the score.
    bt: float | None = None
    rank: int | None = None
    margin: float | None = None


def estimate_subset_scores(
    a: np.ndarray, b: np.ndarray, y: np.ndarray, rater: np.ndarray, scene: np.ndarray, reference_index: int | None
) -> list[SubsetScore]:
    """`scene` holds each vote's scene cluster. There must be at least one vote."""
    all_wins = count_wins(a, b, y, int(max(a.max(), b.max())) + 1)
    win_counts, vote_counts = all_wins.sum(1).tolist(), count_votes(all_wins).tolist()
    scores = {}
    for number, members in enumerate(find_components(all_wins), 1):
        is_anchored = find_member_index(members, reference_index) is not None
        for member in members.tolist():
            scores[member] = SubsetScore(member, number, win_counts[member], vote_counts[member], is_anchored)
        wins = all_wins[np.ix_(members, members)]
        is_bounded = find_bounded_conditions(wins)
        anchor = find_member_index(members[is_bounded], reference_index)
        if not is_bounded.any() or (is_anchored and anchor is None):
            continue
        all_bt = fit_component(wins, is_bounded, fit_bradley_terry)
        bt, ranks = all_bt[is_bounded], compute_ranks(all_bt)[is_bounded]
        rows, local_a, local_b = select_member_votes(a, b, members[is_bounded], len(all_wins))
        covariance = compute_bradley_terry_covariance(wins[np.ix_(is_bounded, is_bounded)], bt)
        residual = y[rows] - expit(bt[local_a] - bt[local_b])
        margins = _compute_margins(local_a, local_b, residual, (rater[rows], scene[rows]), covariance, anchor)
        bt -= 0 if anchor is None else bt[anchor]
        for index, member in enumerate(members[is_bounded].tolist()):
            scores[member] = replace(
                scores[member], bt=float(bt[index]), rank=int(ranks[index]), margin=float(margins[index])
            )
    return list(scores.values())


def _compute_margins(
    a: np.ndarray,
    b: np.ndarray,
    residual: np.ndarray,
    clusterings: tuple[np.ndarray, ...],
    covariance: np.ndarray,
    anchor: int | None,
) -> np.ndarray:
    """Return the 95% margin of each score. `covariance` is that of the mean-zero scores, for independent votes."""
    vote_count, size = len(residual), len(covariance)
    layout = (np.stack([a, b], axis=1).ravel(), np.arange(0, 2 * vote_count + 1, 2, dtype=np.int32))
    # Row v of `gradients` is the gradient of vote v's log-likelihood, and that of `incidence` marks its two conditions.
    gradients = csr_array((np.stack([residual, -residual], axis=1).ravel(), *layout), shape=(vote_count, size))
    incidence = csr_array((np.ones(2 * vote_count), *layout), shape=(vote_count, size))
    bread = covariance if anchor is None else covariance - covariance[anchor]

    def compute_sandwich_variance(cluster_gradients: csr_array) -> np.ndarray:
        return (bread @ (cluster_gradients.T @ cluster_gradients).toarray() * bread).sum(1)

    squared_margins = np.zeros(size)
    # A clustering with one cluster has no variance, and is dropped.
    used_clusterings = [cluster for cluster in clusterings if cluster.min() < cluster.max()]
    for cluster in used_clusterings:
        membership = csc_array((np.ones(vote_count), cluster, np.arange(vote_count + 1, dtype=np.int32))).tocsr()
        sizes = membership @ incidence
        # Kish's effective number of clusters in each condition's votes.
        counts = np.maximum(2, sizes.sum(0) ** 2 / np.bincount(sizes.indices, sizes.data**2, size))
        counts = counts if anchor is None else np.minimum(counts, counts[anchor])
        variance = compute_sandwich_variance(membership @ gradients) * counts / (counts - 1)
        squared_margins += convert_z_to_t(Z95, counts - 1) ** 2 * variance
    if len(used_clusterings) == 2:
        # Both clusterings include the variance of individual votes.
        squared_margins -= Z95**2 * compute_sandwich_variance(gradients)
    return np.sqrt(np.maximum(squared_margins, (Z95 * compute_standard_errors(covariance, anchor)) ** 2))
