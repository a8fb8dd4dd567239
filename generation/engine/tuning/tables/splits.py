"""Remove a table's identifying values, describe its columns, and split its rows for a search."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from generation.engine.errors import EngineError
from generation.engine.tuning.tables.categories import select_values_to_replace
from generation.engine.tuning.tables.columns import Column, fit_column, get_column_kind
from generation.engine.tuning.tables.ids import IdColumn, fit_id_column, is_id_column
from generation.engine.tuning.tables.inequalities import Inequality, find_inequalities

MIN_ROW_COUNT = 10
MAX_COLUMN_COUNT = 100
# A longer table is subsampled, since no training reads many more rows than this.
MAX_USED_ROW_COUNT = 500_000
MAX_TOTAL_CHOICE_COUNT = 1_500
# The fitness uses the validation rows. Only the report uses the test rows.
VALIDATION_FRACTION = 0.15
TEST_FRACTION = 0.2
# The one category that replaces all unrecognised values in a column of otherwise ordinary categories.
MASK_LABEL = "(replaced)"


@dataclass(frozen=True)
class TableSplits:
    """Each split has one array column per element of `columns`, which are fitted to the training rows alone."""

    column_names: list[str]
    columns: list[Column]
    id_columns: list[IdColumn]
    # The learned columns in which MASK_LABEL replaces some values.
    masked_column_names: list[str]
    inequalities: list[Inequality]
    total_row_count: int
    training: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def split_table(
    frame: pd.DataFrame, seed: int, id_names: Collection[str] = (), kept_names: Collection[str] = ()
) -> TableSplits:
    """Numbers and dates in `frame` must have their dtypes.

    Columns in `id_names` are replaced, and those in `kept_names` are learned as they are. All others are classified.
    """
    if len(frame) < MIN_ROW_COUNT or not 1 <= frame.shape[1] <= MAX_COLUMN_COUNT:
        raise EngineError(
            f"The table has {len(frame):,} rows and {frame.shape[1]:,} columns. "
            f"A search needs at least {MIN_ROW_COUNT} rows, and accepts at most {MAX_COLUMN_COUNT} columns.",
            code="invalid_table_size",
        )
    frame = frame.rename(columns=str)
    learned_frame, masked_names = _remove_identifying_values(frame, id_names, kept_names)
    shuffled = learned_frame.iloc[np.random.default_rng(seed).permutation(len(frame))[:MAX_USED_ROW_COUNT]]
    test_end = round(TEST_FRACTION * len(shuffled))
    validation_end = test_end + round(VALIDATION_FRACTION * len(shuffled))
    columns = [fit_column(name, shuffled[name].iloc[validation_end:]) for name in shuffled]
    _check_learnable(columns)
    values = np.stack([column.to_values(shuffled[column.name]) for column in columns], axis=1)
    test, validation, training = np.split(values, [test_end, validation_end])
    return TableSplits(
        column_names=list(frame),
        columns=columns,
        id_columns=[fit_id_column(name, frame[name]) for name in frame if name not in learned_frame],
        masked_column_names=masked_names,
        inequalities=find_inequalities(columns, values),
        total_row_count=len(frame),
        training=training,
        validation=validation,
        test=test,
    )


def _remove_identifying_values(
    frame: pd.DataFrame, id_names: Collection[str], kept_names: Collection[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Return the columns to learn, and the names of those in which some values were masked."""
    learned_columns, masked_names = {}, []
    for name, cells in frame.items():
        if name in id_names or (name not in kept_names and is_id_column(name, cells)):
            continue
        if name not in kept_names and get_column_kind(cells) == "category":
            values = [*map(str, cells.dropna().unique())]
            if replaced_values := select_values_to_replace(name, values):
                if replaced_values.issuperset(values):
                    continue
                cells = cells.astype(object).mask(cells.astype(str).isin(replaced_values), MASK_LABEL)
                masked_names.append(name)
        learned_columns[name] = cells
    return pd.DataFrame(learned_columns, frame.index), masked_names


def _check_learnable(columns: list[Column]) -> None:
    if not any(column.is_continuous or len(column.probabilities) > 1 for column in columns):
        raise EngineError(
            "The table has nothing to learn: each column is constant, or is replaced because it could identify "
            "people. Add columns that describe the rows, or keep a column of categories with --category.",
            code="nothing_to_learn",
        )
    if (choice_count := sum(len(column.probabilities) for column in columns)) > MAX_TOTAL_CHOICE_COUNT:
        raise EngineError(
            f"The table's columns have {choice_count:,} frequent values in total, and a search accepts "
            f"{MAX_TOTAL_CHOICE_COUNT:,}. Remove the columns with the most categories.",
            code="too_many_categories",
        )
