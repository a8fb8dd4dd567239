"""List the files of a directory or a zip through one interface."""

import os
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import FileIO
from pathlib import Path, PurePosixPath
from typing import IO

from evolgan_core.errors import UserError
from evolgan_core.files.zips import NOT_UTF8_MESSAGE, open_member, open_zip

MAX_FILES = 500_000
MAX_UNPACKED_BYTES = 200 * 2**30
MAX_DEPTH = 16
UTF8_FLAG = 0x800
MAX_INDEX_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Entry:
    path: PurePosixPath
    size: int
    open: Callable[[], IO[bytes]]


class VirtualDirectory(Path):
    """A source whose files are stored elsewhere. Its path only names it, and need not exist."""

    entries: Sequence[Entry] = ()


@contextmanager
def list_entries(source: Path, enforce_limits: bool = True) -> Iterator[list[Entry]]:
    """Yield every file, sorted by relative path, except hidden files and macOS metadata.

    `enforce_limits` bounds the number and the size of the files. Only backups are read without it.
    """
    source_name = str(source)
    if isinstance(source, VirtualDirectory):
        yield _collect_entries(source_name, iter(source.entries), enforce_limits)
        return
    if source.is_dir():
        yield _collect_entries(source_name, _walk_directory(source), enforce_limits)
        return
    with open_zip(source, source_name, MAX_INDEX_BYTES if enforce_limits else None) as archive:
        if enforce_limits and sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise UserError(f"{source_name} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB.", code="too_large")
        yield _collect_entries(source_name, _walk_zip(source_name, archive), enforce_limits)


def _walk_directory(root: Path) -> Iterator[Entry]:
    for directory, subdirectories, file_names in os.walk(root, followlinks=True):
        subdirectories[:] = [name for name in subdirectories if not _is_hidden(name)]
        relative_directory = Path(directory).relative_to(root)
        if len(relative_directory.parts) > MAX_DEPTH:
            raise UserError(
                f"{root} has directories more than {MAX_DEPTH} deep. Does a link point to its own parent?",
                code="too_deep",
            )
        for name in file_names:
            path, relative_path = Path(directory, name), relative_directory / name
            # Python decodes bytes that are not UTF-8 as these surrogates.
            if not _is_hidden(name) and re.search("[\\udc80-\\udcff]", str(relative_path)):
                raise UserError(
                    f"{root} has a file name that is not UTF-8: {os.fsencode(relative_path)!r}. Rename it.",
                    code="not_utf8",
                )
            size = path.stat().st_size if path.exists() else 0
            yield Entry(_normalise_path(str(relative_path)), size, partial(FileIO, path))


def _walk_zip(archive_name: str, archive: zipfile.ZipFile) -> Iterator[Entry]:
    for member in archive.infolist():
        if path := parse_member_name(archive_name, _decode_name(archive_name, member)):
            yield Entry(path, member.file_size, partial(open_member, archive, archive_name, member))


def parse_member_name(archive_name: str, name: str) -> PurePosixPath | None:
    """Return the relative path of a file, or None if `name` is that of a directory."""
    path = _normalise_path(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise UserError(f"{archive_name} contains {name}, a path that leaves the archive.", code="unsafe_path")
    return path if path.parts and not name.endswith(("/", "\\")) else None


def _decode_name(archive_name: str, member: zipfile.ZipInfo) -> str:
    # Some tools put the UTF-8 name in an extra field, which zipfile has then used.
    if member.flag_bits & UTF8_FLAG or member.filename.encode() in member.extra:
        return member.filename
    try:
        # macOS writes names in UTF-8 without setting the UTF-8 flag.
        return member.filename.encode("cp437").decode()
    except UnicodeError as error:
        message = NOT_UTF8_MESSAGE.format(archive_name, member.filename.encode("cp437", "replace"))
        raise UserError(message, code="not_utf8") from error


def _collect_entries(source_name: str, entries: Iterator[Entry], enforce_limits: bool) -> list[Entry]:
    visible_entries = []
    for index, entry in enumerate(entries):
        if enforce_limits and index == MAX_FILES:
            raise UserError(f"{source_name} contains more than {MAX_FILES:,} files.", code="too_many_files")
        if not any(map(_is_hidden, entry.path.parts)):
            visible_entries.append(entry)
    return sorted(visible_entries, key=lambda entry: entry.path)


def _normalise_path(path: str) -> PurePosixPath:
    # macOS decomposes accented letters (NFD), and other systems do not.
    return PurePosixPath(unicodedata.normalize("NFC", path))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"
