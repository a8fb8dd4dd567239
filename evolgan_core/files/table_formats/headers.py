"""Find the header among the first rows of a CSV file or a worksheet, which may start with a title."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

MAX_HEADER_SEARCH_LINES = 50


class HeaderCandidate(NamedTuple):
    line_index: int
    names: list[str]
    separator: str = ""


def normalise_column_name(name: str) -> str:
    """Ignore letter case, and whether words are joined by spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def count_expected_names(names: Iterable[str], expected: Collection[str]) -> int:
    return len(set(map(normalise_column_name, expected)) & set(map(normalise_column_name, names)))


def select_header(candidates: list[HeaderCandidate], expected: Collection[str]) -> HeaderCandidate:
    """Return the first line with the most `expected` names, or else the first that is as wide as the data rows."""
    scores = [(count_expected_names(row.names, expected), sum(map(bool, row.names))) for row in candidates]
    return candidates[scores.index(max(scores))] if max(scores)[0] else _find_full_width_header(candidates)


def _find_full_width_header(candidates: list[HeaderCandidate]) -> HeaderCandidate:
    """Choose the separator that splits the most lines into equally many cells. A title is narrower, or mostly empty."""
    shape_counts = Counter((row.separator, len(row.names)) for row in candidates)
    line_count = len({row.line_index for row in candidates})
    separator, width = max(
        shape_counts, key=lambda shape: (shape[1] > 1 and 3 * shape_counts[shape] > line_count, shape_counts[shape])
    )
    rows = [row for row in candidates if row.separator == separator and len(row.names) == width]
    # The first cell always counts, because pandas and R leave the column of row numbers unnamed.
    filled_counts = [1 + sum(map(bool, row.names[1:])) for row in rows]
    return next(row for row, count in zip(rows, filled_counts, strict=True) if 3 * count >= 2 * max(filled_counts))
