"""Read a user's table into typed columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from evolgan_core.errors import UserError
from evolgan_core.files.csv import unescape_formula
from evolgan_core.files.table_formats.cells import format_cell
from evolgan_core.files.tables import Table, normalise_column_name, open_table
from generation.engine.tuning.tables.columns import MAX_DISCRETE_VALUES
from generation.engine.tuning.tables.personal import split_words
from generation.engine.tuning.tables.splits import MAX_COLUMN_COUNT, TableSplits, split_table
from generation.tuning import cells
from generation.tuning.row_validation import check_first_and_last_rows, check_last_is_not_sum, check_unparsed_cells

MAX_TABLE_BYTES = 256 * 2**20
# If this fraction of a column's cells are numbers, or dates, the other cells are errors.
MIN_PARSED_FRACTION = 0.9
# A column is parsed as dates only if a sample of this many texts contains one.
DATE_SAMPLE_SIZE = 50
BIRTH_WORDS = {"born", "birth", "birthday", "birthdate", "dob", "dateofbirth"}
# A date with a two-digit year may be this far in the future, as an expiry date is.
MAX_YEARS_AHEAD = 10

# A column's parsed distinct texts, by decimal mark or by date order.
Interpretations = dict[str, pd.Series]


@dataclass(frozen=True)
class ParseOptions:
    """Resolves what the file leaves ambiguous. The field names are also form fields and keys in `Tuning.config`."""

    # Columns to replace, and columns to keep as text.
    ids: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    # Further texts that mark a missing cell.
    missing: list[str] = field(default_factory=list)
    # Keys of cells.DECIMAL_MARKS and cells.DATE_ORDERS.
    decimal: str = ""
    dates: str = ""
    # Columns of amounts that look like ids.
    numbers: list[str] = field(default_factory=list)

    @classmethod
    def from_mapping(cls, options: Mapping[str, Any]) -> Self:
        """Ignore the keys of `options` that are not fields."""
        return cls(**{option.name: options[option.name] for option in fields(cls)})


def read_splits(
    path: Path, seed: int, options: ParseOptions, title: str = "", max_bytes: int = MAX_TABLE_BYTES
) -> TableSplits:
    frame = read_frame(path, options, title, max_bytes)
    kept_names = _resolve_column_names(frame, options, "categories") + _resolve_column_names(frame, options, "numbers")
    return split_table(frame, seed, _resolve_column_names(frame, options, "ids"), kept_names)


def read_frame(path: Path, options: ParseOptions, title: str = "", max_bytes: int = MAX_TABLE_BYTES) -> pd.DataFrame:
    """Return numbers as floats, dates and times with their dtypes, and all other columns as categories."""
    table = open_table(path, title=title, max_bytes=max_bytes)
    if sum(map(bool, table.names)) > MAX_COLUMN_COUNT:
        message = f"{table.title} has more than {MAX_COLUMN_COUNT} columns. Remove some."
        raise UserError(message, code="invalid_table_size")
    if nested_names := list(filter(table.is_nested, table.names)):
        message = f"The column {nested_names[0][:60]!r} of {table.title} has lists, objects or binary data. Remove it."
        raise UserError(message, code="nested_value")
    texts = _apply_header(table, table.read_all())
    _check_separator(table, texts)
    category_names = _resolve_column_names(texts, options, "categories")
    id_names = _resolve_column_names(texts, options, "ids")
    check_first_and_last_rows(table.title, texts.drop(columns=category_names))
    parsers = [_ColumnParser(table, texts[name], options) for name in texts if name not in category_names]
    decimal_marks = _infer_format(
        options.decimal, [parser.numbers for parser in parsers if not parser.has_typed_numbers]
    )
    date_orders = _infer_format(options.dates, [parser.dates for parser in parsers])
    parsed = {parser.name: parser.parse(decimal_marks, date_orders, parser.name in id_names) for parser in parsers}
    frame = pd.DataFrame(
        {name: parsed[name] if name in parsed else _to_categories(texts[name], options) for name in texts}
    )
    # pandas writes 0, 1, 2 and so on as the header of unnamed columns.
    has_default_header = list(texts) == [*map(str, range(len(parsers)))]
    if parsers and all(parser.is_header_a_value() for parser in parsers) and not has_default_header:
        message = f"The first row of {table.title} holds values. Add a row above it that names the columns."
        raise UserError(message, code="missing_header")
    return frame


class _ColumnParser:
    """Parses a column's distinct texts in every format, and retains the formats that parse the most cells."""

    def __init__(self, table: Table, column: pd.Series, options: ParseOptions) -> None:
        self.table, self.column, self.name, self.options = table, column, str(column.name), options
        all_texts = pd.Series(column.cat.categories, dtype=object)
        is_missing = all_texts.str.lower().isin(cells.MISSING_MARKERS) | all_texts.isin(options.missing)
        self.texts = texts = all_texts[~is_missing]
        self.counts = pd.Series(np.bincount(column.cat.codes, minlength=len(all_texts)))[texts.index]
        self.numbers: Interpretations = {}
        self.dates: Interpretations = {}
        self.has_typed_numbers = False
        if not (texts.str.fullmatch(cells.CODE_PATTERN).any() or texts.str.fullmatch(cells.COMPACT_DATE_PATTERN).all()):
            decimal_marks = [options.decimal] if options.decimal else list(cells.DECIMAL_MARKS)
            # The reader writes the typed numbers of other formats with a point, whatever the text cells use.
            if not table.separator and all(map(_is_formatted_number, texts)):
                decimal_marks, self.has_typed_numbers = ["point"], True
            self.numbers = self._select_best({mark: cells.parse_numbers(texts, mark) for mark in decimal_marks})
        sample = texts.iloc[:: 1 + len(texts) // DATE_SAMPLE_SIZE]
        if self.numbers or cells.are_seasons(sample):
            return
        date_orders = [options.dates] if options.dates else cells.DATE_ORDERS
        if any(cells.parse_dates(sample, order).notna().any() for order in date_orders):
            self.dates = self._select_best({order: cells.parse_dates(texts, order) for order in date_orders})
        elif cells.parse_times(sample).notna().any():
            self.dates = self._select_best(dict.fromkeys(date_orders, cells.parse_times(texts)))

    def parse(self, decimal_marks: set[str], date_orders: set[str], is_id: bool) -> pd.Series:
        """Return the typed column. `decimal_marks` and `date_orders` have the whole file's format, if it is known."""
        if not (interpretations := self.numbers or self.dates):
            return _to_categories(self.column, self.options)
        formats = (decimal_marks if self.numbers else date_orders) & interpretations.keys()
        if self.numbers and not formats and (self.table.separator == "," or self._has_only_points()):
            formats = {"point"} & interpretations.keys()
        values, *alternatives = (interpretations[name] for name in formats or interpretations)
        if values.isna().any():
            if not is_id:
                self._check_usable_as_categories(values)
            return _to_categories(self.column, self.options)
        if alternatives and (is_ambiguous := values != alternatives[0]).any():
            choices = (
                "--decimal point or --decimal comma" if self.numbers else "--dates day-first or --dates month-first"
            )
            message = (
                f"{self._describe_first_cell(is_ambiguous)}, which can be read in two ways. Say which with {choices}."
            )
            raise UserError(message, code="ambiguous_format")
        if pd.api.types.is_datetime64_any_dtype(values):
            values = self._resolve_centuries(values)
        row_values = values.reindex(self.column.cat.codes).set_axis(self.column.index)
        if self.numbers:
            check_last_is_not_sum(self.table.title, self.column, row_values)
        return row_values

    def is_header_a_value(self) -> bool:
        header = pd.Series([self.name], dtype=object)
        parsed_headers = [cells.parse_numbers(header, mark) for mark in self.numbers]
        parsed_headers += [cells.parse_dates(header, order) for order in self.dates]
        return any(value.notna().all() for value in parsed_headers) or bool((self.texts == self.name).any())

    def _check_usable_as_categories(self, values: pd.Series) -> None:
        """A column with unparsed cells is categorical only if it has few distinct values, such as 1, 2 and 3+."""
        if values.nunique() > MAX_DISCRETE_VALUES:
            raise UserError(
                f"{self._describe_first_cell(values.isna())}, among {'numbers' if self.numbers else 'dates'}. "
                "Correct it or remove its row, or declare it a missing value with --missing, or read the column as "
                "categories with --category.",
                code="unparsed_cell",
            )
        check_unparsed_cells(self.table.title, self.column, self.column.isin(self.texts[values.isna()]))

    def _resolve_centuries(self, dates: pd.Series) -> pd.Series:
        """Two-digit years were parsed as 1969 to 2068, which puts earlier dates in the future."""
        now, has_short_year = pd.Timestamp.now(), ~self.texts.str.contains(r"(?<![+.])\d{4}")
        if BIRTH_WORDS.intersection(split_words(self.name)):
            return dates.mask(has_short_year & (dates > now), dates - pd.DateOffset(years=100))
        if (is_ambiguous := has_short_year & (dates > now + pd.DateOffset(years=MAX_YEARS_AHEAD))).any():
            raise UserError(
                f"{self._describe_first_cell(is_ambiguous)}, whose century is unclear. "
                "Write its years with four digits.",
                code="ambiguous_century",
            )
        return dates

    def _select_best(self, interpretations: Interpretations) -> Interpretations:
        parsed_counts = {name: self.counts[values.notna()].sum() for name, values in interpretations.items()}
        threshold = max(*parsed_counts.values(), MIN_PARSED_FRACTION * self.counts.sum(), 1)
        return {name: values for name, values in interpretations.items() if parsed_counts[name] >= threshold}

    def _has_only_points(self) -> bool:
        # Spreadsheets that separate cells with semicolons use the point as a thousands separator.
        return self.table.separator != ";" and not self.texts.str.contains(",").any()

    def _describe_first_cell(self, is_selected: pd.Series) -> str:
        row_number = self.column.isin(self.texts[is_selected]).idxmax()
        location = f"{self.table.describe_row(row_number).capitalize()} of {self.table.title}"
        return f"{location} has {self.column[row_number][:60]!r} in the column {self.name}"


def _is_formatted_number(text: str) -> bool:
    try:
        return format_cell(float(text)) == text
    except ValueError:
        return False


def _check_separator(table: Table, texts: pd.DataFrame) -> None:
    """Reject a single column whose header and rows have the same number of words: it is separated by spaces."""
    if table.separator and texts.shape[1] == 1 and (word_count := len(texts.columns[0].split())) > 1:
        word_counts = pd.Series(texts.iloc[:, 0].cat.categories).str.split().str.len()
        if (word_counts == word_count).mean() >= MIN_PARSED_FRACTION:
            message = f"The separator in {table.title} is a space. Use commas, semicolons, tabs or bars."
            raise UserError(message, code="unsupported_separator")


def _infer_format(option: str, columns: list[Interpretations]) -> set[str]:
    """Return the format that `option` names or that all unambiguous `columns` share, or else an empty set."""
    formats = {option} if option else {name for column in columns if len(column) == 1 for name in column}
    return formats if len(formats) == 1 else set()


def _to_categories(column: pd.Series, options: ParseOptions) -> pd.Series:
    return column.cat.remove_categories(column.cat.categories.intersection(["", *options.missing]))


def _apply_header(table: Table, texts: pd.DataFrame) -> pd.DataFrame:
    if texts.empty:
        raise UserError(f"{table.title} has a header and no rows.", code="invalid_table_size")
    # A spreadsheet may save empty columns beside the table.
    indices = [index for index, name in enumerate(table.names) if name or (texts[index] != "").any()]
    names = [
        unescape_formula(table.names[index]) or ("" if index == indices[0] else f"column {index + 1}")
        for index in indices
    ]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise UserError(
            f"{table.title} has several columns called {duplicates[0][:60]!r}. Give each column a unique name.",
            code="duplicate_column",
        )
    return texts[indices].set_axis(names, axis=1)


def _resolve_column_names(frame: pd.DataFrame, options: ParseOptions, option_name: str) -> list[str]:
    """Return the columns that the option lists, as `frame` spells them."""
    requested_names = getattr(options, option_name)
    names_by_key = {normalise_column_name(name): name for name in frame}
    if unknown_names := [name for name in requested_names if normalise_column_name(name) not in names_by_key]:
        message = f"The table has no column {unknown_names[0]!r}. Its columns are {', '.join(filter(None, frame))}."
        raise UserError(message, path=(option_name,), code="unknown_column")
    return [names_by_key[normalise_column_name(name)] for name in requested_names]
