"""A trained generator of table rows, and its file format."""

from collections.abc import Iterator
from pathlib import Path
from typing import Final, Literal, Self

import numpy as np
import pandas as pd
import torch
from pydantic import Field, ValidationError, model_validator
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from generation.engine.errors import EngineError
from generation.engine.tuning.tables.columns import Column, StoredModel
from generation.engine.tuning.tables.ids import IdColumn
from generation.engine.tuning.tables.inequalities import Inequality, enforce_inequalities
from generation.engine.tuning.tables.networks import (
    NOISE_DIM,
    Generator,
    RowLayout,
    count_weights,
    get_generator_widths,
)
from generation.engine.tuning.tables.splits import MAX_COLUMN_COUNT

MODEL_FILE = "model.safetensors"
# Version 1 has the same structure, but may contain unrecognised text values and the numbers of single rows.
FORMAT_VERSION: Final = 2
CHUNK_ROW_COUNT = 4096
MAX_SAMPLE_ROW_COUNT = 10**10
# Trained weights are far smaller than this, and below it no output can overflow.
MAX_WEIGHT = 1e4


class TableModelCard(StoredModel):
    """Everything in a model file except the weights."""

    format: Literal[1, 2] = 1
    # All columns, in the order of the real table.
    column_names: list[str] = Field(max_length=MAX_COLUMN_COUNT, alias="names")
    columns: list[Column] = Field(min_length=1)
    id_columns: list[IdColumn] = Field(alias="ids")
    settings: dict[str, float]
    inequalities: list[Inequality] = Field([], max_length=MAX_COLUMN_COUNT**2)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        described_names = [column.name for column in self.columns] + [column.name for column in self.id_columns]
        if sorted(described_names) != sorted(set(self.column_names)) or len(described_names) != len(self.column_names):
            raise ValueError("the columns do not match the column names")
        ordered_indices = {index for index, column in enumerate(self.columns) if column.kind != "category"}
        if not all({rule.low, rule.high} <= ordered_indices for rule in self.inequalities):
            raise ValueError("an inequality refers to a missing or categorical column")
        return self


class TableModel:
    def __init__(self, card: TableModelCard, weights: Tensor, dtype: torch.dtype = torch.float32) -> None:
        self.card, self.layout = card, RowLayout(card.columns)
        self.generator = Generator(get_generator_widths(self.layout), weights, dtype)

    def sample(self, rows: int, seed: int = 0) -> pd.DataFrame:
        """Return `rows` synthetic rows. For one `seed`, a shorter sample is a prefix of a longer one."""
        return pd.concat(self.sample_chunks(rows, seed), ignore_index=True)

    def sample_chunks(self, row_count: int, seed: int = 0) -> Iterator[pd.DataFrame]:
        """Return the rows of `sample` in chunks of CHUNK_ROW_COUNT, for samples that do not fit in memory."""
        if not 1 <= row_count <= MAX_SAMPLE_ROW_COUNT:
            message = f"A sample has 1 to {MAX_SAMPLE_ROW_COUNT:,} rows, not {row_count:,}."
            raise EngineError(message, path=("rows",), code="out_of_range")
        if not 0 <= seed < 2**63:
            raise EngineError(f"The value must be from 0 to 2⁶³ − 1, not {seed}.", path=("seed",), code="out_of_range")
        chunks = enumerate(self._generate_value_chunks(row_count, seed))
        return (self._build_frame(values, index * CHUNK_ROW_COUNT) for index, values in chunks)

    def sample_values(self, row_count: int, seed: int) -> np.ndarray:
        """Return the learned columns as floats, in the encoding that `Column` describes."""
        return np.concatenate(list(self._generate_value_chunks(row_count, seed)))

    def to_bytes(self) -> bytes:
        return save({"generator": self.generator.weights}, {"table": self.card.model_dump_json()})

    def _generate_value_chunks(self, row_count: int, seed: int) -> Iterator[np.ndarray]:
        layout, columns, numpy_rng = self.layout, self.card.columns, np.random.default_rng(seed)
        torch_rng = torch.Generator().manual_seed(int(numpy_rng.integers(2**32)))
        for start in range(0, row_count, CHUNK_ROW_COUNT):
            choices, scores = np.zeros((len(columns), CHUNK_ROW_COUNT), int), np.zeros((len(columns), CHUNK_ROW_COUNT))
            with torch.no_grad():
                noise = torch.randn(CHUNK_ROW_COUNT, NOISE_DIM, generator=torch_rng)
                logits, generated_scores = layout.split_outputs(self.generator(noise))
                sampled_choices = layout.sample_choices(layout.compute_probabilities(logits), torch_rng)
                choices[layout.choice_column_indices] = (sampled_choices - layout.block_starts).T.numpy()
                scores[layout.continuous_column_indices] = generated_scores.T.numpy()
            decoded = [column.decode(choices[index], scores[index], numpy_rng) for index, column in enumerate(columns)]
            values = np.stack(decoded, axis=1)[: row_count - start]
            enforce_inequalities(columns, self.card.inequalities, values)
            yield values

    def _build_frame(self, values: np.ndarray, start_index: int) -> pd.DataFrame:
        cells = {column.name: column.to_cells(values[:, index]) for index, column in enumerate(self.card.columns)}
        cells |= {column.name: column.generate_cells(start_index, len(values)) for column in self.card.id_columns}
        return pd.DataFrame({name: cells[name] for name in self.card.column_names})


def load_table_model(path: str | Path) -> TableModel:
    """Load a model file, or the one in an output directory of `tune`. The file has tensors and JSON, and no code."""
    model_path = Path(path, MODEL_FILE) if Path(path).is_dir() else Path(path)
    if not model_path.is_file():
        raise EngineError(f"{model_path} does not exist.", code="not_found")
    message = f"{model_path} is not a valid table model. Use the {MODEL_FILE} that a search on a table wrote."
    try:
        with safe_open(model_path, "pt") as file:
            card = TableModelCard.model_validate_json((file.metadata() or {}).get("table", ""))
            weights = file.get_tensor("generator").clone()
    except (SafetensorError, ValidationError, RuntimeError) as error:
        raise EngineError(message, code="invalid_model") from error
    weight_count = count_weights(get_generator_widths(RowLayout(card.columns)))
    if weights.dtype != torch.float32 or weights.shape != (weight_count,) or not are_weights_bounded(weights):
        raise EngineError(message, code="invalid_model")
    return TableModel(card, weights)


def are_weights_bounded(weights: Tensor) -> bool:
    """Also False for NaN."""
    return bool((weights.abs() < MAX_WEIGHT).all())
