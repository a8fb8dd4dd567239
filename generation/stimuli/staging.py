"""Store the files that API clients upload, by digest, so that an interrupted upload resumes with the missing ones."""

import hashlib
import re
import secrets
from collections.abc import Collection, Iterable, Iterator
from datetime import timedelta
from itertools import batched
from typing import IO, NamedTuple, Protocol

from django.core.files import File
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models.functions import Coalesce, Now

from evolgan_core.db.bulk import insert_rows
from evolgan_core.errors import UserError
from evolgan_core.storage.files import create_temporary_directory
from generation.models import Job, StagedBatch, StagedFile
from studies.models import Study

STAGING_DIRECTORY = "staged"
RETENTION = timedelta(days=7)
SEEDING_JOB_RETENTION = timedelta(days=1)
# A batch's `used_at` is updated at most this often, so that most lookups take no write lock.
RENEWAL_INTERVAL = timedelta(hours=1)
MAX_BATCH_BYTES = 2**30
MAX_BATCH_FILE_COUNT = 5_000
LOOKUP_SIZE = 5_000
CHUNK_BYTES = 2**20
DIGEST_PATTERN = "[0-9a-f]{64}"
# In a batch, this line precedes each file's bytes.
FILE_HEADER = re.compile(rf"({DIGEST_PATTERN}) (\d{{1,12}})\n".encode())
MAX_HEADER_BYTES = 80


class ByteStream(Protocol):
    def read(self, size: int, /) -> bytes: ...

    def readline(self, size: int, /) -> bytes: ...


class FileLocation(NamedTuple):
    storage_key: str
    offset: int
    size: int


def store_batch(stream: ByteStream) -> int:
    """Verify and store the files in `stream`, all or none, and return their count."""
    with create_temporary_directory() as directory, (directory / "batch").open("w+b") as file:
        ranges = _copy_files(stream, file)
        if find_missing_digests(ranges):
            batch = StagedBatch.objects.create(storage_key=f"{STAGING_DIRECTORY}/{secrets.token_hex(16)}")
            file.seek(0)
            default_storage.save(batch.storage_key, File(file))
            rows = [(batch.pk, digest, *file_range) for digest, file_range in ranges.items()]
            with transaction.atomic():
                insert_rows(StagedFile, ["batch_id", "digest", "offset", "size"], rows)
    return len(ranges)


def _copy_files(stream: ByteStream, target: IO[bytes]) -> dict[str, tuple[int, int]]:
    """Return the offset and the size of each file in `target`, by digest."""
    ranges, file_count = {}, 0
    while line := stream.readline(MAX_HEADER_BYTES):
        if (file_count := file_count + 1) > MAX_BATCH_FILE_COUNT:
            raise UserError(f"A batch may have at most {MAX_BATCH_FILE_COUNT:,} files.", code="too_large")
        if not (header := FILE_HEADER.fullmatch(line)):
            message = f"File {file_count} of the batch must start with the line 'DIGEST SIZE', not {line!r}."
            raise UserError(message, code="malformed_batch")
        digest, size, offset = header[1].decode(), int(header[2]), target.tell()
        hasher = hashlib.sha256()
        for chunk in _iter_chunks(stream, size):
            hasher.update(chunk)
            target.write(chunk)
        if (received_size := target.tell() - offset) < size:
            message = f"The batch ends after {received_size:,} of the {size:,} bytes of the file {digest}."
            raise UserError(message, code="malformed_batch")
        if hasher.hexdigest() != digest:
            message = f"The file {digest} has the SHA-256 {hasher.hexdigest()}. Did it change after it was hashed?"
            raise UserError(message, code="digest_mismatch")
        ranges[digest] = (offset, size)
    return ranges


def _iter_chunks(stream: ByteStream, size: int) -> Iterator[bytes]:
    """Yield the next `size` bytes, or fewer if `stream` ends."""
    while size and (chunk := stream.read(min(size, CHUNK_BYTES))):
        size -= len(chunk)
        yield chunk


