"""Distinguish a CSV file's quoting from quotation marks that are part of a cell's text.

A parser takes every leading quote for the start of a quoted cell. It then strips the marks from `"OPEN" on a sign`,
and after an unmatched one it merges rows up to the next quote in the file.
"""

import re

from evolgan_core.errors import UserError

LINE_BREAK = re.compile(rb"\r\n?|\n")


def escape_literal_quotes(content: bytes, separator: str, column_count: int, title: str, first_line: int) -> bytes:
    """Quote each cell that starts with a quote but is not a well-formed quoted cell, so that it keeps its text."""
    terminators = re.escape(separator.encode()) + rb"\r\n"
    regular_cells = re.compile(
        rb'(?:(?: *+"(?:[^"\r\n]++|"")*+" *+|(?! *+")[^%b]*+)(?:[%b]|\Z))*+' % (terminators, terminators)
    )
    multiline_cell = re.compile(rb' *+"(?:[^"]++|"")*+" *+(?=[%b]|\Z)' % terminators)
    literal_cell = re.compile(rb"[^%b]*+" % terminators)

    parts, copied_offset, offset = [], 0, 0
    while (offset := regular_cells.match(content, offset).end()) < len(content):  # type: ignore[union-attr]
        if match := multiline_cell.match(content, offset):
            # With two columns, any line with one separator would look like a row.
            if column_count > 2 and _spans_complete_rows(content, match, separator, column_count):
                line_number = first_line + len(LINE_BREAK.findall(content, 0, offset))
                raise UserError(
                    f"Line {line_number:,} of {title} has a quote that closes on a later line, and the lines that it "
                    "spans look like separate rows. Remove the quote, or the line breaks in that cell.",
                    code="malformed",
                )
            offset = match.end()
        else:
            cell = literal_cell.match(content, offset)[0]  # type: ignore[index]
            parts += [content[copied_offset:offset], b'"', cell.replace(b'"', b'""'), b'"']
            copied_offset = offset = offset + len(cell)
    return b"".join([*parts, content[copied_offset:]]) if parts else content


def _spans_complete_rows(content: bytes, cell: re.Match[bytes], separator: str, column_count: int) -> bool:
    """Whether every line after the cell's first has as many cells as the header, when the quotes are ignored."""
    line_break = LINE_BREAK.search(content, cell.end())
    first_line, *other_lines = LINE_BREAK.split(content[cell.start() : line_break.start() if line_break else None])
    expected_count = column_count - 1
    # The separators that follow the cell must also fit on its first line, as they would if that were a whole row.
    following_count = other_lines[-1].count(separator.encode()) - LINE_BREAK.split(cell[0])[-1].count(
        separator.encode()
    )
    counts = [line.count(separator.encode()) for line in other_lines if line.strip()]
    # A typed row may omit the separator before an empty last cell.
    has_row_width = max(2, expected_count - 1) <= min(counts) <= max(counts) <= expected_count
    return has_row_width and first_line.count(separator.encode()) >= following_count
