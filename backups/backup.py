"""Write a consistent archive of every row and stored file, while raters vote and workers write."""

from collections import defaultdict
from typing import IO

from backups.archive import ArchiveWriter, Manifest, create_archive
from backups.progress import ProgressCallback, ignore_progress
from backups.rows import select_rows
from backups.staging import get_persistent_models
from backups.stored_files import add_stored_files, get_storages, list_keys
from evolgan_core.db.snapshot import open_snapshot
from evolgan_core.db.upgrade import check_no_unknown_migrations
from evolgan_core.errors import UserError
from evolgan_core.formatting import format_count
from studies.images.storage import get_image_digests, get_image_keys, prevent_image_deletion
from studies.models import Study

MAX_ATTEMPTS = 5


@prevent_image_deletion()
def write_backup(file: IO[bytes], report_progress: ProgressCallback = ignore_progress) -> Manifest:
    """Write the rows of one snapshot, and every file that they reference.

    A file is stored before the row that references it, and deleted after that row. A listing that follows the start
    of the snapshot therefore includes its files. If one is deleted before it is copied, a new snapshot starts.
    """
    check_no_unknown_migrations()
    copied_keys: dict[str, set[str]] = defaultdict(set)
    with create_archive(file, "backup") as writer:
        # Copying nearly all files first keeps the snapshot short, and with it the window for a deletion.
        _add_new_files(writer, copied_keys, report_progress)
        for _ in range(MAX_ATTEMPTS):
            with open_snapshot():
                # A snapshot starts at its first query.
                Study.objects.exists()
                if _add_new_files(writer, copied_keys, report_progress):
                    add_tables(writer, report_progress)
                    _add_missing_images_note(writer.manifest, copied_keys["files"])
                    return writer.manifest
        raise UserError(
            f"Stored files were deleted during each of {MAX_ATTEMPTS} attempts to copy them. "
            "Try again once the deletion has finished."
        )


def add_tables(writer: ArchiveWriter, report_progress: ProgressCallback = ignore_progress) -> None:
    """Call this inside a snapshot."""
    models = get_persistent_models()
    for completed_count, model in enumerate(models, 1):
        writer.add_table(model, select_rows(model._base_manager.all()))
        report_progress("Writing rows", completed_count, len(models))


def _add_new_files(writer: ArchiveWriter, copied_keys: dict[str, set[str]], report_progress: ProgressCallback) -> bool:
    """Copy the files that are not in `copied_keys`, and update it. Return False if a listed file was deleted first."""
    is_complete = True
    for directory, storage in get_storages().items():
        new_keys = [key for key in list_keys(storage) if key not in copied_keys[directory]]
        skipped_keys = add_stored_files(writer, directory, new_keys, report_progress)
        copied_keys[directory] |= set(new_keys) - skipped_keys
        # A skipped file that still exists is a damaged image, which another attempt would also skip.
        is_complete &= all(map(storage.exists, skipped_keys))
    return is_complete


def _add_missing_images_note(manifest: Manifest, copied_keys: set[str]) -> None:
    """A missing image does not fail the backup, because the votes are still worth keeping."""
    digests = get_image_digests(Study.objects.all())
    if missing_digests := {digest for digest in digests if copied_keys.isdisjoint(get_image_keys(digest))}:
        manifest.notes.append(
            f"The storage had lost or damaged {format_count(len(missing_digests), 'image')} before this backup "
            f"was made, such as the one with the digest {min(missing_digests)}."
        )
