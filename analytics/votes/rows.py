"""One row per vote: what every layout of table is read into."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from evolgan_core.errors import UserError

MAX_CONDITIONS = 500
MAX_VOTES = 20_000_000


@dataclass(frozen=True)
class VoteRows:
    # Categorical columns. A row of the table is repeated for each of its votes.
    frame: pd.DataFrame
    # The column of `frame` that has each role.
    roles: dict[str, str]
    # The two conditions of each vote, as categoricals.
    left: pd.Series
    right: pd.Series
    # The left condition's score: 1, 0.5 or 0.
    outcomes: np.ndarray
    # Whether `left` and `right` are the sides on which the rater saw the conditions.
    has_sides: bool = False
    is_export: bool = False
    # Whether the votes were derived from absolute ratings, and so are not independent.
    is_derived: bool = False
    notes: list[str] = field(default_factory=list)


def format_row(rows: pd.Series | pd.DataFrame, mask: np.ndarray) -> str:
    """Return "Row 7" or "Record 7" for the first row that `mask` selects. The index is named by the table's noun."""
    return f"{str(rows.index.name).capitalize()} {rows.index[mask.argmax()]}"


def check_condition_count(condition_count: int, source: str) -> None:
    if condition_count > MAX_CONDITIONS:
        raise UserError(
            f"There are {condition_count:,} conditions in {source}, and the limit is {MAX_CONDITIONS}. "
            "A condition is the method that made an image, not the image's name.",
            code="too_many_conditions",
        )
