"""Inequalities between two columns that hold in every real row, such as admission date < discharge date."""

from itertools import permutations
from typing import Literal

import numpy as np
from pydantic import Field

from generation.engine.tuning.tables.columns import Column, StoredModel

# An inequality needs this many rows in which both columns have a value.
MIN_SUPPORTING_ROWS = 5
# A check of this many rows rejects most pairs of columns cheaply.
SCREENING_ROW_COUNT = 200


class Inequality(StoredModel):
    """`low` and `high` are column indices."""

    low: int = Field(ge=0)
    relation: Literal["<", "<=", "="]
    high: int = Field(ge=0)


def find_inequalities(columns: list[Column], values: np.ndarray) -> list[Inequality]:
    inequalities = []
    for low, high in permutations(range(len(columns)), 2):
        if columns[low].kind == "category" or columns[low].kind != columns[high].kind:
            continue
        if (values[:SCREENING_ROW_COUNT, low] > values[:SCREENING_ROW_COUNT, high]).any():
            continue
        differences = values[:, high] - values[:, low]
        differences = differences[~np.isnan(differences)]
        if len(differences) < MIN_SUPPORTING_ROWS or differences.min() < 0:
            continue
        # Columns with disjoint ranges need no correction.
        if np.nanmax(values[:, low]) < np.nanmin(values[:, high]):
            continue
        if differences.any():
            inequalities.append(Inequality(low=low, relation="<" if differences.all() else "<=", high=high))
        elif low < high:
            inequalities.append(Inequality(low=low, relation="=", high=high))
    return inequalities


def enforce_inequalities(columns: list[Column], inequalities: list[Inequality], values: np.ndarray) -> None:
    """Correct `values` in place by changing each violated rule's `high` column. A chain needs one pass per rule."""
    for _ in columns:
        if not sum(_enforce_inequality(columns[rule.high], rule, values) for rule in inequalities):
            return


def _enforce_inequality(column: Column, rule: Inequality, values: np.ndarray) -> int:
    """Return the number of rows that changed."""
    low, high = values[:, rule.low], values[:, rule.high]
    is_violated = (high < low) | (high > low if rule.relation == "=" else (high == low) & (rule.relation == "<"))
    bounds = low[is_violated]
    if rule.relation == "=":
        high[is_violated] = bounds
    elif len(bounds):
        high[is_violated] = _choose_values(column, bounds, high[is_violated], rule.relation == "<")
    return len(bounds)


def _choose_values(column: Column, bounds: np.ndarray, violations: np.ndarray, is_strict: bool) -> np.ndarray:
    """Return values of `column` above `bounds`. They exceed its range only where a bound is at or past its maximum."""
    minimum = column.round_up(np.nextafter(bounds, np.inf) if is_strict else bounds)
    levels = np.sort(column.present_levels)
    if not column.is_continuous:
        return np.maximum(np.append(levels, -np.inf)[np.searchsorted(levels, minimum)], minimum)
    # Reflection at the bound preserves the scale of the differences. Clipping would concentrate them at zero.
    maximum = column.round_values(np.array([max([column.remainder[-1], *levels])]))
    return np.maximum(np.minimum(column.round_up(2 * bounds - violations), maximum), minimum)
