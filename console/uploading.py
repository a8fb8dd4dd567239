"""Receive an uploaded file or directory from an admin's browser."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.core.files.move import file_move_safe
from django.core.files.uploadedfile import TemporaryUploadedFile
from django.core.files.uploadhandler import FileUploadHandler, StopUpload
from django.http import HttpRequest
from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from evolgan_core.errors import UserError
from evolgan_core.files.archives import MAX_FILES, MAX_INDEX_BYTES, MAX_UNPACKED_BYTES
from evolgan_core.storage.files import create_temporary_directory

MAX_UPLOAD_BYTES = MAX_UNPACKED_BYTES
# static/js/upload.js sends a directory as its concatenated files, with an index of their paths and sizes.
INDEX_ADAPTER = TypeAdapter(list[tuple[str, NonNegativeInt]])
MAX_PATH_LENGTH = 4095
# File systems limit a name to 255 bytes, and a character takes up to four.
MAX_FILE_NAME_LENGTH = 60
CHUNK_BYTES = 2**20


class AdminOnlyUploadHandler(FileUploadHandler):
    """Reject the files of non-admins. Django would otherwise write them to disk before any view checks the user."""

    def handle_raw_input(self, _: Any, __: Any, content_length: int, *___: Any, **____: Any) -> None:  # type: ignore[override]
        if content_length > MAX_UPLOAD_BYTES:
            raise RequestDataTooBig

    def new_file(self, *args: Any, **kwargs: Any) -> None:
        if not (self.request and self.request.user.is_superuser):
            raise StopUpload(connection_reset=True)

    def receive_data_chunk(self, raw_data: bytes, start: int) -> bytes:
        return raw_data

    def file_complete(self, file_size: int) -> None:
        return None


@contextmanager
def receive_upload(request: HttpRequest) -> Iterator[Path]:
    """Yield a temporary path that holds the request's `file` under its own name. A directory becomes a zip."""
    file = request.FILES.get("file")
    if not isinstance(file, TemporaryUploadedFile):
        raise UserError("Choose what to upload.", code="missing")
    with create_temporary_directory() as directory:
        path = directory / (file.name or "upload")[-MAX_FILE_NAME_LENGTH:]
        if index_file := request.FILES.get("index"):
            _write_directory_zip(index_file.read(MAX_INDEX_BYTES), file, path)
        else:
            file_move_safe(file.temporary_file_path(), str(path))
        yield path


def _write_directory_zip(index_json: bytes, content: TemporaryUploadedFile, path: Path) -> None:
    try:
        index = INDEX_ADAPTER.validate_json(index_json)
    except ValidationError:
        index = []
    has_valid_paths = all(0 < len(name) <= MAX_PATH_LENGTH for name, _ in index)
    if sum(size for _, size in index) != content.size or not has_valid_paths:
        raise UserError(
            "The directory's upload is incomplete. Choose it again, or upload it as a zip.", code="incomplete_upload"
        )
    if len(index) > MAX_FILES:
        raise UserError(f"{path} holds more than {MAX_FILES:,} files.", code="too_many_files")
    with zipfile.ZipFile(path, "w") as archive:
        for name, size in index:
            with archive.open(name, "w", force_zip64=size > zipfile.ZIP64_LIMIT // 2) as member:
                for offset in range(0, size, CHUNK_BYTES):
                    member.write(content.read(min(CHUNK_BYTES, size - offset)))
