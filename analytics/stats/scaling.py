"""Bradley-Terry (1952) and Thurstone scales from win matrices. `wins[i, j]` is how often condition i beat j."""

import math

import numpy as np
from scipy.special import ndtr

# One just-objectionable difference (JOD) is a preference of 75%.
JOD_PER_PROBIT = 1.4826
# A lead of 400 Elo points is odds of 10 to 1.
ELO_OFFSET, ELO_PER_LOGIT = 1000, 400 / math.log(10)
MAX_ITERATIONS = 200


def is_strongly_connected(wins: np.ndarray) -> np.ndarray:
    """Return whether each win matrix in a batch is a strongly connected graph. Only then are its scores finite."""
    adjacency = (wins > 0).astype(np.float32)
    is_connected = np.ones(len(wins), bool)
    for edges in (adjacency, adjacency.transpose(0, 2, 1)):
        reached = np.zeros((*wins.shape[:2], 1), bool)
        reached[:, 0] = True
        while ((expanded := reached | (edges @ reached.astype(np.float32) > 0)) != reached).any():
            reached = expanded
        is_connected &= reached.all((1, 2))
    return is_connected


def _build_information_matrix(weights: np.ndarray) -> np.ndarray:
    """Return the weighted Laplacian plus the constant that fixes the mean score at 0. This overwrites `weights`."""
    degrees = weights.sum(-1)
    matrix = np.subtract(1 / weights.shape[-1], weights, out=weights)
    np.einsum("...ii->...i", matrix)[...] += degrees
    return matrix


def _compute_newton_step(weights: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    step = np.linalg.solve(_build_information_matrix(weights), gradient[..., None])[..., 0]
    # A long step can overshoot into the flat tail of the likelihood.
    return step / np.maximum(1, np.abs(step).max(-1, keepdims=True))


def _compute_covariance(weights: np.ndarray) -> np.ndarray:
    """Return the covariance of mean-zero scores, assuming independent votes. This overwrites `weights`."""
    return np.linalg.inv(_build_information_matrix(weights)) - 1 / len(weights)


def fit_bradley_terry_batch(wins: np.ndarray, initial_scores: np.ndarray, tolerance: float) -> np.ndarray:
    """Fit mean-zero log strengths to a batch of strongly connected win matrices, by Newton's method."""
    vote_counts, win_totals = wins + wins.transpose(0, 2, 1), wins.sum(-1)
    scores = np.tile(initial_scores.astype(wins.dtype), (len(wins), 1))
    for _ in range(MAX_ITERATIONS):
        strength = np.exp(scores)
        probability = strength[:, :, None] / (strength[:, :, None] + strength[:, None, :])
        expected = vote_counts * probability
        gradient = win_totals - expected.sum(-1)
        step = _compute_newton_step(np.multiply(expected, probability.transpose(0, 2, 1), out=expected), gradient)
        scores += step
        if np.abs(step).max() < tolerance:
            break
    return scores - scores.mean(-1, keepdims=True)


def fit_bradley_terry(wins: np.ndarray) -> np.ndarray:
    """Return the mean-zero Bradley-Terry scores of one strongly connected win matrix."""
    return fit_bradley_terry_batch(wins[None], np.zeros(len(wins)), 1e-10)[0]


def compute_bradley_terry_covariance(wins: np.ndarray, scores: np.ndarray) -> np.ndarray:
    probability = 1 / (1 + np.exp(scores - scores[:, None]))
    return _compute_covariance((wins + wins.T) * probability * probability.T)


def _compute_thurstone_terms(wins: np.ndarray, probits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's Fisher information, and the gradient of the log-likelihood."""
    vote_counts, difference = wins + wins.T, (probits[:, None] - probits).clip(-7, 7)
    probability, density = ndtr(difference), np.exp(-(difference**2) / 2) / np.sqrt(2 * np.pi)
    slope = density / (probability * probability.T)
    return vote_counts * density * slope, ((wins - vote_counts * probability) * slope).sum(-1)


def fit_thurstone(wins: np.ndarray) -> np.ndarray:
    """Return Thurstone's case V scores in JOD units, with mean zero. The fit uses Fisher scoring."""
    scores = np.zeros(len(wins))
    for _ in range(MAX_ITERATIONS):
        step = _compute_newton_step(*_compute_thurstone_terms(wins, scores))
        scores += step
        if np.abs(step).max() < 1e-10:
            break
    return JOD_PER_PROBIT * (scores - scores.mean())


def compute_thurstone_covariance(wins: np.ndarray, jod: np.ndarray) -> np.ndarray:
    weights, _ = _compute_thurstone_terms(wins, jod / JOD_PER_PROBIT)
    return JOD_PER_PROBIT**2 * _compute_covariance(weights)


def compute_standard_errors(covariance: np.ndarray, anchor: int | None = None) -> np.ndarray:
    """Return the standard errors of mean-zero scores, or of their differences from the score at index `anchor`."""
    return np.sqrt(np.diag(covariance) if anchor is None else compute_difference_variances(covariance)[anchor])


def compute_difference_variances(covariance: np.ndarray) -> np.ndarray:
    """Return the matrix of the variances of all differences between two scores."""
    variances = np.diag(covariance)
    return np.maximum(variances[:, None] + variances - 2 * covariance, 0)


def convert_to_elo(bt: float) -> float:
    return ELO_OFFSET + ELO_PER_LOGIT * bt
