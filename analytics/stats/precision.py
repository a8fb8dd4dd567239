"""Predict the width of the score intervals that a number of votes gives."""

import math

import numpy as np
from scipy.special import expit

from analytics.stats.power import RATER_CORRELATION, SCENE_CORRELATION
from analytics.stats.scaling import ELO_PER_LOGIT
from analytics.stats.significance import Z95, convert_z_to_t

__all__ = ["ELO_PER_LOGIT", "SCORE_SD", "predict_score_margin"]

# The assumed standard deviation of the conditions' scores, in logits.
SCORE_SD = 1.0
MIN_VOTES_PER_CONDITION = 10
QUADRATURE_NODE_COUNT = 20


def predict_score_margin(
    vote_count: int,
    condition_count: int,
    scene_count: int,
    rater_count: int,
    *,
    is_against_baseline: bool = False,
    has_fixed_scenes: bool = False,
) -> float | None:
    """Return the expected half-width of a mean-zero score's 95% interval, in logits.

    The votes are spread evenly over all pairs of conditions or, if `is_against_baseline`, over the pairs with one
    baseline. Return None if a condition gets fewer than MIN_VOTES_PER_CONDITION votes.
    """
    opponent_count = condition_count - 1
    if opponent_count < 1:
        return None
    condition_vote_count = vote_count / opponent_count if is_against_baseline else 2 * vote_count / condition_count
    if condition_vote_count < MIN_VOTES_PER_CONDITION:
        return None
    # The mean of p (1 − p) over the differences between two scores is the information in one vote.
    nodes, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_NODE_COUNT)
    probabilities = expit(math.sqrt(2) * SCORE_SD * nodes)
    information = float(np.average(probabilities * (1 - probabilities), weights=weights))
    centring_factor = opponent_count / condition_count
    vote_variance = centring_factor**2 / (condition_vote_count * information)
    clusterings = [(rater_count, RATER_CORRELATION), (1 if has_fixed_scenes else scene_count, SCENE_CORRELATION)]
    # A clustering with one cluster is dropped, as in the analysis.
    clusterings = [(count, rho) for count, rho in clusterings if count > 1]
    # A correlation rho between two votes on a pair is a variance of 2 rho in each condition's score. Clusters that hold
    # one vote each add nothing to the variance of independent votes.
    cluster_variance = sum(centring_factor * 2 * rho * max(0, 1 / count - 1 / vote_count) for count, rho in clusterings)
    if not clusterings:
        return Z95 * math.sqrt(vote_variance)
    cluster_count = min(vote_count, *(count for count, _ in clusterings))
    factor = float(convert_z_to_t(Z95, cluster_count - 1)) ** 2 * cluster_count / (cluster_count - 1)
    # The interval widens the variance of individual votes once for each clustering, and then subtracts the surplus.
    surplus_variance = (len(clusterings) - 1) * vote_variance
    return math.sqrt(factor * (vote_variance + surplus_variance + cluster_variance) - Z95**2 * surplus_variance)
