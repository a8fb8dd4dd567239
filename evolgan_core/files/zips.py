"""Open an untrusted zip. Any defect in the archive or in a member raises UserError."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from evolgan_core.errors import UserError

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, ValueError, OverflowError)
# zipfile decompresses other methods without a size limit, and a few kilobytes of bzip2 can expand to gigabytes.
COMPRESSION_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
ENCRYPTED_FLAG = 0x1
NOT_UTF8_MESSAGE = (
    "{} has file names that are not UTF-8, such as {!r}. Zip it again with a tool that writes UTF-8 names, "
    "or use only ASCII letters in them."
)


class _ReadLimitedFile(io.FileIO):
    """Limits the size of one read. zipfile reads the central directory in one call, and builds an object per entry."""

    max_read_bytes: int | None = None
    limit_message = ""

    def read(self, size: int | None = -1) -> bytes:
        if self.max_read_bytes and (size or 0) > self.max_read_bytes:
            raise UserError(self.limit_message, code="too_many_files")
        return super().read(size)


@contextmanager
def open_zip(source: Path, name: str, max_index_bytes: int | None) -> Iterator[zipfile.ZipFile]:
    """Error messages refer to the archive as `name`. `max_index_bytes` limits the size of its central directory."""
    try:
        file = _ReadLimitedFile(source)
    except FileNotFoundError:
        raise UserError(f"{name} does not exist.", code="not_found") from None
    except OSError as error:
        raise UserError(f"{name} cannot be read: {error.strerror}.", code="unreadable") from error
    with file:
        if max_index_bytes:
            file.max_read_bytes = max_index_bytes
            file.limit_message = f"{name} contains too many files: their index exceeds {max_index_bytes >> 20} MB."
        with _convert_zip_errors(f"{name} is neither a directory nor a complete zip file ({{}})."):
            try:
                archive = zipfile.ZipFile(file)
            except UnicodeDecodeError as error:
                raise UserError(NOT_UTF8_MESSAGE.format(name, error.object), code="not_utf8") from error
        file.max_read_bytes = None
        for member in archive.infolist():
            if member.flag_bits & ENCRYPTED_FLAG:
                raise UserError(f"{name} is encrypted. Zip it again without a password.", code="encrypted")
            if member.compress_type not in COMPRESSION_METHODS:
                raise UserError(
                    f"{name} uses an unsupported compression method. Zip it again with Deflate.", code="unsupported"
                )
        with archive:
            yield archive


def open_member(archive: zipfile.ZipFile, archive_name: str, member: zipfile.ZipInfo) -> IO[bytes]:
    return io.BufferedReader(_MemberReader(archive, archive_name, member), 2**16)


class _MemberReader(io.RawIOBase):
    def __init__(self, archive: zipfile.ZipFile, archive_name: str, member: zipfile.ZipInfo) -> None:
        self.message_template = f"{member.filename} is damaged in {archive_name} ({{}}). Create or copy the zip again."
        with _convert_zip_errors(self.message_template):
            self.file: Any = archive.open(member)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _convert_zip_errors(self.message_template):
            return self.file.readinto(buffer)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with _convert_zip_errors(self.message_template):
            return self.file.seek(offset, whence)


@contextmanager
def _convert_zip_errors(message_template: str) -> Iterator[None]:
    """Raise UserError with the cause in place of the template's last `{}`. A file name may contain earlier braces."""
    try:
        yield
    except UserError:
        raise
    except ZIP_ERRORS as error:
        prefix, _, suffix = message_template.rpartition("{}")
        raise UserError(f"{prefix}{str(error) or 'it is truncated':.200}{suffix}", code="damaged") from error
