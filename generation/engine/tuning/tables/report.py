"""Compare a table's tuned model with the real rows and with the standard settings. The result is JSON data."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats.contingency import association

from generation.engine.tuning.tables.columns import MAX_LEVELS, Column
from generation.engine.tuning.tables.metrics import (
    TableMetrics,
    average_metrics,
    compute_copy_fraction,
    compute_metrics,
)
from generation.engine.tuning.tables.model import TableModel
from generation.engine.tuning.tables.quantiles import estimate_quantiles
from generation.engine.tuning.tables.splits import TableSplits

# A few extreme rows dominate the metrics of one sample, so the report averages this many samples.
SAMPLE_COUNT = 20
PLOTTED_ROW_COUNT = 20_000
HISTOGRAM_BIN_COUNT = 24
MAX_CATEGORY_BARS = 12
# A histogram spans these quantiles of the real values. Its first and last bins include the tails.
HISTOGRAM_QUANTILES = (0.005, 0.995)


def build_table_report(
    splits: TableSplits,
    tuned_model: TableModel,
    standard_model: TableModel | None,
    seed: int,
    on_step: Callable[[], None],
) -> dict[str, Any]:
    real = np.concatenate([splits.training, splits.validation, splits.test])
    synthetic = tuned_model.sample_values(PLOTTED_ROW_COUNT, seed)
    split_sizes = {name: len(getattr(splits, name)) for name in ("training", "validation", "test")}
    return {
        "rows": {"total": splits.total_row_count} | split_sizes,
        "ids": [column.name for column in splits.id_columns],
        "masked": splits.masked_column_names,
        "measures": {
            "tuned": asdict(evaluate_model(splits, tuned_model, seed, on_step)),
            "standard": standard_model and asdict(evaluate_model(splits, standard_model, seed, on_step)),
            "real": asdict(evaluate_real_rows(splits, seed)),
        },
        "copies": {
            "synthetic": compute_copy_fraction(synthetic, splits.training),
            "real": compute_copy_fraction(splits.test, splits.training),
        },
        "columns": [_describe_column(*parts) for parts in zip(splits.columns, real.T, synthetic.T, strict=True)],
        "correlations": {
            "real": _compute_correlations(splits.columns, real[:PLOTTED_ROW_COUNT]),
            "synthetic": _compute_correlations(splits.columns, synthetic),
        },
    }


def evaluate_model(
    splits: TableSplits, model: TableModel, seed: int, on_step: Callable[[], None] = lambda: None
) -> TableMetrics:
    """Return the mean metrics of SAMPLE_COUNT samples against the test split."""
    metrics = []
    for index in range(SAMPLE_COUNT):
        sample = model.sample_values(len(splits.test), seed * SAMPLE_COUNT + index)
        metrics.append(compute_metrics(splits.columns, splits.test, sample))
        on_step()
    return average_metrics(metrics)


def evaluate_real_rows(splits: TableSplits, seed: int) -> TableMetrics:
    """Return the metrics of resampled training rows, which are those of a perfect generator."""
    rng = np.random.default_rng(seed)
    samples = (rng.choice(splits.training, len(splits.test)) for _ in range(SAMPLE_COUNT))
    return average_metrics([compute_metrics(splits.columns, splits.test, sample) for sample in samples])


def _compute_correlations(columns: list[Column], values: np.ndarray) -> list[list[float | None]]:
    """Return Spearman's correlation, or Cramér's V where either column is categorical. None for a constant column."""
    frame = pd.DataFrame(values)
    matrix = frame.rank().corr().to_numpy(copy=True)
    groups = [
        pd.factorize(frame[index] if column.kind == "category" else np.ceil(10 * frame[index].rank(pct=True)))[0] + 1
        for index, column in enumerate(columns)
    ]
    for first, second in zip(*np.tril_indices(len(columns), -1), strict=True):
        if "category" in (columns[first].kind, columns[second].kind):
            matrix[first, second] = matrix[second, first] = _compute_cramers_v(groups[first], groups[second])
    return [[None if np.isnan(value) else round(value, 3) for value in row] for row in matrix.tolist()]


def _compute_cramers_v(first: np.ndarray, second: np.ndarray) -> float:
    # Renumber the groups by descending frequency, so that clipping merges the rarest.
    first, second = (
        np.argsort(np.argsort(-np.bincount(group)))[group].clip(max=MAX_LEVELS) for group in (first, second)
    )
    width = second.max() + 1
    counts = np.bincount(first * width + second, minlength=(first.max() + 1) * width).reshape(-1, width)
    return association(counts) if min(counts.shape) > 1 else np.nan


def _describe_column(column: Column, real: np.ndarray, synthetic: np.ndarray) -> dict[str, Any]:
    """Return the fraction of rows in each bin. The bins have either `edges` or `labels`."""
    samples = {"real": real, "synthetic": synthetic}
    missing_fractions = {name: float(np.isnan(values).mean()) for name, values in samples.items()}
    present_values = {name: values[~np.isnan(values)] for name, values in samples.items()}
    axis: dict[str, Any]
    if column.is_continuous:
        edges = _compute_histogram_edges(column, present_values["real"])
        bins = {name: np.searchsorted(edges[1:-1], values) for name, values in present_values.items()}
        bin_count, axis = len(edges) - 1, {"edges": edges.tolist()}
    else:
        levels = column.present_levels[: MAX_CATEGORY_BARS if column.kind == "category" else None]
        # get_indexer returns -1 for any other value, which the modulus maps to an extra last bin.
        bins = {
            name: pd.Index(levels).get_indexer(values) % (len(levels) + 1) for name, values in present_values.items()
        }
        labels = [*map(str, column.to_cells(np.array(levels, dtype=float)))]
        if any((indices == len(levels)).any() for indices in bins.values()):
            labels.append("(others)")
        bin_count, axis = len(labels), {"labels": labels}
    fractions = {name: (np.bincount(bins[name], minlength=bin_count) / len(samples[name])).tolist() for name in samples}
    return {"name": column.name, "kind": column.kind, "gaps": missing_fractions, **axis, **fractions}


def _compute_histogram_edges(column: Column, real_values: np.ndarray) -> np.ndarray:
    low, high = estimate_quantiles(real_values, np.array(HISTOGRAM_QUANTILES))
    high = max(high, low + column.step * 10.0**-column.decimals)
    if column.kind != "number" or column.decimals:
        return np.linspace(low, high, HISTOGRAM_BIN_COUNT + 1)
    # An integer width, so that all bins contain equally many integers.
    width = np.ceil((high - low + 1) / HISTOGRAM_BIN_COUNT)
    return np.floor(low) - 0.5 + width * np.arange(np.ceil((high - np.floor(low) + 1) / width) + 1)
