"""Describe a table's columns, and convert their cells to and from the networks' representation.

A cell is either one of its column's levels (a category, a frequent number, or missing) or a continuous value. A
continuous value is encoded as a score, the logit of its rank. Scores compress heavy tails, and never decode to a value
outside the real range. With normal scores, whose tails are lighter than a ReLU network's, the generator produces too
many extreme values.
"""

from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy.special import expit, logit

from generation.engine.errors import EngineError
from generation.engine.tuning.tables.quantiles import MIN_GROUP_SIZE, estimate_quantiles

# A numeric column with at most this many distinct values is discrete: each recurring value is a level.
MAX_DISCRETE_VALUES = 20
# Its other values become the nearest level if they are less than this fraction of it, and are continuous otherwise.
MAX_SNAPPED_FRACTION = 0.01
# In other numeric columns, a value is a level if it fills this fraction of the cells, as zero often does.
MIN_LEVEL_FRACTION = 0.2
# All less frequent categories share one choice.
MAX_LEVELS = 64
MAX_DECIMALS = 12
# The sum of squares of larger numbers could overflow.
MAX_MAGNITUDE = 1e60
QUANTILE_COUNT = 513
LOGISTIC_STANDARD_DEVIATION = np.pi / np.sqrt(3)
SCORE_MEAN_ABSOLUTE_DEVIATION = 2 * np.log(2) / LOGISTIC_STANDARD_DEVIATION
SECONDS_PER_DAY = 86_400

TEMPORAL_DTYPES = {"date": "datetime64[ms]", "time": "timedelta64[ms]"}

ColumnKind = Literal["number", "date", "time", "category"]
Probability = Annotated[float, Field(gt=0, le=1)]
BoundedFloat = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]


