"""Write a command's files into a user's directory, without replacing any file that the command did not write."""

import hashlib
import json
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from evolgan_core.errors import UserError, raise_if_errors
from evolgan_core.files.hashing import compute_sha256

# The SHA-256 of each file, by its path relative to the output directory.
type Hashes = Mapping[str, str]

HASHES_FILE = ".evolgan-study-outputs.json"
HTML_SIGNATURE = b"<!-- SHA-256 "


def hash_if_regular_file(path: Path) -> str:
    """Return "" for a path that is not a regular file."""
    return compute_sha256(path) if path.is_file() and not path.is_symlink() else ""


def check_replaceable(directory: Path, names: Iterable[str], recorded_hashes: Hashes) -> None:
    """A file may be replaced only while it has the content that `recorded_hashes` records for it."""
    causes = {True: "has been edited since this command wrote it", False: "was not written by this command"}
    raise_if_errors(
        f"{path} {causes[name in recorded_hashes]}, and would be replaced. Move it, or choose another --out."
        for name in names
        if (path := directory / name).exists(follow_symlinks=False)
        and hash_if_regular_file(path) != (recorded_hashes.get(name) or None)
    )


@contextmanager
def create_staging_directory(directory: Path) -> Iterator[Path]:
    """Yield a hidden directory on the same file system, so that finished files can be renamed into `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=directory) as staging_directory:
        yield Path(staging_directory)


def move_files(source_directory: Path, directory: Path, names: Iterable[str]) -> None:
    for name in names:
        (directory / name).parent.mkdir(exist_ok=True)
        (source_directory / name).replace(directory / name)


def delete_unchanged_files(directory: Path, recorded_hashes: Hashes) -> None:
    for name, digest in recorded_hashes.items():
        path = directory / name
        if path.resolve().is_relative_to(directory.resolve()) and digest and hash_if_regular_file(path) == digest:
            path.unlink()
            if path.parent != directory and not any(path.parent.iterdir()):
                path.parent.rmdir()


@contextmanager
def stage_outputs(directory: Path, names: Collection[str]) -> Iterator[Path]:
    """Yield a directory in which to write any of `names`. They move into `directory` if the block succeeds."""
    recorded_hashes: dict[str, str] = {}
    with suppress(FileNotFoundError, ValidationError):
        recorded_hashes = TypeAdapter(dict[str, str]).validate_json((directory / HASHES_FILE).read_bytes())
    check_replaceable(directory, names, recorded_hashes)
    with create_staging_directory(directory) as staging_directory:
        yield staging_directory
        hashes = {path.name: hash_if_regular_file(path) for path in staging_directory.iterdir()}
        # Check again, since the block may have run for hours.
        check_replaceable(directory, hashes, recorded_hashes)
        (staging_directory / HASHES_FILE).write_text(json.dumps(recorded_hashes | hashes))
        move_files(staging_directory, directory, [*hashes, HASHES_FILE])


def sign_html(content: bytes) -> bytes:
    """Append a hash, by which `check_html_replaceable` recognises the file until it is edited."""
    return content + HTML_SIGNATURE + hashlib.sha256(content).hexdigest().encode() + b" -->\n"


def check_html_replaceable(path: Path) -> None:
    if path.is_file() and sign_html((content := path.read_bytes()).rpartition(HTML_SIGNATURE)[0]) != content:
        raise UserError(f"{path} was not written by this command, or has been edited. Choose another name.")


def check_file_replaceable(path: Path, marker: str) -> None:
    """An existing file must have `marker` in its first kilobyte, as an image's metadata does until it is edited."""
    if path.is_file():
        with path.open("rb") as file:
            if marker.encode() not in file.read(1024):
                raise UserError(f"{path} was not written by this command, and would be replaced. Choose another name.")
