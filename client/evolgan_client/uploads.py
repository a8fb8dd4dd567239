"""Upload the files that the server lacks. It stores them by SHA-256, so repeating an upload resumes it."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, chain, pairwise
from pathlib import Path, PurePosixPath

import pandas as pd

from evolgan_client.errors import InputError
from evolgan_client.images import ArrayFormat
from evolgan_client.progress import create_progress_bar
from evolgan_client.resources import MissingFiles
from evolgan_client.sources import LocalPath, Source, SourceFile, SourceReader, convert_read_errors
from evolgan_client.transport import Transport

MAX_DIGESTS_PER_REQUEST = 5_000
# An interruption loses at most one batch.
MAX_BATCH_FILE_COUNT, MAX_BATCH_BYTES = 500, 16 * 2**20


class Upload(SourceReader):
    def __init__(self, transport: Transport, array_format: ArrayFormat) -> None:
        super().__init__(array_format)
        self.transport = transport
        self._files_by_digest: dict[str, SourceFile] = {}

    def add_directory(self, source: Source, table_names: Collection[str] = ()) -> str:
        """Hash the files of `source`, and return the digest of their manifest."""
        show_progress = self.transport.show_progress
        with create_progress_bar(show_progress and isinstance(source, Mapping), "Encoding", None, " files") as bar:
            files = self.list_files(source, table_names, bar.update)
        manifest = {}
        with create_progress_bar(show_progress, "Hashing", len(files), " files") as bar:
            for file in files:
                manifest[str(file.path)] = self._add_file(file)
                bar.update()
        content = json.dumps(manifest, sort_keys=True, ensure_ascii=False).encode()
        return self._add_file(SourceFile.from_bytes(PurePosixPath("manifest"), content))

    def add_table(self, name: str, table: LocalPath | pd.DataFrame) -> str:
        """Return the digest of one file or DataFrame."""
        if not isinstance(table, pd.DataFrame) and not Path(table).expanduser().is_file():
            raise InputError(f"There is no file {table}.", code="unreadable")
        return self._add_file(self.list_files({name: table})[0])

    def _add_file(self, file: SourceFile) -> str:
        digest = hashlib.sha256(_read_file(file)).hexdigest()
        self._files_by_digest[digest] = file
        return digest

    def send_missing_files(self) -> None:
        missing_digests = [
            digest
            for digests in batched(self._files_by_digest, MAX_DIGESTS_PER_REQUEST)
            for digest in self.transport.request_resource(
                MissingFiles, "POST", "files/missing", json={"digests": digests}
            ).missing
        ]
        byte_count = sum(self._files_by_digest[digest].size for digest in missing_digests)
        show_progress = self.transport.show_progress and bool(missing_digests)
        with create_progress_bar(show_progress, "Uploading", byte_count, "B") as bar:
            batches = list(self._split_into_batches(missing_digests))
            for digests, body in zip(batches, self._iter_bodies(batches), strict=True):
                headers = {"Content-Type": "application/octet-stream"}
                self.transport.send_request("POST", "files", content=body, headers=headers)
                bar.update(sum(self._files_by_digest[digest].size for digest in digests))

    def _iter_bodies(self, batches: list[list[str]]) -> Iterator[bytes]:
        """Read the next batch while the server stores the current one."""
        with ThreadPoolExecutor(1) as executor:
            futures = chain((executor.submit(self._encode_batch, digests) for digests in batches), [None])
            for future, _ in pairwise(futures):
                assert future is not None
                yield future.result()

    def _encode_batch(self, digests: list[str]) -> bytes:
        return b"".join(part for digest in digests for part in self._encode_file(digest))

    def _split_into_batches(self, digests: list[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        byte_count = 0
        for digest in digests:
            size = self._files_by_digest[digest].size
            if batch and (len(batch) == MAX_BATCH_FILE_COUNT or byte_count + size > MAX_BATCH_BYTES):
                yield batch
                batch, byte_count = [], 0
            batch.append(digest)
            byte_count += size
        if batch:
            yield batch

    def _encode_file(self, digest: str) -> tuple[bytes, bytes]:
        content = _read_file(file := self._files_by_digest[digest])
        # A training run may still be writing the directory. The server's error could only name the digest.
        if hashlib.sha256(content).hexdigest() != digest:
            raise InputError(f"{file.path} changed during the upload. Repeat the call.", code="file_changed")
        return f"{digest} {len(content)}\n".encode(), content


def _read_file(file: SourceFile) -> bytes:
    with convert_read_errors(file.path), file.open() as stream:
        return stream.read()
