"""Which scores a win matrix determines: its connected components, and the conditions whose scores are bounded."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

# If the maximum-likelihood scores are infinite, each compared pair gets this pseudocount of wins in each direction.
PRIOR_WINS = 0.5
# A smaller group is too little of a ranking to be scored without the conditions that it omits.
MIN_BOUNDED_COUNT = 5


def count_wins(a: np.ndarray, b: np.ndarray, y: np.ndarray, condition_count: int) -> np.ndarray:
    """Return the matrix of how often each row's condition beat each column's. A tie is half a win each way."""
    flat_indices, shape = a.astype(np.int32) * condition_count + b, (condition_count, condition_count)
    a_wins = np.bincount(flat_indices, y, condition_count**2).reshape(shape)
    return a_wins + (np.bincount(flat_indices, minlength=condition_count**2).reshape(shape) - a_wins).T


def count_votes(wins: np.ndarray) -> np.ndarray:
    """Return each condition's number of votes."""
    return (wins + wins.T).sum(1).round().astype(int)


def find_components(wins: np.ndarray) -> list[np.ndarray]:
    """Return the condition indices of each connected component that has votes."""
    _, labels = connected_components(csr_array(wins), directed=False)
    return [np.flatnonzero(labels == label) for label in np.unique(labels[wins.any(1)])]


def find_bounded_conditions(wins: np.ndarray) -> np.ndarray:
    """Return the mask of the conditions of one component whose differences have finite maximum-likelihood estimates.

    They are the largest strongly connected group, so that a new condition that has won its first votes does not remove
    every other condition's interval. If that group is small or a minority, no condition is bounded.
    """
    _, labels = connected_components(csr_array(wins), connection="strong")
    mask = labels == np.bincount(labels).argmax()
    return mask & (mask.all() or mask.sum() >= max(MIN_BOUNDED_COUNT, len(wins) // 2 + 1))


def build_prior_wins(wins: np.ndarray) -> np.ndarray:
    return PRIOR_WINS * (wins + wins.T > 0)


def fit_component(wins: np.ndarray, is_bounded: np.ndarray, fit: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return finite scores for one component. The bounded conditions get the scores that `fit` gives them alone."""
    if is_bounded.all():
        return fit(wins)
    scores = fit(wins + build_prior_wins(wins) * ~np.outer(is_bounded, is_bounded))
    if is_bounded.any():
        scores -= scores[is_bounded].mean()
        scores[is_bounded] = fit(wins[np.ix_(is_bounded, is_bounded)])
    return scores


def select_member_votes(
    a: np.ndarray, b: np.ndarray, members: np.ndarray, condition_count: int
) -> tuple[np.ndarray | slice, np.ndarray, np.ndarray]:
    """Return the rows of the votes between two of `members`, and their `a` and `b` as indices into `members`."""
    local_indices = np.full(condition_count, -1, np.int32)
    local_indices[members] = np.arange(len(members))
    local_a, local_b = local_indices[a], local_indices[b]
    mask = (local_a >= 0) & (local_b >= 0)
    rows = slice(None) if mask.all() else mask  # A slice avoids copying the arrays.
    return rows, local_a[rows], local_b[rows]


def find_member_index(members: np.ndarray, condition_index: int | None) -> int | None:
    """Return the index of `condition_index` in `members`, or None if it is not one of them."""
    indices = members.tolist()
    return indices.index(condition_index) if condition_index in indices else None
