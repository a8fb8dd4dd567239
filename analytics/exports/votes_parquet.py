"""Write the rows of votes.csv as Parquet, with typed columns and without the escapes that protect spreadsheets."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

from analytics.exports.answers import TrialLineEncoder
from analytics.exports.csvs import StudyExport
from evolgan_core.files.csv import unescape_formula

# Of CSV text. It bounds the memory use.
ROW_GROUP_BYTES = 8 * 2**20
INTEGER_COLUMNS = (
    *("left_budget", "right_budget", "primary", "primary_count", "wave", "identical", "response_ms", "late"),
    *("viewport_width", "viewport_height", "block", "position"),
)
FLOAT_COLUMNS = ("left_alpha", "right_alpha", "score_gain", "scale")
TIME_COLUMN = "cast_at"
# Any other column is text. As a dictionary, each of its distinct values is unescaped once.
COLUMN_TYPES = {
    **dict.fromkeys(INTEGER_COLUMNS, pa.int64()),
    **dict.fromkeys(FLOAT_COLUMNS, pa.float64()),
    TIME_COLUMN: pa.timestamp("s"),
}
TEXT_TYPE = pa.dictionary(pa.int32(), pa.string())


def write_votes_parquet(export: StudyExport, path: Path) -> None:
    """Call this inside a snapshot. Parsing the CSV encoder's lines is faster than converting each cell in Python."""
    types = {name: COLUMN_TYPES.get(name, TEXT_TYPE) for name in export.get_columns("votes.csv")}
    schema = pa.schema(types | {TIME_COLUMN: pa.timestamp("s", "UTC")})
    # Only an empty cell is null. A prompt may be "NA".
    options = csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
    chunks = TrialLineEncoder(export.study, export.tag_names).iter_vote_chunks()
    # Without the Arrow schema, readers return text columns as strings rather than as categories.
    with parquet.ParquetWriter(path, schema, compression="zstd", store_schema=False, write_statistics=False) as writer:
        for lines in _join_chunks(chunks):
            table = csv.read_csv(
                pa.py_buffer(lines),
                csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(lines)),
                csv.ParseOptions(newlines_in_values=True),
                options,
            )
            writer.write_table(pa.table(list(map(_unescape_column, table.columns)), schema=schema))
            # Otherwise the allocator retains the freed buffers of several row groups.
            del table
            pa.default_memory_pool().release_unused()


def _join_chunks(chunks: Iterable[str]) -> Iterator[bytearray]:
    lines = bytearray()
    for chunk in chunks:
        lines += chunk.encode()
        if len(lines) >= ROW_GROUP_BYTES:
            yield lines
            lines = bytearray()
    if lines:
        yield lines


def _unescape_column(column: pa.ChunkedArray) -> pa.Array:
    values = column.combine_chunks()
    if values.type != TEXT_TYPE:
        return values
    texts = pa.array(list(map(unescape_formula, values.dictionary.to_pylist())), pa.string())
    return pa.DictionaryArray.from_arrays(values.indices, texts)
