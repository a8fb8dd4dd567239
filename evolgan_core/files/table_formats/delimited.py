"""Read a CSV file as spreadsheets save it: with any common separator, a title above the header, or empty rows."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import IO

import pandas as pd

from evolgan_core.errors import UserError
from evolgan_core.files.quotes import escape_literal_quotes
from evolgan_core.files.table_formats.cells import TableReader, build_column
from evolgan_core.files.table_formats.headers import MAX_HEADER_SEARCH_LINES, HeaderCandidate, select_header
from evolgan_core.files.table_formats.source import CHUNK_BYTES, TableSource

SEPARATORS = ",;\t|"
MAX_LINE_LENGTH = 2**17


class DelimitedReader(TableReader):
    has_header_row = True

    def __init__(self, source: TableSource, expected: Collection[str]) -> None:
        self.source, self.header_line = source, 0
        with self._open_at_header() as file:
            first_lines = list(islice(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), MAX_HEADER_SEARCH_LINES))
            if any("\0" in line for line in first_lines):
                raise UnicodeError
            candidates = [
                HeaderCandidate(line_index, names, separator)
                for line_index, line in enumerate(first_lines)
                for separator in SEPARATORS
                for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
                if any(names := [cell.strip() for cell in cells])
            ]
        if not candidates:
            raise UserError(f"{source.title} is empty.", code="empty")
        self.header_line, self.names, self.separator = select_header(candidates, expected)

    def read_columns(self, indices: Sequence[int]) -> pd.DataFrame:
        # Other columns are still parsed, so that a row with too many cells is detected, but take one byte per cell.
        dtypes = {
            index: _choose_text_dtype(name) if index in indices else "S1" for index, name in enumerate(self.names)
        }
        with self._open_at_header() as file:
            has_quotes = any('"' in chunk for chunk in iter(lambda: file.read(CHUNK_BYTES), ""))
        with self._open_at_header() as file:
            raw_frame = pd.read_csv(
                self._escape_literal_quotes(file) if has_quotes else file,
                sep=self.separator,
                header=None,
                dtype=dtypes,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
        if raw_frame.shape[1] != len(self.names):
            raise UserError(
                f"The header of {self.source.title} has a quote or a line break that makes its cell boundaries "
                "ambiguous.",
                code="malformed",
            )
        columns = {index: raw_frame[index].astype("category").cat for index in indices}
        return pd.DataFrame(
            {index: build_column(column.categories.tolist(), column.codes) for index, column in columns.items()},
            raw_frame.index + self.header_line + 1,
        )

    @contextmanager
    def _open_at_header(self) -> Iterator[IO[str]]:
        try:
            with self.source.open_text() as file:
                for _ in range(self.header_line):
                    file.readline()
                yield file
        except (pd.errors.ParserError, pd.errors.EmptyDataError, csv.Error) as error:
            detail = str(error).rpartition("error: ")[2].strip()
            raise UserError(
                f"{self.source.title} is not a regular table ({detail}, counting from the header). "
                "A cell that contains the separator or a quote needs quotes around it.",
                code="malformed",
            ) from error

    def _escape_literal_quotes(self, file: IO[str]) -> IO[bytes]:
        content = file.read().encode()
        return io.BytesIO(
            escape_literal_quotes(content, self.separator, len(self.names), self.source.title, self.header_line + 1)
        )


def _choose_text_dtype(name: str) -> str:
    """From 3.1, pandas converts categories to numbers or booleans if all parse as such, including the header's cell."""
    try:
        float(name)
    except ValueError:
        return "object" if name.lower() in ("true", "false") else "category"
    return "object"
