"""JOD scores with the distance prior of the pwcmp toolbox (Pérez-Ortiz and Mantiuk 2017).

The prior favours differences that are typical of the compared pairs, which reduces the bias from unanimous pairs.
docs/statistics.md has the objective.
"""

import numpy as np

# scipy loads scipy.optimize at its first use, so reports without this prior do not pay for the import.
import scipy
from scipy.special import log_ndtr

from analytics.stats.scaling import JOD_PER_PROBIT

# The constant that pwcmp adds to each pair's prior probability.
PRIOR_OFFSET = 0.1
# The prior's time and memory are quadratic in the number of compared pairs.
MAX_PWCMP_PAIR_COUNT = 2_000


def fit_thurstone_with_prior(wins: np.ndarray) -> np.ndarray:
    """Return the mean-zero JOD scores of one connected win matrix."""
    # Each compared pair appears in both orders.
    first, second = np.nonzero(wins + wins.T)
    outcomes = np.stack([wins[first, second], wins[second, first]], axis=1)
    # The prior moves one vote of a unanimous pair to the other side.
    adjusted_outcomes = outcomes + (outcomes == 0) - (outcomes[:, ::-1] == 0)
    distinct_outcomes, multiplicities = np.unique(adjusted_outcomes, axis=0, return_counts=True)
    weighted_outcomes = multiplicities[:, None] * distinct_outcomes
    posterior = np.empty((len(outcomes), len(distinct_outcomes)))

    def compute_loss_and_gradient(scores: np.ndarray) -> tuple[float, np.ndarray]:
        probits = (scores[first] - scores[second])[:, None] * [1, -1]
        log_probabilities = log_ndtr(probits)
        # Column j is the distribution over the pairs' differences, given outcome j.
        np.matmul(log_probabilities, distinct_outcomes.T, out=posterior)
        np.exp(np.subtract(posterior, posterior.max(0), out=posterior), out=posterior)
        np.divide(posterior, posterior.sum(0), out=posterior)
        prior = PRIOR_OFFSET + posterior @ multiplicities
        # The derivatives of the objective with respect to log_probabilities.
        derivatives = outcomes + posterior @ weighted_outcomes / prior[:, None]
        derivatives -= posterior @ (weighted_outcomes * (1 / prior @ posterior)[:, None])
        slopes = (derivatives * np.exp(-(probits**2) / 2 - log_probabilities)) @ [1, -1] / np.sqrt(2 * np.pi)
        gradient = np.bincount(first, slopes, len(wins)) - np.bincount(second, slopes, len(wins))
        return -float((outcomes * log_probabilities).sum() + np.log(prior).sum()), -gradient

    scores = scipy.optimize.minimize(
        compute_loss_and_gradient, np.zeros(len(wins)), jac=True, method="L-BFGS-B", options={"ftol": 1e-13}
    ).x
    return JOD_PER_PROBIT * (scores - scores.mean())
