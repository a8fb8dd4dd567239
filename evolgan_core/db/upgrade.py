"""Migrate the database to this release. A SQLite database is backed up first."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from evolgan_core.db.locks import acquire_exclusive_lock
from evolgan_core.errors import UserError
from evolgan_core.files.atomic import write_atomically


@cache
def get_migration_loader() -> MigrationLoader:
    """Load this release's migrations without querying the database."""
    return MigrationLoader(None)


def get_latest_migrations() -> list[tuple[str, str]]:
    return get_migration_loader().graph.leaf_nodes()


def get_backup_path(name: str) -> Path:
    """Return the path of `name` in the backup directory, which is created if necessary."""
    (backup_directory := settings.DATA_DIR / "backups").mkdir(exist_ok=True)
    return backup_directory / name


def migrate_if_needed() -> None:
    with prepare_migration() as has_pending_migrations:
        if has_pending_migrations:
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


@contextmanager
def prepare_migration() -> Iterator[bool]:
    """Hold the migration lock, back up a SQLite database that will change, and yield whether migrations are pending."""
    # Two commands may start on an empty database concurrently.
    with acquire_exclusive_lock("migrate"):
        executor = MigrationExecutor(connection)
        plan = executor.migration_plan(executor.loader.graph.leaf_nodes())
        if plan and executor.loader.applied_migrations and connection.vendor == "sqlite":
            # Named after the first pending migration, so that repeated failures do not fill the disk with copies.
            _copy_database(f"before-{plan[0][0]}.sqlite3")
        yield bool(plan)


def _copy_database(name: str) -> None:
    try:
        with write_atomically(path := get_backup_path(name)) as file, connection.cursor() as cursor:
            cursor.execute("VACUUM INTO %s", [file.name])
    except (DatabaseError, OSError) as error:
        raise UserError(
            f"The database was not upgraded, because it could not be copied to backups/ first ({error}). "
            f"Free disk space in {settings.DATA_DIR}, and run the command again."
        ) from error
    print(f"Upgrading the database. A copy of its previous state is in {path}.", file=sys.stderr)


def check_no_unknown_migrations() -> None:
    applied_migrations = MigrationRecorder(connection).applied_migrations()
    if unknown_migrations := applied_migrations.keys() - get_migration_loader().graph.nodes.keys():
        raise UserError(
            f"A later release has migrated this database ({'.'.join(min(unknown_migrations))}), so this release "
            "does not know its whole schema. Use the later release."
        )
