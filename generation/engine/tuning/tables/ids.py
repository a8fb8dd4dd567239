"""Columns that identify rows or people. They are not learned: synthetic rows get new ids that no real row has."""

import re

import numpy as np
import pandas as pd
from pydantic import Field

from generation.engine.errors import EngineError
from generation.engine.tuning.tables.columns import (
    MAX_DISCRETE_VALUES,
    MAX_LEVELS,
    TEMPORAL_DTYPES,
    StoredModel,
    get_column_kind,
    is_numeric,
)
from generation.engine.tuning.tables.personal import (
    MIN_DISTINCT_COUNT,
    is_personal_number,
    is_personal_text,
    split_words,
)

ID_HEADER_PATTERN = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key)$|^(index|row|unnamed.*|)$)|[a-z](Id|ID)$")
MAX_EXACT_INTEGER = 2**53
# A duration or a date in an unknown format, or an amount with its unit or currency.
QUANTITY_PATTERN = r".{0,20}\d[:/年]\d.{0,30}|(?:USD|EUR|GBP|JPY|CHF) ?[\d.,]+|[\d.,]+ ?[^\W\d]{1,4}"
QUANTITY_WORDS = {
    *("amount", "revenue", "sales", "price", "cost", "value", "income", "salary", "profit", "budget", "balance"),
    *("assets", "cap", "gdp", "total", "population", "count", "size", "bytes", "volume", "usd", "eur"),
    *("time", "timestamp", "ts", "unix", "epoch", "date", "created", "updated", "at", "seconds", "ms"),
}


class IdColumn(StoredModel):
    name: str
    # With an empty prefix, the ids are integers.
    prefix: str = ""
    first_id: int = Field(1, ge=-MAX_EXACT_INTEGER, le=MAX_EXACT_INTEGER, alias="first")

    def generate_cells(self, start_index: int, row_count: int) -> pd.Series:
        numbers = pd.Series(np.arange(row_count) + self.first_id + start_index)
        return self.prefix + numbers.astype(str) if self.prefix else numbers


def is_id_column(name: str, cells: pd.Series) -> bool:
    """Whether the column is recognisably one of identifiers. Raise if it could also be one of quantities."""
    present_cells, kind = cells.dropna(), get_column_kind(cells)
    if kind in TEMPORAL_DTYPES or present_cells.empty or (kind == "number" and not _are_integers(present_cells)):
        return False
    counts = present_cells.value_counts()
    counts = counts[counts > 0]
    distinct_count, singleton_count = len(counts), int((counts == 1).sum())
    if (
        is_personal_number(name, present_cells)
        if kind == "number"
        else is_personal_text(name, [*map(str, counts.index)])
    ):
        return True
    if distinct_count < MIN_DISTINCT_COUNT:
        return False
    is_nearly_unique = distinct_count >= 0.9 * len(present_cells) or distinct_count > max(
        MAX_LEVELS, len(present_cells) / 2
    )
    has_id_header = bool(ID_HEADER_PATTERN.search(name)) and (is_nearly_unique or distinct_count > MAX_LEVELS)
    if kind == "category":
        # Only some rows may have a name or an address, while the others share a placeholder.
        is_rarely_repeated = is_nearly_unique or singleton_count > max(MAX_DISCRETE_VALUES, 0.8 * distinct_count)
        if is_rarely_repeated and not has_id_header:
            _check_not_quantities(name, present_cells)
        return has_id_header or is_rarely_repeated
    numbers = present_cells.to_numpy(float)
    is_consecutive = distinct_count == len(cells) and np.ptp(numbers) == distinct_count - 1
    if has_id_header or (is_consecutive and (distinct_count > 100 or numbers.min() <= 1)):
        return True
    # Account and telephone numbers are long and of one length, but so are some amounts and Unix times.
    has_one_length = numbers.min() >= 1e8 and np.ptp(np.log10(numbers).astype(int)) == 0
    if has_one_length and QUANTITY_WORDS.isdisjoint(split_words(name)):
        raise EngineError(
            f"The column {name} has long numbers of one length, which could be ids or amounts. "
            f"If they identify people, give --id {name}. Otherwise give --number {name}.",
            code="ambiguous_column",
        )
    return False


def fit_id_column(name: str, cells: pd.Series) -> IdColumn:
    present_cells = cells.dropna()
    if is_numeric(cells) and len(present_cells) and _are_integers(present_cells) and present_cells.abs().max() < 1e15:
        # The next power of ten, since the successor of the largest real id would disclose that id.
        return IdColumn(name=name, first_id=10 ** len(str(abs(int(present_cells.max())))))
    prefix, real_ids = "synthetic-", present_cells.astype(str)
    while real_ids.str.startswith(prefix).any():
        prefix = "re" + prefix
    return IdColumn(name=name, prefix=prefix)


def _check_not_quantities(name: str, cells: pd.Series) -> None:
    if cells.astype(str).str.fullmatch(QUANTITY_PATTERN).mean() >= 0.9:
        raise EngineError(
            f"The column {name} has values such as {str(cells.iloc[0])[:40]!r}, which are not read as numbers, "
            f"dates or times. Write them as plain numbers or in ISO 8601, or give --id {name} to replace them.",
            code="unknown_quantity_format",
        )


def _are_integers(numbers: pd.Series) -> bool:
    return bool((numbers.abs() < MAX_EXACT_INTEGER).all() and (numbers % 1 == 0).all())
