"""Convert the values of every table format to the same text, in categorical columns."""

import json
import re
import unicodedata
from abc import ABC, abstractmethod
from array import array
from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd

from evolgan_core.files.csv import unescape_formula

BATCH_ROW_COUNT = 1024
# From here on, repr writes a float with an exponent, because its last digits are not significant.
MIN_EXPONENT_FORM = 1e16
# JSON can escape half of a surrogate pair, which UTF-8 cannot encode.
SURROGATE = re.compile(r"[\ud800-\udfff]")


class TableReader(ABC):
    names: list[str]
    # The columns that contain lists, objects or binary data.
    nested_indices: Collection[int] = ()
    # What the index of `read_columns` counts.
    row_noun = "row"
    separator = ""
    # Whether the first row of `read_columns` is the header.
    has_header_row = False

    @abstractmethod
    def read_columns(self, indices: Sequence[int]) -> pd.DataFrame:
        """Return categorical columns of text, labelled by `indices`. The frame's index is the one-based row number."""


def format_cell(value: Any) -> str:
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case int():
            return str(value)
        case float():
            # Spreadsheets, and pandas in a column with nulls, store integers as floats.
            is_integer = value.is_integer() and abs(value) < MIN_EXPONENT_FORM
            return str(int(value)) if is_integer else "" if value != value else repr(value)
        case Decimal():
            text = f"{value:f}"
            return text.rstrip("0").rstrip(".") if "." in text else text
        case datetime():
            # Spreadsheets and pandas store a date as its midnight.
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case date() | time():
            return value.isoformat()
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=format_cell)
        case bytes():
            return value.decode(errors="replace")
    return str(value)


def normalise_text(text: str) -> str:
    text = text.strip()
    if not text.isascii():
        text = unicodedata.normalize("NFC", SURROGATE.sub("\ufffd", text))
    return unescape_formula(text) if "'" in text else text


def build_column(texts: Iterable[str], codes: Any) -> pd.Categorical:
    """`codes` are indices into `texts`. Texts that are equal once normalised become one category."""
    normalised_texts = list(map(normalise_text, texts))
    codes_by_text = {text: code for code, text in enumerate(sorted(dict.fromkeys(normalised_texts)))}
    new_codes = np.array([codes_by_text[text] for text in normalised_texts], np.int32)
    return pd.Categorical.from_codes(new_codes[np.asarray(codes)], pd.Index(list(codes_by_text), dtype="str"))


class ColumnBuilder:
    """Stores each distinct text once, and four bytes per cell."""

    def __init__(self) -> None:
        self.codes_by_text: dict[str, int] = {}
        self.codes = array("i")

    def encode_values(self, values: Iterable[Any]) -> list[int]:
        codes = self.codes_by_text
        return [codes.setdefault(value if type(value) is str else format_cell(value), len(codes)) for value in values]

    def append_values(self, values: Iterable[Any]) -> None:
        self.codes.extend(self.encode_values(values))

    def build_column(self) -> pd.Categorical:
        return build_column(self.codes_by_text, self.codes)


def build_frame(rows: Iterable[tuple[int, Sequence[Any]]], indices: Sequence[int]) -> pd.DataFrame:
    """Each of `rows` is its number, and one value for each of `indices`."""
    row_numbers, builders = array("q"), {index: ColumnBuilder() for index in indices}
    for batch in batched(rows, BATCH_ROW_COUNT):
        row_numbers.extend([number for number, _ in batch])
        for builder, values in zip(builders.values(), zip(*(row for _, row in batch), strict=True), strict=True):
            builder.append_values(values)
    return pd.DataFrame({index: builder.build_column() for index, builder in builders.items()}, np.asarray(row_numbers))
