"""Restore a backup into this installation: first its files, and then all of its rows in one transaction."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from django.apps import apps
from django.contrib.auth.models import Permission, User
from django.contrib.contenttypes.models import ContentType
from django.core.files import File
from django.core.files.storage import Storage
from django.core.management.color import no_style
from django.core.management.sql import emit_post_migrate_signal
from django.db import DataError, connection, transaction
from django.utils import timezone

from backups.archive import ArchiveReader, Manifest, create_archive, open_archive
from backups.backup import add_tables
from backups.planner_statistics import update_statistics
from backups.progress import ProgressCallback, ignore_progress
from backups.rows import ModelClass, get_fields, insert_rows, select_rows
from backups.staging import get_persistent_models, get_staged_rows, stage_archive
from backups.stored_files import get_storages, list_keys, map_in_threads, spool_file
from evolgan_core.db.upgrade import get_backup_path
from evolgan_core.errors import UserError
from evolgan_core.files.archives import Entry
from evolgan_core.files.atomic import write_atomically
from evolgan_core.formatting import format_count
from generation.models import Dataset
from raters.models import ProlificStudy, Vote
from studies.images.storage import prevent_image_deletion
from studies.models import Study


@dataclass(frozen=True)
class RestoreResult:
    manifest: Manifest
    # A backup of the rows that were replaced, if there were any.
    undo_path: Path | None


@prevent_image_deletion()
def restore_backup(
    source: Path, replace: bool = False, report_progress: ProgressCallback = ignore_progress
) -> RestoreResult:
    with open_archive(source, "backup") as reader:
        if not replace:
            _check_installation_empty()
        entries = {directory: reader.list_members(directory) for directory in get_storages()}
        if (file_count := sum(map(len, entries.values()))) != reader.manifest.file_count:
            detail = f"it has {format_count(file_count, 'stored file')} instead of {reader.manifest.file_count:,}"
            raise reader.build_corruption_error(detail)
        report_progress("Checking rows", 0, 1)
        with stage_archive(reader):
            for directory, storage in get_storages().items():
                _store_files(storage, entries[directory], replace, report_progress)
            return RestoreResult(reader.manifest, _replace_rows(reader, replace, report_progress))


def _has_data() -> bool:
    """Django populates ContentType and Permission even in an empty installation."""
    models = set(get_persistent_models()) - {ContentType, Permission}
    return any(model._base_manager.exists() for model in models)


def _check_installation_empty() -> None:
    if _has_data():
        models: dict[str, ModelClass] = {"studies": Study, "answers": Vote, "datasets": Dataset, "accounts": User}
        counts = ", ".join(f"{name}: {model._base_manager.count():,}" for name, model in models.items())
        raise UserError(
            f"This installation already holds data ({counts}). Restore into an empty one, "
            "by setting EVOLGAN_DATA_DIR to a new directory, or pass --replace to replace the data with the backup.",
            code="not_empty",
        )


def _store_files(storage: Storage, entries: dict[str, Entry], replace: bool, report_progress: ProgressCallback) -> None:
    """A file has no effect until a row references it. After an interruption, the stored files are skipped."""
    keys = entries.keys() if replace else entries.keys() - list_keys(storage)
    for completed_count, _ in enumerate(map_in_threads(partial(_store_file, storage, entries), keys), 1):
        report_progress("Storing files", completed_count, len(keys))


def _store_file(storage: Storage, entries: dict[str, Entry], key: str) -> None:
    with spool_file(entries[key].open()) as content:
        storage.save(key, File(content))


@transaction.atomic
def _replace_rows(reader: ArchiveReader, replace: bool, report_progress: ProgressCallback) -> Path | None:
    """Replace every table's rows with the staged ones. Return the path of the backup of the previous rows."""
    table_names = [model._meta.db_table for model in apps.get_models(include_auto_created=True)]
    if connection.vendor == "postgresql":
        # On SQLite the transaction is the lock. A vote that was stored now would be in neither of the two backups.
        connection.cursor().execute(f"LOCK TABLE {', '.join(map(connection.ops.quote_name, table_names))}")
    if not replace:
        _check_installation_empty()
    undo_path = _back_up_current_rows() if _has_data() else None
    connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), table_names, reset_sequences=True))
    models = get_persistent_models()
    for completed_count, model in enumerate(models, 1):
        try:
            insert_rows(model, get_fields(model), select_rows(get_staged_rows(model)))
        except DataError as error:
            message = f"{reader.name} has a {model._meta.verbose_name} that PostgreSQL rejects: {error}"
            raise UserError(message, code="corrupt_archive") from error
        update_statistics(model, reader.manifest)
        report_progress("Storing rows", completed_count, len(models))
    # The original installation may still be running, and the backup's study states may be out of date.
    ProlificStudy.objects.update(is_connected=False, resumes_automatically=False)
    for statement in connection.ops.sequence_reset_sql(no_style(), models):
        connection.cursor().execute(statement)
    # Create the permissions of models that are newer than the backup.
    ContentType.objects.clear_cache()
    emit_post_migrate_signal(verbosity=0, interactive=False, db=connection.alias)
    return undo_path


def _back_up_current_rows() -> Path:
    """Write a backup without files, since a restore deletes none from the storage."""
    path = get_backup_path(f"before-restore-{timezone.now():%Y%m%d-%H%M%S-%f}.zip")
    with write_atomically(path) as file, create_archive(file, "backup") as writer:
        writer.manifest.notes.append("This backup holds no images or weights. They stayed in the original storage.")
        add_tables(writer)
    return path
