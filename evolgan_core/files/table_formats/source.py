"""Open the content of a table's file, which may be gzipped or the only table in a zip."""

import gzip
import io
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, cast

from evolgan_core.errors import UserError
from evolgan_core.files.archives import Entry, list_entries
from evolgan_core.files.csv import ENCODING

FORMAT_NAMES = "CSV, TSV, XLSX, Parquet, JSON or JSONL"
# In order of precedence in a zip, where a JSON or text file beside another table is metadata.
SUFFIX_GROUPS = ({".csv", ".tsv"}, {".xlsx", ".parquet", ".jsonl", ".ndjson"}, {".json", ".txt"})
SUFFIXES = set[str]().union(*SUFFIX_GROUPS)
DOCUMENTATION_STEMS = {"readme", "license", "licence"}
ZIP_MAGIC = b"PK\3\4"
GZIP_MAGIC = b"\x1f\x8b"
CHUNK_BYTES = 2**20
# Content above UNCHECKED_RATIO_BYTES may be at most this many times the size of its file. Deflate can reach 1,032.
MAX_COMPRESSION_RATIO = 200
UNCHECKED_RATIO_BYTES = 64 * 2**20
MAX_COLUMNS = 2_000
# The size of a Parquet, JSON or XLSX file does not bound its rows and cells, because absent cells take no space.
MAX_ROWS = 50_000_000
BYTES_PER_CELL = 8


@dataclass(frozen=True)
class TableSource:
    path: Path
    # The name by which error messages refer to the table.
    title: str
    max_bytes: int

    def inspect_content(self, head_bytes: int) -> tuple[str, bytes]:
        """Check the unpacked size. Return the content's suffix and its first `head_bytes` bytes."""
        with self._open_content() as (file, name):
            head = file.read(head_bytes)
            if isinstance(file, gzip.GzipFile):
                # The size in a gzip trailer is modulo 2**32, and covers only the last member.
                while file.read(CHUNK_BYTES):
                    self.check_unpacked_size(file.tell())
            return get_table_suffix(name), head

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        with self._open_content() as (file, _):
            yield io.TextIOWrapper(file, ENCODING, newline="")

    @contextmanager
    def extract_content(self) -> Iterator[Path]:
        """Yield the path of the unpacked content, for a format that needs random access."""
        with self._open_content() as (file, _):
            if isinstance(getattr(file, "raw", None), io.FileIO):
                yield self.path
                return
            with tempfile.NamedTemporaryFile() as copy:
                shutil.copyfileobj(file, copy)
                copy.flush()
                yield Path(copy.name)

    def check_size(self, byte_count: int) -> None:
        if byte_count > self.max_bytes:
            raise UserError(f"{self.title} is larger than {self.max_bytes >> 20:,} MB.", code="too_large")

    def check_unpacked_size(self, byte_count: int) -> None:
        self.check_size(byte_count)
        if byte_count > max(UNCHECKED_RATIO_BYTES, MAX_COMPRESSION_RATIO * self.path.stat().st_size):
            message = f"{self.title} unpacks to more than {MAX_COMPRESSION_RATIO} times its size."
            raise UserError(f"{message} Save it as an uncompressed CSV file.", code="too_large")

    def check_shape(self, row_count: int, column_count: int) -> None:
        if column_count > MAX_COLUMNS:
            raise UserError(f"{self.title} has more than {MAX_COLUMNS:,} columns.", code="too_many_columns")
        if row_count > MAX_ROWS:
            raise UserError(f"{self.title} has more than {MAX_ROWS:,} rows.", code="too_large")
        self.check_cell_count(row_count * column_count)

    def check_cell_count(self, cell_count: int) -> None:
        if cell_count > (max_count := self.max_bytes // BYTES_PER_CELL):
            raise UserError(f"{self.title} has more than {max_count:,} cells.", code="too_large")

    @contextmanager
    def _open_content(self) -> Iterator[tuple[IO[bytes], PurePath]]:
        with convert_read_errors(self.title), ExitStack() as stack:
            name: PurePath = self.path
            entries = stack.enter_context(list_entries(self.path)) if is_zip(self.path) else None
            if entries is None or is_workbook(entries):
                self.check_size(self.path.stat().st_size)
                file: IO[bytes] = stack.enter_context(self.path.open("rb"))
            else:
                entry = self._find_only_table(entries)
                self.check_unpacked_size(entry.size)
                file, name = stack.enter_context(entry.open()), entry.path
            is_gzipped = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
            file.seek(0)
            yield cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=file))) if is_gzipped else file, name

    def _find_only_table(self, entries: list[Entry]) -> Entry:
        entries = [entry for entry in entries if entry.path.stem.lower() not in DOCUMENTATION_STEMS]
        groups = ([entry for entry in entries if get_table_suffix(entry.path) in group] for group in SUFFIX_GROUPS)
        tables = next(filter(None, groups), [])
        if len(tables) != 1:
            raise UserError(
                f"{self.title} is a zip or a workbook that contains {len(tables)} {FORMAT_NAMES} files. "
                'It needs exactly one. In a spreadsheet, save the table as XLSX or "CSV UTF-8".',
                code="unsupported",
            )
        return tables[0]


def get_table_suffix(path: PurePath) -> str:
    """Return ".csv" for both votes.csv and votes.CSV.gz."""
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def is_zip(path: Path) -> bool:
    with convert_read_errors(str(path)), path.open("rb") as file:
        return file.read(len(ZIP_MAGIC)) == ZIP_MAGIC


def is_workbook(entries: list[Entry]) -> bool:
    return any(str(entry.path).lower() == "xl/workbook.xml" for entry in entries)


@contextmanager
def convert_read_errors(title: str) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UserError(f"{title} is a damaged gzip file ({error}). Copy it again.", code="damaged") from error
    except OSError as error:
        raise UserError(f"{title} cannot be read: {error.strerror}.", code="unreadable") from error
    except UnicodeError as error:
        message = f'{title} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".'
        raise UserError(message, code="not_utf8") from error
