"""List and copy stored files through Django's Storage interface, which covers both a local disk and S3."""

import io
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO

from django.conf import settings
from django.core.files.storage import Storage, default_storage

from backups.archive import ArchiveWriter
from backups.progress import ProgressCallback
from evolgan_core.storage.filesystem import DurableStorage
from generation.feature_cache import FEATURES_DIRECTORY
from generation.stimuli.staging import STAGING_DIRECTORY
from studies.images.storage import DEGRADED_DIRECTORY, read_stored_file
from studies.images.thumbnails import THUMBNAIL_DIRECTORY

# Each file waits for a network round trip or for the disk, so several are copied concurrently.
THREAD_COUNT = 4
MAX_PENDING_COUNT = 16
MAX_IN_MEMORY_BYTES = 4 * 2**20
IMAGE_KEY_PREFIX = "pictures/"
# A missing file of these is recreated, or uploaded again by its client.
CACHE_DIRECTORIES = (DEGRADED_DIRECTORY, FEATURES_DIRECTORY, THUMBNAIL_DIRECTORY, STAGING_DIRECTORY)


def get_storages() -> dict[str, Storage]:
    """Return each storage by its directory in a backup. Translations of raters' pages are user data too."""
    return {"files": default_storage, "locale": DurableStorage(settings.LOCALE_PATHS[0])}


def list_keys(storage: Storage, prefix: str = "") -> Iterator[str]:
    """Yield the images' keys last: there are many images, and a job may soon replace one of the other files."""
    try:
        directory_names, file_names = storage.listdir(prefix)
    except FileNotFoundError:
        return
    yield from (prefix + name for name in sorted(file_names) if not name.startswith("."))
    for name in sorted(directory_names, key=lambda name: (f"{name}/" == IMAGE_KEY_PREFIX, name)):
        if not name.startswith(".") and prefix + name not in CACHE_DIRECTORIES:
            yield from list_keys(storage, f"{prefix}{name}/")


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[tuple[T, R]]:
    """Yield each item with its result, in order. At most MAX_PENDING_COUNT results are in memory."""
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        yield from pool.map(lambda item: (item, function(item)), items, buffersize=MAX_PENDING_COUNT)


def spool_file(source: IO[bytes]) -> IO[bytes]:
    """Copy and close `source`, so that a read error is raised before anything is written to the destination."""
    copy = tempfile.SpooledTemporaryFile(MAX_IN_MEMORY_BYTES, dir=str(settings.DATA_DIR))  # noqa: SIM115
    with source:
        shutil.copyfileobj(source, copy)
    copy.seek(0)
    return copy


def add_stored_files(
    writer: ArchiveWriter, directory: str, keys: Collection[str], report_progress: ProgressCallback
) -> set[str]:
    """Return the keys that were skipped, because the file is missing or is a damaged image."""
    storage, skipped_keys = get_storages()[directory], set()

    def fetch_file(key: str) -> IO[bytes] | None:
        try:
            if directory == "files" and key.startswith(IMAGE_KEY_PREFIX):
                return io.BytesIO(read_stored_file(key))
            return spool_file(storage.open(key))
        except FileNotFoundError:
            return None

    for completed_count, (key, content) in enumerate(map_in_threads(fetch_file, keys), 1):
        if content is None:
            skipped_keys.add(key)
            continue
        with content:
            writer.add_file(f"{directory}/{key}", content)
        report_progress("Copying files", completed_count, len(keys))
    return skipped_keys
