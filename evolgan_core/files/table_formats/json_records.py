"""Read JSON and JSONL. A list and a JSONL file are streamed, so only one record at a time is in memory."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import pandas as pd

from evolgan_core.errors import UserError
from evolgan_core.files.table_formats.cells import TableReader, build_frame, format_cell, normalise_text
from evolgan_core.files.table_formats.headers import count_expected_names
from evolgan_core.files.table_formats.source import MAX_COLUMNS, MAX_ROWS, TableSource

# The columns of an object keyed by id: its keys, and those of its values that are not objects.
KEY_COLUMN, VALUE_COLUMN = "_key", "_value"
# In characters, for whatever is parsed at once: a line, an item of a list, or a top-level object.
MAX_VALUE_LENGTH = 64 * 2**20
CHUNK_LENGTH = 2**20
WHITESPACE = re.compile(r"\s*")
ITEM_END = re.compile(r"\s*([,\]])")

type NumberedValues = Iterator[tuple[int, Any]]


class JsonReader(TableReader):
    def __init__(self, source: TableSource, expected: Collection[str]) -> None:
        self.source, self.expected = source, expected
        with source.open_text() as file:
            self.is_list, self.is_jsonl = _detect_layout(file)
        self.row_noun = "line" if self.is_jsonl else "record"
        # Any record may add a key, so the names take a pass over the whole file.
        keys, nested_keys, self.row_count = dict[str, Any](), set[str](), 0
        with self._open_records(json.JSONDecoder(object_pairs_hook=self._build_object)) as records:
            for _, record in records:
                keys |= record
                self.row_count += 1
                if not {list, dict}.isdisjoint(map(type, record.values())):
                    nested_keys.update(key for key, value in record.items() if type(value) in (list, dict))
                if len(keys) > MAX_COLUMNS or self.row_count > MAX_ROWS:
                    source.check_shape(self.row_count, len(keys))
        if not keys:
            raise UserError(f"{source.title} is empty.", code="empty")
        self.keys, self.names = list(keys), list(map(normalise_text, keys))
        self.nested_indices = {index for index, key in enumerate(keys) if key in nested_keys}

    def read_columns(self, indices: Sequence[int]) -> pd.DataFrame:
        self.source.check_shape(self.row_count, len(indices))
        keys = [self.keys[index] for index in indices]
        with self._open_records(json.JSONDecoder()) as records:
            return build_frame(((number, list(map(record.get, keys))) for number, record in records), indices)

    @contextmanager
    def _open_records(self, decoder: json.JSONDecoder) -> Iterator[NumberedValues]:
        self.row_number = 0
        try:
            with self.source.open_text() as file:
                iter_values = (
                    self._iter_lines if self.is_jsonl else self._iter_list if self.is_list else self._iter_object
                )
                yield self._iter_records(iter_values(file, decoder))
        except RecursionError:
            raise UserError(f"{self._describe_position()} is nested too deeply.", code="too_deep") from None
        except UserError:
            raise
        except ValueError as error:
            message = f"{self._describe_position()} has a number with too many digits. Put quotes around it."
            raise UserError(message, code="malformed") from error

    def _iter_records(self, values: NumberedValues) -> NumberedValues:
        """In a list of lists, the first one is the header."""
        header: list[str] | None = None
        for index, (number, value) in enumerate(values):
            if type(value) is dict and header is None:
                yield number, value
            elif type(value) is list and index == 0:
                header = list(map(format_cell, value))
                self._build_object([(name, column_index) for column_index, name in enumerate(header)])
            elif type(value) is list and header is not None and len(value) == len(header):
                yield number, dict(zip(header, value, strict=True))
            elif value is not None:
                expected_type = "an object" if header is None else f"a list of {len(header)} values, like the header"
                message = f"{self.row_noun.capitalize()} {number:,} of {self.source.title} is not {expected_type}."
                raise UserError(message, code="malformed")

    def _iter_lines(self, file: IO[str], decoder: json.JSONDecoder) -> NumberedValues:
        for self.row_number, line in enumerate(iter(lambda: file.readline(MAX_VALUE_LENGTH + 1), ""), 1):
            self._check_length(len(line))
            # Concatenated files repeat their byte-order mark.
            if text := line.rstrip().removeprefix("\ufeff"):
                yield self.row_number, self._decode_text(text, decoder, self.row_number - 1)

    def _iter_list(self, file: IO[str], decoder: json.JSONDecoder) -> NumberedValues:
        buffer = file.read(CHUNK_LENGTH)
        offset, line_offset, self.row_number = buffer.index("[") + 1, 0, 1
        previous_error = None
        while True:
            try:
                start = WHITESPACE.match(buffer, offset).end()  # type: ignore[union-attr]
                if buffer.startswith("]", start):
                    offset = start + 1
                    break
                value, end = decoder.raw_decode(buffer, start)
                if not (item_end := ITEM_END.match(buffer, end)):
                    raise json.JSONDecodeError("Expecting ',' or ']'", buffer, end)
            except json.JSONDecodeError as error:
                # An error that the end of the buffer caused moves when the buffer grows, except in a long string.
                current_error = (self.row_number, error.pos - offset)
                is_final = current_error == previous_error and not error.msg.startswith("Unterminated")
                if is_final or not (chunk := file.read(max(CHUNK_LENGTH, len(buffer) - offset))):
                    raise self._build_syntax_error(error, line_offset) from None
                self._check_length(len(buffer) - offset)
                line_offset += buffer.count("\n", 0, offset)
                buffer, offset, previous_error = buffer[offset:] + chunk, 0, current_error
                continue
            yield self.row_number, value
            offset, self.row_number = item_end.end(), self.row_number + 1
            if item_end[1] == "]":
                break
        if (buffer[offset:] + file.read(CHUNK_LENGTH)).strip():
            raise self._build_syntax_error(
                json.JSONDecodeError("Extra data after the list", buffer, offset), line_offset
            )

    def _iter_object(self, file: IO[str], decoder: json.JSONDecoder) -> NumberedValues:
        text = file.read(MAX_VALUE_LENGTH + 1)
        self._check_length(len(text))
        document = self._decode_text(text, decoder, 0)
        return enumerate(self._extract_rows(document) if isinstance(document, dict) else [document], 1)

    def _extract_rows(self, document: dict[str, Any]) -> list[Any]:
        values = list(document.values())
        lists = {key: value for key, value in document.items() if isinstance(value, list)}
        # pandas' orient="split".
        if lists.keys() >= {"columns", "data"} and all(isinstance(row, list) for row in lists["data"]):
            return [lists["columns"], *lists["data"]]
        scalar_keys = [key for key, value in document.items() if not isinstance(value, list | dict)]
        # A JSONL file with one record.
        if count_expected_names(scalar_keys, self.expected) > 1:
            return [document]
        tables = {key: rows for key, rows in lists.items() if rows and all(isinstance(row, dict) for row in rows)}
        if len(tables) > 1:
            message = (
                f"{self.source.title} has {len(tables)} lists of records: {', '.join(tables):.200}. Keep only one."
            )
            raise UserError(message, code="several_tables")
        if tables:
            return next(iter(tables.values()))
        if len(lists) == len(values) and len(set(map(len, values))) == 1:
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        # pandas' default, orient="columns", keys each column by the row index.
        has_equal_keys = all(isinstance(column, dict) and column.keys() == values[0].keys() for column in values)
        if values and has_equal_keys and all(map(str.isdigit, values[0])):
            return [{name: column[key] for name, column in document.items()} for key in values[0]]
        return [
            {KEY_COLUMN: key} | (value if isinstance(value, dict) else {VALUE_COLUMN: value})
            for key, value in document.items()
        ]

    def _decode_text(self, text: str, decoder: json.JSONDecoder, line_offset: int) -> Any:
        try:
            return decoder.decode(text)
        except json.JSONDecodeError as error:
            raise self._build_syntax_error(error, line_offset) from None

    def _build_object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """The json module would keep the last value of a repeated key."""
        result = dict(pairs)
        if len(result) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            message = f"{self._describe_position()} has the key {key[:60]!r} more than once. Keep only one."
            raise UserError(message, code="duplicate_key")
        return result

    def _check_length(self, length: int) -> None:
        if length > MAX_VALUE_LENGTH:
            message = f"{self._describe_position()} is one JSON value of more than {MAX_VALUE_LENGTH >> 20} MB."
            raise UserError(f"{message} Write a list of smaller objects, or JSONL.", code="too_large")

    def _build_syntax_error(self, error: json.JSONDecodeError, line_offset: int) -> UserError:
        record = f", in record {self.row_number:,}" if self.is_list else ""
        return UserError(
            f"Line {line_offset + error.lineno:,} of {self.source.title} is not valid JSON{record}: "
            f"{error.msg.removesuffix(' at')} at {error.doc[error.pos : error.pos + 30]!r}.",
            code="malformed",
        )

    def _describe_position(self) -> str:
        title = self.source.title
        return f"{self.row_noun.capitalize()} {self.row_number:,} of {title}" if self.row_number else title


def _detect_layout(file: IO[str]) -> tuple[bool, bool]:
    """Return (is_list, is_jsonl). In JSONL, the first line is a whole value, and another value follows it."""
    text = file.read(CHUNK_LENGTH).lstrip()
    if text.startswith("{") and "\n" not in text:
        text += file.readline(MAX_VALUE_LENGTH) + file.read(CHUNK_LENGTH)
    first_line, _, remainder = text.replace("\r", "\n").partition("\n")
    is_jsonl = first_line.rstrip().endswith(("}", "]")) and remainder.lstrip().startswith((text[0], "\ufeff"))
    return text.startswith("[") and not is_jsonl, is_jsonl