class StoredModel(BaseModel):
    """A part of a model file. Aliases are the keys in the file."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, extra="forbid", validate_by_name=True, serialize_by_alias=True
    )


class Column(StoredModel):
    """A column's distribution.

    Its values are floats: a number, a date's seconds since 1970, a time's seconds since midnight, a category's index
    in `labels`, or NaN for a missing cell.
    """

    name: str
    kind: ColumnKind
    # In descending order of frequency.
    labels: list[str] = []
    # None stands for a missing cell.
    levels: list[BoundedFloat | None] = Field(max_length=MAX_LEVELS + 1)
    # Describes the values that are not levels: their quantiles at evenly spaced scores from -max_score to max_score,
    # or in a column of categories their counts.
    remainder: list[BoundedFloat] = Field([], alias="rest")
    max_score: float = Field(1, gt=0, lt=10, alias="reach")
    decimals: int = Field(0, ge=0, le=MAX_DECIMALS + 1)
    # Continuous values are multiples of this, such as SECONDS_PER_DAY.
    step: int = Field(1, ge=1, le=SECONDS_PER_DAY)
    # One per choice: each level, and then the remainder if there is one.
    probabilities: list[Probability] = Field(min_length=1, alias="shares")

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if len(self.probabilities) != len(self.levels) + bool(self.remainder):
            raise ValueError("the number of probabilities does not match the levels")
        if self.kind == "category":
            expected_levels = list(range(len(self.labels) - len(self.remainder)))
            if self.present_levels != expected_levels or min(self.remainder, default=1) <= 0:
                raise ValueError("the levels do not match the labels")
            if len(set(self.labels)) < len(self.labels) or len(self.remainder) > len(self.labels):
                raise ValueError("the labels have duplicates, or are too few")
        return self

    @property
    def is_continuous(self) -> bool:
        return self.kind != "category" and bool(self.remainder)

    @property
    def present_levels(self) -> list[float]:
        return [level for level in self.levels if level is not None]

    def to_values(self, cells: pd.Series) -> np.ndarray:
        """An unknown category gets the index `len(labels)`."""
        if self.kind != "category":
            return _to_floats(cells)
        indices = pd.Index(self.labels).get_indexer(cells.astype(str))
        return np.where(cells.isna(), np.nan, np.where(indices < 0, len(self.labels), indices))

    def to_cells(self, values: np.ndarray) -> pd.Series:
        if self.kind == "category":
            return pd.Series(pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), self.labels))
        if self.kind in TEMPORAL_DTYPES:
            return pd.Series(np.round(values * 1000).astype(TEMPORAL_DTYPES[self.kind]))
        is_integer = self.decimals == 0 and not ((np.abs(values) > 2**53) | (values % 1 > 0)).any()
        return pd.Series(values).astype("Int64" if is_integer else float)

    def to_choices(self, values: np.ndarray) -> np.ndarray:
        """Return each value's index in `probabilities`."""
        if not self.remainder:
            values = _snap_to_levels(values, np.array(self.present_levels))
        indices = pd.Index(self.levels, dtype=float).get_indexer(values)
        return np.where(indices < 0, len(self.levels), indices)

    def round_values(self, values: np.ndarray) -> np.ndarray:
        """Round to the nearest value that the column's precision allows."""
        if self.decimals > MAX_DECIMALS:
            return values
        # Adding zero converts -0.0 to 0.0.
        return np.round(values / self.step, self.decimals) * self.step + 0.0

    def round_up(self, values: np.ndarray) -> np.ndarray:
        nearest = self.round_values(values)
        return np.where(nearest < values, self.round_values(nearest + self.step * 10.0**-self.decimals), nearest)

    def decode(self, choices: np.ndarray, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        values = np.array([*self.levels, None], dtype=float)[choices]
        is_remainder = choices == len(self.levels)
        if self.is_continuous:
            quantile_scores = np.linspace(-self.max_score, self.max_score, len(self.remainder))
            values[is_remainder] = self.round_values(np.interp(scores[is_remainder], quantile_scores, self.remainder))
        elif self.remainder:
            probabilities = np.divide(self.remainder, sum(self.remainder))
            rare_indices = rng.choice(len(self.remainder), is_remainder.sum(), p=probabilities)
            values[is_remainder] = len(self.labels) - len(self.remainder) + rare_indices
        return values


def compute_rank_scores(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ties are broken at random, so that the critic cannot recognise real rows by their rounded values."""
    ranks = np.empty(len(values))
    ranks[np.lexsort((rng.random(len(values)), values))] = np.arange(len(values))
    return logit((ranks + 0.5) / len(values)) / LOGISTIC_STANDARD_DEVIATION


def fit_column(name: str, cells: pd.Series) -> Column:
    kind = get_column_kind(cells)
    return _fit_category_column(name, cells) if kind == "category" else _fit_ordered_column(name, kind, cells)


def get_column_kind(cells: pd.Series) -> ColumnKind:
    if pd.api.types.is_datetime64_any_dtype(cells):
        return "date"
    return "time" if pd.api.types.is_timedelta64_dtype(cells) else "number" if is_numeric(cells) else "category"


def is_numeric(cells: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(cells) and not pd.api.types.is_bool_dtype(cells)


def _fit_category_column(name: str, cells: pd.Series) -> Column:
    counts = cells.dropna().astype(str).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    rare_counts = counts.iloc[MAX_LEVELS:].tolist()
    level_counts: dict[Any, int] = dict(enumerate(counts.iloc[:MAX_LEVELS]))
    if missing_count := int(cells.isna().sum()):
        level_counts[None] = missing_count
    return Column(
        name=name,
        kind="category",
        labels=list(counts.index),
        levels=[*level_counts],
        remainder=rare_counts,
        probabilities=_normalise_counts([*level_counts.values(), sum(rare_counts)]),
    )


def _fit_ordered_column(name: str, kind: ColumnKind, cells: pd.Series) -> Column:
    """The result contains no number that belongs to fewer than MIN_GROUP_SIZE rows."""
    values = _to_floats(cells.dropna())
    distinct_values, counts = np.unique(values, return_counts=True)
    # In a short table every column has few distinct values, so they must also recur.
    is_discrete = len(distinct_values) <= min(MAX_DISCRETE_VALUES, len(values) / MIN_GROUP_SIZE)
    levels = distinct_values[counts >= max(MIN_GROUP_SIZE, 0 if is_discrete else MIN_LEVEL_FRACTION * len(cells))]
    continuous_values = values[~np.isin(values, levels)]
    if len(continuous_values) < max(MIN_GROUP_SIZE, MAX_SNAPPED_FRACTION * len(values) if is_discrete else 0):
        values, continuous_values = _snap_to_levels(values, levels), values[:0]
    level_counts: dict[Any, int] = {level: int((values == level).sum()) for level in levels}
    if missing_count := len(cells) - sum(level_counts.values()) - len(continuous_values):
        level_counts[None] = missing_count
    max_score = float(logit(1 - 0.5 / max(2, len(continuous_values)))) / LOGISTIC_STANDARD_DEVIATION
    probabilities = expit(LOGISTIC_STANDARD_DEVIATION * np.linspace(-max_score, max_score, QUANTILE_COUNT))
    temporal_steps = () if kind == "number" else (SECONDS_PER_DAY, 3600, 60)
    return Column(
        name=name,
        kind=kind,
        levels=[*level_counts],
        remainder=estimate_quantiles(continuous_values, probabilities).tolist() if len(continuous_values) else [],
        max_score=max_score,
        decimals=_count_decimals(distinct_values),
        step=next((step for step in temporal_steps if not (distinct_values % step).any()), 1),
        probabilities=_normalise_counts([*level_counts.values(), len(continuous_values)]),
    )


def _snap_to_levels(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Replace each value with the nearest of the sorted `levels`, or with NaN if there is none. NaN stays NaN."""
    if not len(levels):
        return np.full_like(values, np.nan)
    nearest = levels[np.searchsorted((levels[:-1] + levels[1:]) / 2, values)]
    return np.where(np.isnan(values) | np.isin(values, levels), values, nearest)


def _normalise_counts(counts: list[int]) -> list[float]:
    return [count / sum(counts) for count in counts if count]


def _to_floats(cells: pd.Series) -> np.ndarray:
    if dtype := TEMPORAL_DTYPES.get(get_column_kind(cells)):
        return np.where(cells.isna(), np.nan, cells.to_numpy(dtype).astype(np.int64) / 1000)
    numbers = cells.to_numpy(float, na_value=np.nan)
    if (np.abs(numbers) > MAX_MAGNITUDE).any():
        message = f"The column {cells.name} has a number beyond ±{MAX_MAGNITUDE:g}. Leave that cell empty."
        raise EngineError(message, code="number_too_large")
    return numbers


def _count_decimals(numbers: np.ndarray) -> int:
    """Return the number of decimal places that `numbers` need, or MAX_DECIMALS + 1 if they are not rounded."""
    sufficient_counts = (count for count in range(MAX_DECIMALS + 1) if (np.round(numbers, count) == numbers).all())
    return next(sufficient_counts, MAX_DECIMALS + 1)
