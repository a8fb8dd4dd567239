"""Read the requested columns of a Parquet file, in batches."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evolgan_core.errors import UserError
from evolgan_core.files.table_formats.cells import ColumnBuilder, TableReader
from evolgan_core.files.table_formats.source import TableSource

BATCH_ROW_COUNT = 2**16
# pandas stores an unnamed index under this prefix. In a CSV file, its name is empty.
UNNAMED_INDEX_PREFIX = "__index_level_"
# Arrow's errors derive from these, as do those of converting a value to Python.
DECODING_ERRORS = (pa.ArrowException, OSError, ValueError, LookupError, TypeError, ArithmeticError)


class ParquetReader(TableReader):
    def __init__(self, source: TableSource) -> None:
        self.source = source
        with self._open_file() as file:
            source.check_shape(file.metadata.num_rows, 1)
            schema = file.schema_arrow
            index_names = _get_index_names(schema)
            fields = sorted(schema, key=lambda field: field.name not in index_names)
            self.field_names = [field.name for field in fields]
        self.names = ["" if name.startswith(UNNAMED_INDEX_PREFIX) else name.strip() for name in self.field_names]
        self.nested_indices = {index for index, field in enumerate(fields) if _is_nested(field.type)}

    def read_columns(self, indices: Sequence[int]) -> pd.DataFrame:
        with self._open_file() as file:
            self._check_size(file, [self.field_names[index] for index in indices])
            columns = {index: _read_column(file, self.field_names[index]) for index in indices}
            return pd.DataFrame(columns, pd.RangeIndex(1, file.metadata.num_rows + 1))

    def _check_size(self, file: pq.ParquetFile, field_names: list[str]) -> None:
        if duplicates := [name for name in field_names if self.field_names.count(name) > 1]:
            message = f"{self.source.title} has several columns called {duplicates[0][:60]!r}. Rename one of them."
            raise UserError(message, code="duplicate_column")
        leaf_indices = [index for index, path in enumerate(file.reader.column_paths) if path[0] in field_names]
        row_groups = map(file.metadata.row_group, range(file.num_row_groups))
        chunks = [row_group.column(index) for row_group in row_groups for index in leaf_indices]
        self.source.check_cell_count(sum(chunk.num_values for chunk in chunks))
        self.source.check_unpacked_size(sum(chunk.total_uncompressed_size for chunk in chunks))

    @contextmanager
    def _open_file(self) -> Iterator[pq.ParquetFile]:
        with self.source.extract_content() as path, path.open("rb") as file:
            try:
                metadata = pq.read_metadata(file)
                # Decoding a dictionary would copy a long string once per row.
                leaf_indices = list(range(metadata.num_columns))
                yield pq.ParquetFile(
                    file, metadata=metadata, read_dictionary=leaf_indices, page_checksum_verification=True
                )
            except (UserError, MemoryError):
                raise
            except DECODING_ERRORS as error:
                message = (
                    f"{self.source.title} is not a readable Parquet file ({error!s:.200}). Copy or write it again."
                )
                raise UserError(message, code="damaged") from error


def _get_index_names(schema: pa.Schema) -> list[str]:
    """pandas writes its index as the last columns of a Parquet file, and as the first of a CSV file."""
    metadata = schema.pandas_metadata
    return list(metadata.get("index_columns", [])) if isinstance(metadata, dict) else []


def _is_nested(data_type: pa.DataType) -> bool:
    value_type = data_type.value_type if pa.types.is_dictionary(data_type) else data_type
    return pa.types.is_nested(value_type) or value_type in (pa.binary(), pa.large_binary())


def _read_column(file: pq.ParquetFile, name: str) -> pd.Categorical:
    builder = ColumnBuilder()
    # Arrow cannot read a nested dictionary column across row groups.
    for row_group in range(file.num_row_groups):
        for batch in file.iter_batches(BATCH_ROW_COUNT, [row_group], [name], use_threads=False):
            values = batch.column(name)
            values.validate(full=True)
            if pa.types.is_nested(values.type) or isinstance(values, pa.ExtensionArray):
                builder.append_values(value.as_py() for value in values)
            else:
                _append_scalars(builder, values)
    return builder.build_column()


def _append_scalars(builder: ColumnBuilder, values: pa.Array) -> None:
    """Convert each distinct value once."""
    encoded = values.dictionary_encode()
    null_index = len(encoded.dictionary)
    used_indices, inverse = np.unique(encoded.indices.cast("int32").fill_null(null_index), return_inverse=True)
    used_values = encoded.dictionary.take(pa.array(used_indices, mask=used_indices == null_index))
    codes = np.array(builder.encode_values(_convert_to_python(used_values)), np.int32)
    builder.codes.frombytes(codes[inverse].tobytes())


def _convert_to_python(values: pa.Array) -> list[Any]:
    if values.type in (pa.float16(), pa.float32()):
        # Widening 0.1 would give 0.10000000149011612.
        return [float(str(value)) for value in values.to_numpy(zero_copy_only=False)]
    return values.to_pylist()
