"""Read the worksheet of an XLSX workbook that contains the table."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, NamedTuple

import openpyxl
import pandas as pd
from openpyxl.utils.escape import unescape

from evolgan_core.errors import UserError
from evolgan_core.files.table_formats.cells import TableReader, build_frame, format_cell
from evolgan_core.files.table_formats.headers import (
    MAX_HEADER_SEARCH_LINES,
    HeaderCandidate,
    count_expected_names,
    select_header,
)
from evolgan_core.files.table_formats.source import TableSource
from evolgan_core.files.zips import open_zip

# Excel's own limit.
MAX_SHEET_ROWS = 2**20
MAX_SHEETS = 100
MAX_INDEX_BYTES = 2**20
MAX_UNPACKED_BYTES = 512 * 2**20
# openpyxl streams worksheets and shared strings, and builds a tree of objects for the other XML parts.
MAX_METADATA_BYTES = 16 * 2**20
METADATA_PARTS = ("[content_types].xml", "workbook.xml", "styles.xml", "core.xml", "custom.xml", ".rels")

# These report features that openpyxl would drop when it saves a workbook.
warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")


class SheetPreview(NamedTuple):
    title: str
    header: HeaderCandidate
    # The zero-based index of the table's first column.
    column_offset: int
    has_rows: bool


class WorkbookReader(TableReader):
    has_header_row = True

    def __init__(self, source: TableSource, expected: Collection[str]) -> None:
        self.source = source
        with self._open_workbook() as workbook:
            sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
            if len(sheets) > MAX_SHEETS:
                raise UserError(f"{source.title} has more than {MAX_SHEETS} sheets.", code="too_large")
            previews = [preview for sheet in sheets if (preview := _preview_sheet(sheet, expected))]
        self.sheet = _select_sheet(previews, expected, source.title)
        self.names = self.sheet.header.names

    def read_columns(self, indices: Sequence[int]) -> pd.DataFrame:
        with self._open_workbook() as workbook:
            return build_frame(self._iter_rows(workbook[self.sheet.title], indices), indices)

    def _iter_rows(self, sheet: Any, indices: Sequence[int]) -> Iterator[tuple[int, list[Any]]]:
        first_number, offset = self.sheet.header.line_index + 1, self.sheet.column_offset
        # Some writers declare wrong dimensions, at which openpyxl would stop.
        sheet.reset_dimensions()
        rows = sheet.iter_rows(min_col=offset + 1, max_col=offset + len(self.names), values_only=True)
        for number, row in enumerate(rows, 1):
            if number > MAX_SHEET_ROWS:
                raise UserError(f"{self.source.title} has more than {MAX_SHEET_ROWS:,} rows.", code="too_large")
            if number >= first_number and row.count(None) < len(row):
                self.source.check_cell_count(number * len(indices))
                yield number, [_unescape_value(row[index]) for index in indices]

    @contextmanager
    def _open_workbook(self) -> Iterator[Any]:
        title = self.source.title
        with self.source.extract_content() as path, path.open("rb") as file:
            with open_zip(path, title, MAX_INDEX_BYTES) as archive:
                sizes = [(member.filename.lower(), member.file_size) for member in archive.infolist()]
            self.source.check_unpacked_size(unpacked_bytes := sum(size for _, size in sizes))
            metadata_bytes = sum(size for name, size in sizes if name.endswith(METADATA_PARTS))
            if unpacked_bytes > MAX_UNPACKED_BYTES or metadata_bytes > MAX_METADATA_BYTES:
                raise UserError(
                    f"{title} unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB, or has more than "
                    f'{MAX_METADATA_BYTES >> 20} MB of styles and metadata. Save the table as "CSV UTF-8".',
                    code="too_large",
                )
            try:
                with closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
                    yield book
            except (UserError, MemoryError):
                raise
            # openpyxl propagates any exception from its zip, XML and descriptor code.
            except Exception as error:
                message = f"{title} is not a readable XLSX workbook ({error.__cause__ or error!s:.200}). Save it again."
                raise UserError(message, code="damaged") from error


def _unescape_value(value: Any) -> Any:
    """XLSX writes a control character as its code, such as _x000D_."""
    return unescape(value) if type(value) is str and "_x" in value else value


def _preview_sheet(sheet: Any, expected: Collection[str]) -> SheetPreview | None:
    """Return None if the first rows are empty."""
    sheet.reset_dimensions()
    rows = [
        {index: text for index, value in enumerate(row) if (text := format_cell(_unescape_value(value)).strip())}
        for row in islice(sheet.iter_rows(values_only=True), MAX_HEADER_SEARCH_LINES)
    ]
    if not (filled_indices := set[int]().union(*rows)):
        return None
    indices = range(min(filled_indices), max(filled_indices) + 1)
    candidates = [
        HeaderCandidate(line_index, [row.get(index, "") for index in indices])
        for line_index, row in enumerate(rows)
        if row
    ]
    header = select_header(candidates, expected)
    return SheetPreview(sheet.title, header, indices.start, has_rows=header is not candidates[-1])


def _select_sheet(sheets: list[SheetPreview], expected: Collection[str], title: str) -> SheetPreview:
    """Skip sheets of notes and summaries. Several similar sheets are an error, because reading one would lose rows."""
    if not sheets:
        message = f"{title} is empty: no visible sheet has a cell in its first {MAX_HEADER_SEARCH_LINES} rows."
        raise UserError(message, code="empty")
    sheets = [sheet for sheet in sheets if sheet.has_rows] or sheets[:1]
    match_counts = [count_expected_names(sheet.header.names, expected) for sheet in sheets]
    if best_count := max(match_counts):
        sheets = [sheet for sheet, count in zip(sheets, match_counts, strict=True) if 2 * count > best_count]
    sheets = [sheet for sheet in sheets if len(sheet.header.names) > 1] or sheets
    if len(sheets) > 1:
        raise UserError(
            f"{title} has a table on {len(sheets)} sheets: {', '.join(sheet.title for sheet in sheets)}. "
            "Put all rows on one sheet, and delete or hide the others.",
            code="several_sheets",
        )
    return sheets[0]
