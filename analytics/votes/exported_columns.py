"""Parse the extra columns of an exported votes.csv, so that its report matches the study's results page."""

import numpy as np
import pandas as pd

from analytics.votes.arrays import ComparisonInfo, ConditionInfo
from analytics.votes.winners import TRUE_WORDS, normalise_value
from evolgan_core.errors import UserError

MAX_NUMBER = 1e30
# A file that has all of these is read as an export.
EXPORTED_COLUMNS = (
    *(f"{side}_{factor}" for side in ("left", "right") for factor in ("dataset", "scorer", "budget", "alpha")),
    *("condition_a", "baseline", "primary", "primary_count", "wave", "identical", "score_gain", "response_ms"),
)
# R writes an empty cell as NA.
EMPTY_CELLS = ("", "NA")


def parse_comparison(row: pd.Series, a_on_left: bool, is_primary: bool) -> ComparisonInfo:
    def parse_condition(side: str) -> ConditionInfo:
        budget, alpha = (_parse_number(row[f"{side}_{name}"], f"{side}_{name}") for name in ("budget", "alpha"))
        scorer = "" if row[f"{side}_scorer"] in EMPTY_CELLS else row[f"{side}_scorer"]
        if scorer and not (1 <= budget <= MAX_NUMBER and alpha >= 0):
            raise UserError(
                f"Row {row.name} has a {side}_scorer, so it needs a {side}_budget and a {side}_alpha too.",
                code="incomplete_condition",
            )
        return ConditionInfo(
            row[side],
            row[f"{side}_dataset"],
            scorer,
            int(budget) if np.isfinite(budget) else None,
            None if np.isnan(alpha) else alpha,
            is_baseline=row["baseline"] in (row[side], "both"),
        )

    a, b = map(parse_condition, ("left", "right") if a_on_left else ("right", "left"))
    return ComparisonInfo(a, b, is_primary)


def _parse_number(text: str, column_name: str) -> float:
    try:
        # Exports have no thousands separators, so a comma is a spreadsheet's decimal separator.
        return float("nan" if text in EMPTY_CELLS else text.replace(",", "."))
    except ValueError:
        raise UserError(
            f"The column {column_name} holds {text!r}, which is not a number.", code="invalid_number"
        ) from None


def parse_numbers(column: pd.Series) -> np.ndarray:
    values = np.array([_parse_number(text, str(column.name)) for text in column.cat.categories])
    if (is_too_large := np.abs(values) > MAX_NUMBER).any():
        raise UserError(
            f"The column {column.name} holds {column.cat.categories[is_too_large][0]!r}, which is too large.",
            code="invalid_number",
        )
    return values.astype(np.float32)[column.cat.codes]


def parse_family_size(column: pd.Series, max_size: int) -> int:
    if not 0 <= (size := float(np.nan_to_num(parse_numbers(column)[0]))) <= max_size:
        raise UserError(
            f"The column {column.name} holds {column.iloc[0]!r}, which is not a number of comparisons.",
            code="invalid_number",
        )
    return int(size)


def parse_flags(column: pd.Series) -> np.ndarray:
    return np.array([normalise_value(text) in TRUE_WORDS for text in column.cat.categories])[column.cat.codes]
