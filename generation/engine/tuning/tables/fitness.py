"""The fitness of synthetic rows: a Kullback-Leibler score against held-out real rows."""

from collections.abc import Sequence

import numpy as np

from generation.engine.tuning.tables.columns import Column

# Single columns use narrow bins, and narrower ones in their tails. Pairs use wide bins, to keep enough rows in each.
TAIL_QUANTILES = (0.001, 0.003, 0.01, 0.025)
COLUMN_QUANTILES = (*TAIL_QUANTILES, *np.linspace(0.05, 0.95, 19), *(1 - np.array(TAIL_QUANTILES[::-1])))
PAIR_QUANTILES = tuple(np.linspace(0.125, 0.875, 7))
# In pairs, all less frequent categories share one bin.
MAX_PAIR_CATEGORIES = 16
# Added to every bin, in units of real rows, so that an empty bin has a large but finite divergence.
PSEUDO_COUNT = 0.5
# Good runs differ several times as much in their pairs as in their columns. Unweighted, the pairs alone would decide.
COLUMN_WEIGHT = 5


class FitnessFunction:
    """Computes 1 / (1 + KL), from 0 to 1, where higher is better.

    KL is the weighted mean divergence of the columns plus the mean divergence of all pairs of columns. Each divergence
    is symmetric, so it penalises both missing modes and implausible rows.
    """

    def __init__(self, columns: Sequence[Column], held_out_values: np.ndarray) -> None:
        self.row_count = len(held_out_values)
        column_values = list(zip(columns, held_out_values.T, strict=True))
        self.column_edges = [_compute_edges(column, values, COLUMN_QUANTILES) for column, values in column_values]
        self.pair_edges = [
            _compute_edges(column, values, PAIR_QUANTILES, MAX_PAIR_CATEGORIES) for column, values in column_values
        ]
        self.real_histograms = self._compute_histograms(held_out_values)

    def __call__(self, values: np.ndarray) -> float:
        terms = zip((COLUMN_WEIGHT, 1), self.real_histograms, self._compute_histograms(values), strict=True)
        divergence = sum(
            weight * np.mean([self._compute_divergence(p, q) for p, q in zip(real, synthetic, strict=True)])
            for weight, real, synthetic in terms
            if real
        )
        return float(1 / (1 + divergence))

    def _compute_histograms(self, values: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return the normalised histogram of each column, and of each pair of columns."""
        column_bins, pair_bins = (
            [(_assign_bins(edges, column), len(edges) + 2) for edges, column in zip(all_edges, values.T, strict=True)]
            for all_edges in (self.column_edges, self.pair_edges)
        )
        column_histograms = [np.bincount(bins, minlength=bin_count) / len(values) for bins, bin_count in column_bins]
        pair_histograms = [
            np.bincount(first * width + second, minlength=height * width) / len(values)
            for index, (first, height) in enumerate(pair_bins)
            for second, width in pair_bins[:index]
        ]
        return column_histograms, pair_histograms

    def _compute_divergence(self, real: np.ndarray, synthetic: np.ndarray) -> float:
        p, q = (histogram * self.row_count + PSEUDO_COUNT for histogram in (real, synthetic))
        return float(((p - q) * np.log(p / q)).sum() / (2 * self.row_count))


def _compute_edges(
    column: Column, values: np.ndarray, quantiles: Sequence[float], max_categories: int | None = None
) -> np.ndarray:
    """Return the inclusive upper edge of each bin."""
    if column.kind == "category":
        return np.arange(min(len(column.levels), max_categories or len(column.levels)))
    present_values = values[~np.isnan(values)]
    edges = np.quantile(present_values, quantiles, method="lower") if len(present_values) else present_values
    # Each level gets its own bin.
    levels = np.array(column.present_levels)
    return np.unique(np.concatenate([edges, levels, np.nextafter(levels, -np.inf) if column.is_continuous else []]))


def _assign_bins(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
