"""Read the prompts of an [[evolgan]] block from a text file or a table."""

import os
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from evolgan_core.errors import UserError, prefix_error_paths
from studies.spec.schema import EVOLGAN_SOURCE, MAX_PROMPTS, PROMPT_COLUMN_NAMES

MAX_BYTES = 20 * 2**20
MARKDOWN_FENCE = re.compile(r"(`{3,}|~{3,}) ?[\w-]*")


def inline_prompt_files(data: dict[str, Any], base_directory: Path) -> None:
    """In the unvalidated content of a study file, replace each `prompts` that names a file with that file's prompts."""
    blocks = data.get(EVOLGAN_SOURCE)
    for index, block in enumerate(blocks if isinstance(blocks, list) else ()):
        if isinstance(block, dict) and isinstance(name := block.get("prompts"), str) and "\0" not in name:
            with prefix_error_paths(EVOLGAN_SOURCE, index, "prompts"):
                # Path.expanduser raises an error on a name such as ~old.
                block["prompts"] = read_prompt_file(base_directory / os.path.expanduser(name))  # noqa: PTH111


def read_prompt_file(path: Path) -> list[str]:
    """Return the distinct prompts, in order. A .txt file has one on each line, and any other file is a table."""
    if not path.is_file():
        message = f'There is no file {str(path)!r:.300}. Name a text file or a table, or write a list: ["a red car"].'
        raise UserError(message, code="not_found")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES >> 20} MB, too large for prompts.", code="too_large")
    texts = _read_lines(path) if path.suffix.lower() == ".txt" else _read_prompt_column(path)
    prompts = list(dict.fromkeys(_remove_fences(list(filter(None, map(str.strip, texts))), path)))
    if not prompts:
        raise UserError(f"{path} has no prompts.", code="empty")
    if len(prompts) > MAX_PROMPTS:
        raise UserError(f"{path} has {len(prompts):,} prompts, and the limit is {MAX_PROMPTS:,}.", code="too_large")
    return prompts


def _remove_fences(texts: list[str], path: Path) -> list[str]:
    """A file that was copied from a Markdown code block may start and end with a fence."""
    if any(map(MARKDOWN_FENCE.fullmatch, texts[1:-1])):
        message = f"{path} has text outside a Markdown code fence (```). Keep only the prompts."
        raise UserError(message, code="malformed")
    return [text for text in texts if not MARKDOWN_FENCE.fullmatch(text)]


def _read_lines(path: Path) -> list[str]:
    try:
        return path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8.", code="not_utf8") from error
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.", code="unreadable") from error


def _read_prompt_column(path: Path) -> list[str]:
    # Imported on demand, because it loads pandas.
    tables = import_module("evolgan_core.files.tables")
    column_names = (*PROMPT_COLUMN_NAMES, tables.VALUE_COLUMN)
    table = tables.open_table(path, column_names, max_bytes=MAX_BYTES)
    if not (column := next(filter(table.has_column, column_names), None)):
        raise UserError(
            f"{path} needs a column called prompt. Its columns are {', '.join(table.names):.300}. "
            "A file with one prompt on each line needs the extension .txt.",
            code="missing_column",
        )
    if table.is_nested(column):
        raise UserError(f"{path} has lists or objects in the column {column}. Use text.", code="nested_value")
    return list(table.read([column])[column])
