"""Reject rows that are not data: units under the header, and totals or a note in the last row.

Training on them would turn numeric columns into categories, widen ranges and add missing values.
"""

import re

import numpy as np
import pandas as pd

from evolgan_core.errors import UserError

TOTAL_LABEL_PATTERN = re.compile(r"(grand )?totals?:?|sum:?", re.I)
NO_UNIT_MARKERS = ("-", "–", "—")
# Fewer numbers than this could add up to the last one by chance.
MIN_ADDEND_COUNT = 5


def check_first_and_last_rows(title: str, texts: pd.DataFrame) -> None:
    """`texts` are the unparsed cells."""
    first_row, last_row = texts.iloc[0], texts.iloc[-1]
    filled_cells = first_row[first_row != ""]
    if len(first_row) > 1 and len(filled_cells) and filled_cells.isin(NO_UNIT_MARKERS).all():
        raise _build_error(title, texts[filled_cells.index[0]], 0, "and no value, as a row of units would")
    unique_cell_columns = [name for name, cell in last_row.items() if cell and (texts[name] == cell).sum() == 1]
    for name in unique_cell_columns:
        if TOTAL_LABEL_PATTERN.fullmatch(last_row[name]):
            raise _build_error(title, texts[name], -1, "as a row of totals would")
    filled_counts = (texts != "").sum(axis=1)
    if unique_cell_columns and filled_counts.iloc[-1] == 1 and filled_counts.iloc[:-1].min() > 2:
        raise _build_error(title, texts[unique_cell_columns[0]], -1, "and nothing else, as a note would")


def check_unparsed_cells(title: str, texts: pd.Series, is_unparsed: pd.Series) -> None:
    """Call this before reading a mostly numeric column as categories. `is_unparsed` marks its other cells."""
    if is_unparsed.sum() == 1 and is_unparsed.iloc[0]:
        raise _build_error(title, texts, 0, "as a row of units would")
    if is_unparsed.sum() == 1 and is_unparsed.iloc[-1]:
        raise _build_error(title, texts, -1, "as a note or a row of totals would")


def check_last_is_not_sum(title: str, texts: pd.Series, numbers: pd.Series) -> None:
    addends, last = numbers.iloc[:-1].dropna(), numbers.iloc[-1]
    has_enough_addends = np.count_nonzero(addends) >= MIN_ADDEND_COUNT
    if has_enough_addends and abs(last) > addends.abs().max() and np.isclose(last, addends.sum()):
        raise _build_error(title, texts, -1, "the sum of those above it, as a row of totals would")


def _build_error(title: str, texts: pd.Series, index: int, reason: str) -> UserError:
    return UserError(
        f"Row {texts.index[index]} of {title} has {texts.iloc[index][:60]!r} in the column {texts.name}, {reason}. "
        "Remove that row, or if it is data, move it among the others.",
        code="non_data_row",
    )
