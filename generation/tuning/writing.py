"""Write a model's synthetic rows as a CSV file."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from evolgan_core.files.atomic import write_atomically
from evolgan_core.files.csv import ENCODING, write_csv
from generation.engine.tuning.tables.columns import SECONDS_PER_DAY
from generation.engine.tuning.tables.model import TableModel


def write_sample(
    model: TableModel, path: Path, row_count: int, seed: int, on_step: Callable[[], None] = lambda: None
) -> None:
    """Write `path` atomically, in constant memory."""
    column_names, chunks = model.card.column_names, model.sample_chunks(row_count, seed)
    steps = {column.name: column.step for column in model.card.columns}

    def format_cells(name: str, cells: pd.Series) -> list[Any]:
        formatted = cells
        if pd.api.types.is_datetime64_any_dtype(cells):
            formatted = cells.dt.date if steps[name] == SECONDS_PER_DAY else cells.dt.floor("s")
        elif pd.api.types.is_timedelta64_dtype(cells):
            formatted = (cells + pd.Timestamp(0)).dt.strftime("%H:%M" if steps[name] >= 60 else "%H:%M:%S")
        return formatted.astype(object).where(cells.notna(), None).tolist()

    def generate_rows() -> Iterator[tuple[Any, ...]]:
        for chunk in chunks:
            yield from zip(*(format_cells(name, chunk[name]) for name in column_names), strict=True)
            on_step()

    with write_atomically(path) as file:
        text_file = io.TextIOWrapper(file, ENCODING, newline="")
        write_csv(text_file, column_names, generate_rows())
        text_file.detach()
