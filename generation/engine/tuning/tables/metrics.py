"""The thesis's three metrics of a synthetic table, and the fraction of its rows that are copies."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd
from scipy import stats

from generation.engine.tuning.tables.columns import Column

# The assumed real count of a value that only the synthetic table has. Near zero, one such value would fail its column.
UNSEEN_VALUE_COUNT = 0.5


@dataclass(frozen=True)
class TableMetrics:
    """The field names are keys of report.json."""

    # Both distances are in the table's units, and lower is better. They are None if it has no numeric column.
    summary_distance: float | None
    # From 0 to 1, and higher is better.
    shape_score: float
    covariance_distance: float | None


def compute_metrics(columns: Sequence[Column], real: np.ndarray, synthetic: np.ndarray) -> TableMetrics:
    """`real` and `synthetic` should have the same length, since the summary statistics include counts and extremes."""
    column_scores = [
        (_compute_ks_score if column.is_continuous else _compute_chi_squared_score)(real[:, index], synthetic[:, index])
        for index, column in enumerate(columns)
    ]
    shape_score = float(np.mean(column_scores))
    numeric_indices = [index for index, column in enumerate(columns) if column.kind == "number"]
    if not numeric_indices:
        return TableMetrics(None, shape_score, None)
    real_frame, synthetic_frame = (pd.DataFrame(values[:, numeric_indices]) for values in (real, synthetic))
    return TableMetrics(
        summary_distance=_compute_norm(real_frame.describe() - synthetic_frame.describe()),
        shape_score=shape_score,
        covariance_distance=_compute_norm(real_frame.cov() - synthetic_frame.cov()),
    )


def average_metrics(samples: Sequence[TableMetrics]) -> TableMetrics:
    summary, shape, covariance = np.array([astuple(metrics) for metrics in samples], dtype=float).mean(0).tolist()
    return TableMetrics(None, shape, None) if np.isnan(summary) else TableMetrics(summary, shape, covariance)


def compute_copy_fraction(rows: np.ndarray, training_rows: np.ndarray) -> float:
    """Return the fraction of `rows` that equal one of `training_rows` in every column."""
    # Adding zero converts -0.0 to 0.0.
    hashes, training_hashes = (
        pd.util.hash_pandas_object(pd.DataFrame(values + 0.0), index=False) for values in (rows, training_rows)
    )
    return float(hashes.isin(training_hashes).mean())


def _compute_ks_score(real: np.ndarray, synthetic: np.ndarray) -> float:
    """Return 1 minus the Kolmogorov-Smirnov statistic."""
    real, synthetic = (np.sort(values[~np.isnan(values)]) for values in (real, synthetic))
    if not (len(real) and len(synthetic)):
        return float(len(real) == len(synthetic))
    points = np.concatenate([real, synthetic])
    real_cdf, synthetic_cdf = (np.searchsorted(values, points, "right") / len(values) for values in (real, synthetic))
    return 1 - float(np.abs(real_cdf - synthetic_cdf).max())


def _compute_chi_squared_score(real: np.ndarray, synthetic: np.ndarray) -> float:
    """Return the p-value on relative frequencies instead of counts, as SDMetrics's CSTest did."""
    expected, observed = (pd.Series(values).value_counts(normalize=True, dropna=False) for values in (real, synthetic))
    expected, observed = expected.align(observed)
    expected, observed = expected.fillna(UNSEEN_VALUE_COUNT / len(real)), observed.fillna(0)
    statistic = ((observed - expected) ** 2 / expected).sum()
    return float(stats.chi2.sf(statistic, len(expected) - 1)) if len(expected) > 1 else 1.0


def _compute_norm(differences: pd.DataFrame) -> float:
    return float(np.sqrt(np.nansum(differences.to_numpy() ** 2)))
