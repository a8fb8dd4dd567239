"""Format tables for a terminal. rich's Table takes half a second for the 1,225 comparisons of 50 conditions."""

from itertools import zip_longest

from rich.cells import cell_len

from analytics.tables.table import Table


def replace_unprintable(text: str) -> str:
    """Replace each unprintable character with a space. A name from a user's file may contain escape sequences."""
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)


def format_table(table: Table) -> str:
    lines: list[tuple[str, ...]] = [tuple(table.header)]
    for index, row in enumerate(table.rows):
        lines += [()] if row.starts_group and index else []
        lines += zip_longest(*(cell.split("\n") for cell in row.cells), fillvalue="")
    cells = [list(map(replace_unprintable, line)) for line in lines]
    widths = [max(map(cell_len, column)) for column in zip_longest(*cells, fillvalue="")]
    cells.insert(1, ["─" * width for width in widths])
    padded_lines = [
        "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=False)).rstrip()
        for line in cells
    ]
    return "\n".join(["", replace_unprintable(table.title), "", *padded_lines, "", replace_unprintable(table.note), ""])
