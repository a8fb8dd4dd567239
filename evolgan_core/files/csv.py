"""Write CSV files in which no cell can become a spreadsheet formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import IO, Any

# Excel needs the byte-order mark to detect UTF-8.
ENCODING = "utf-8-sig"
# A spreadsheet whose separator is a semicolon or a tab starts a new cell after that character.
_FORMULA_START = re.compile(r"""(^|[;\t])(?=[\s'"]*[=+\-@])""")
_ESCAPED_FORMULA_START = re.compile(r"""(^|[;\t])'(?=[\s'"]*[=+\-@])""")


def escape_formula(value: Any) -> Any:
    # A search is several times faster than a substitution that finds no match.
    return _FORMULA_START.sub(r"\1'", value) if isinstance(value, str) and _FORMULA_START.search(value) else value


def unescape_formula(text: str) -> str:
    return _ESCAPED_FORMULA_START.sub(r"\1", text)


def write_csv(file: IO[str], header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(file).writerows(map(escape_formula, row) for row in chain([header], rows))


def encode_cells(cells: Iterable[Any]) -> str:
    """Encode part of a row, with a comma before each cell, so that recurring cells can be encoded once and joined."""
    csv.writer(buffer := io.StringIO()).writerow(["", *map(escape_formula, cells), ""])
    return buffer.getvalue().removesuffix(",\r\n")
