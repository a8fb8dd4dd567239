"""The zip format of backups and packs: a manifest, one file of rows for each table, and stored files."""

import io
import shutil
import time
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC
from functools import partial
from itertools import batched
from pathlib import Path
from typing import IO, Literal

from django.db import models
from django.utils import timezone
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from backups.rows import ROW_BATCH_SIZE, ModelClass, Row, Timestamp, build_row_adapter, get_column_names, get_fields
from evolgan_core.db.upgrade import get_latest_migrations
from evolgan_core.errors import UserError
from evolgan_core.files.archives import Entry, list_entries
from evolgan_core.version import __version__
from studies.spec.fields import Line
from studies.spec.schema import Text

ArchiveKind = Literal["backup", "study"]
FORMAT_VERSION = 1
MANIFEST_NAME = "archive.json"
MAX_MANIFEST_BYTES = 2**20
MAX_ROW_BYTES = {"backup": 2**30, "study": 8 * 2**20}
KIND_DESCRIPTIONS = {"backup": "a backup, which `restore` reads", "study": "one study, which `import` reads"}


class TableInfo(BaseModel):
    # Here and in Manifest, an alias is the key in archive.json.
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    columns: list[str]
    row_count: int = Field(ge=0, alias="rows")


class Manifest(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format: int = FORMAT_VERSION
    kind: ArchiveKind
    version: Line = __version__
    created_at: Timestamp = Field(alias="made_at")
    # The latest migration of each app. They define the tables' schema, for this release and any later one.
    migrations: list[tuple[str, str]]
    tables: dict[str, TableInfo] = {}
    file_count: int = Field(default=0, alias="files")
    # Messages for the user who opens the archive.
    notes: list[Text] = Field(default=[], max_length=10)

    def count_rows(self) -> int:
        return sum(table.row_count for table in self.tables.values())

    def format_created_at(self) -> str:
        return f"{self.created_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _get_table_member_name(label: str) -> str:
    return f"tables/{label}.jsonl"


class ArchiveWriter:
    def __init__(self, zip_file: zipfile.ZipFile, kind: ArchiveKind) -> None:
        self.zip_file = zip_file
        self.manifest = Manifest(kind=kind, created_at=timezone.now(), migrations=get_latest_migrations())

    def add_table(self, model: ModelClass, rows: Iterable[Row]) -> None:
        label, row_count = model._meta.label_lower, 0
        lines = map(build_row_adapter(get_fields(model)).serializer.to_json, rows)
        with self.zip_file.open(_get_table_member_name(label), "w", force_zip64=True) as file:
            for batch in batched(lines, ROW_BATCH_SIZE, strict=False):
                file.write(b"\n".join([*batch, b""]))
                row_count += len(batch)
        self.manifest.tables[label] = TableInfo(columns=get_column_names(model), row_count=row_count)

    def add_file(self, name: str, content: IO[bytes]) -> None:
        """Store `content` uncompressed, because images and weights do not compress."""
        member = zipfile.ZipInfo(name, time.localtime()[:6])
        member.file_size = content.seek(0, io.SEEK_END)
        content.seek(0)
        with self.zip_file.open(member, "w") as file:
            shutil.copyfileobj(content, file)
        self.manifest.file_count += 1


@contextmanager
def create_archive(file: IO[bytes], kind: ArchiveKind) -> Iterator[ArchiveWriter]:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip_file:
        writer = ArchiveWriter(zip_file, kind)
        yield writer
        zip_file.writestr(MANIFEST_NAME, writer.manifest.model_dump_json(indent=1) + "\n")


@dataclass(frozen=True)
class ArchiveReader:
    name: str
    manifest: Manifest
    members: dict[str, Entry]

    def build_corruption_error(self, detail: str) -> UserError:
        message = f"{self.name} is damaged or was altered: {detail}. Create or copy it again."
        return UserError(message, code="corrupt_archive")

    def get_member(self, name: str) -> Entry:
        if name not in self.members:
            raise self.build_corruption_error(f"it has no {name}")
        return self.members[name]

    def list_members(self, directory: str) -> dict[str, Entry]:
        """Return the members at any depth in `directory`, by their path relative to it."""
        prefix = f"{directory}/"
        return {name.removeprefix(prefix): entry for name, entry in self.members.items() if name.startswith(prefix)}

    def get_ordered_fields(self, model: ModelClass) -> list[models.Field]:
        """Return the fields in the order of the archive's columns. `model` is the historical model of the archive."""
        label = model._meta.label_lower
        columns = self.manifest.tables[label].columns
        if sorted(columns) != sorted(get_column_names(model)):
            raise self.build_corruption_error(f"the columns of {label} differ from those of its release")
        return sorted(get_fields(model), key=lambda field: columns.index(field.attname))

    def read_rows(self, model: ModelClass) -> Iterator[Row]:
        label, kind = model._meta.label_lower, self.manifest.kind
        table, name = self.manifest.tables[label], _get_table_member_name(label)
        adapter = build_row_adapter(self.get_ordered_fields(model), check_constraints=kind == "study")
        parse_row, row_number = adapter.validator.validate_json, 0
        with self.get_member(name).open() as file:
            for row_number, line in enumerate(iter(partial(file.readline, MAX_ROW_BYTES[kind]), b""), 1):
                if row_number > table.row_count:
                    raise self.build_corruption_error(f"{name} has more than its {table.row_count:,} rows")
                try:
                    yield parse_row(line)
                except ValidationError as error:
                    first_error = error.errors(include_input=False)[0]
                    column = f", {table.columns[int(first_error['loc'][0])]}" if first_error["loc"] else ""
                    detail = f"in row {row_number:,} of {name}{column}: {first_error['msg']:.100}"
                    raise self.build_corruption_error(detail) from None
        if row_number < table.row_count:
            raise self.build_corruption_error(f"{name} has {row_number:,} rows instead of {table.row_count:,}")


@contextmanager
def open_archive(source: Path, kind: ArchiveKind) -> Iterator[ArchiveReader]:
    """`source` may also be a directory that a browser has extracted, or a zip of such a directory."""
    name = str(source)
    with list_entries(source, enforce_limits=kind != "backup") as entries:
        roots = [entry.path.parent for entry in entries if entry.path.name == MANIFEST_NAME]
        if not roots:
            raise UserError(
                f"{name} was not created by `backup` or `pack`: it has no {MANIFEST_NAME}. "
                "The record that `export` writes cannot be imported.",
                code="not_an_archive",
            )
        root = min(roots, key=lambda path: len(path.parts))
        members = {str(entry.path.relative_to(root)): entry for entry in entries if entry.path.is_relative_to(root)}
        reader = ArchiveReader(name, _read_manifest(members[MANIFEST_NAME], name), members)
        if reader.manifest.kind != kind:
            raise UserError(f"{name} holds {KIND_DESCRIPTIONS[reader.manifest.kind]}.", code="wrong_archive_kind")
        yield reader


def _read_manifest(entry: Entry, archive_name: str) -> Manifest:
    with entry.open() as file:
        content = file.read(MAX_MANIFEST_BYTES)
    try:
        manifest = Manifest.model_validate_json(content, by_name=False)
    except ValidationError:
        message = f"{archive_name} is damaged, or from a later release: its {MANIFEST_NAME} cannot be read."
        raise UserError(message, code="corrupt_archive") from None
    if manifest.format != FORMAT_VERSION:
        raise build_later_release_error(archive_name, manifest)
    return manifest


def build_later_release_error(archive_name: str, manifest: Manifest) -> UserError:
    return UserError(
        f"{archive_name} was created by a later release ({manifest.version!r:.30}) than this one ({__version__}). "
        "Upgrade this installation first.",
        code="later_release",
    )