def copy_range(batch_file: IO[bytes], location: FileLocation, target: IO[bytes]) -> None:
    batch_file.seek(location.offset)
    for chunk in _iter_chunks(batch_file, location.size):
        target.write(chunk)


def find_missing_digests(digests: Collection[str]) -> list[str]:
    locations = locate_files(digests)
    return [digest for digest in dict.fromkeys(digests) if digest not in locations]


def locate_files(digests: Collection[str]) -> dict[str, FileLocation]:
    """Return the locations of those files that are stored, by digest, and postpone their expiry."""
    locations, is_stored = {}, dict[str, bool]()
    for some_digests in batched(digests, LOOKUP_SIZE, strict=False):
        files = StagedFile.objects.filter(digest__in=some_digests)
        for digest, storage_key, offset, size in files.values_list("digest", "batch__storage_key", "offset", "size"):
            if storage_key not in is_stored:
                is_stored[storage_key] = _renew_batch(storage_key)
            if is_stored[storage_key]:
                locations[digest] = FileLocation(storage_key, offset, size)
    return locations


def _renew_batch(storage_key: str) -> bool:
    """Return False if the batch has just expired, or if its file is lost. Clients then upload its files again."""
    batches = StagedBatch.objects.filter(storage_key=storage_key)
    if not default_storage.exists(storage_key):
        return False
    return batches.filter(used_at__gte=Now() - RENEWAL_INTERVAL).exists() or bool(batches.update(used_at=Now()))


def assign_batches(locations: Iterable[FileLocation], slug: str) -> None:
    """Make the study `slug` the owner of those batches of `locations` that no existing study owns."""
    storage_keys = {location.storage_key for location in locations}
    for some_keys in batched(storage_keys, LOOKUP_SIZE, strict=False):
        batches = StagedBatch.objects.filter(storage_key__in=some_keys)
        batches.exclude(study_slug__in=Study.objects.values("slug")).update(study_slug=slug)


def delete_study_batches(slug: str) -> None:
    """Call this in the transaction that deletes the study. If the deletion is postponed, a worker completes it."""
    if StagedBatch.objects.filter(study_slug=slug).update(used_at=Now() - 2 * RETENTION):
        transaction.on_commit(_delete_expired_batches, robust=True)


def delete_expired_uploads() -> None:
    """Delete the batches that nothing has used within RETENTION, and the records of old seeding jobs."""
    _delete_expired_batches()
    # Such a job holds a study's spec, whose blocklist identifies people.
    jobs = Job.objects.filter(kind=Job.Kind.SEEDING).exclude(state__in=Job.UNFINISHED_STATES)
    old_jobs = jobs.alias(ended_at=Coalesce("renewed_at", "due_at")).filter(ended_at__lt=Now() - SEEDING_JOB_RETENTION)
    if old_jobs.exists():
        old_jobs.delete()


def _delete_expired_batches() -> None:
    # Listed first: a batch's row precedes its file, so a listed file without a row is not being stored.
    stored_keys = set(_list_batch_keys())
    # A seeding job may still read any batch, because its client omitted the files that the server had.
    if not Job.objects.filter(kind=Job.Kind.SEEDING, state__in=Job.UNFINISHED_STATES).exists():
        for batch in StagedBatch.objects.filter(used_at__lt=Now() - RETENTION):
            batch.delete()
    # This also covers the files whose rows a restore has removed.
    for storage_key in stored_keys - set(StagedBatch.objects.values_list("storage_key", flat=True)):
        default_storage.delete(storage_key)


def _list_batch_keys() -> list[str]:
    try:
        _, file_names = default_storage.listdir(STAGING_DIRECTORY)
    except FileNotFoundError:
        return []
    # A hidden file is being written.
    return [f"{STAGING_DIRECTORY}/{name}" for name in file_names if not name.startswith(".")]
