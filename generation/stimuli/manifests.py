"""Assemble a directory from staged files. Its manifest is a staged JSON object of digests by relative path."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from django.core.files.storage import default_storage
from pydantic import TypeAdapter, ValidationError

from evolgan_core.errors import UserError
from evolgan_core.files.archives import (
    MAX_FILES,
    MAX_INDEX_BYTES,
    MAX_UNPACKED_BYTES,
    Entry,
    VirtualDirectory,
    list_entries,
    parse_member_name,
)
from evolgan_core.files.ranges import open_range
from evolgan_core.storage.files import download_file
from generation.stimuli.staging import DIGEST_PATTERN, FileLocation, assign_batches, copy_range, locate_files

ZIP_SIGNATURE = b"PK"
MANIFEST_ADAPTER = TypeAdapter(dict[str, str])
MAX_PATH_LENGTH = 4095


def assemble_directory(digest: str, slug: str, path: Path, on_step: Callable[[], None]) -> tuple[Path, int]:
    """Return the directory of the manifest `digest` as a source for `list_entries`, and its file count.

    `digest` may instead be that of a zip. `slug` is the study that imports the files. `path` must be in a temporary
    directory. No path from the client reaches the file system, and the checks and limits of a zip apply.
    """
    if (location := locate_files([digest]).get(digest)) is None:
        raise create_missing_manifest_error(digest)
    assign_batches([location], slug)
    with default_storage.open(location.storage_key) as batch_file, path.open("w+b") as file:
        copy_range(batch_file, location, file)
        file.seek(0)
        is_zip = file.read(len(ZIP_SIGNATURE)) == ZIP_SIGNATURE
    if is_zip:
        with list_entries(path) as entries:
            return path, len(entries)
    manifest = _read_manifest(path)
    members = _locate_members(manifest, path)
    assign_batches(members.values(), slug)
    return _build_directory(members, path, on_step), len(manifest)


def create_missing_manifest_error(digest: str) -> UserError:
    message = f"The manifest {digest} has not been uploaded, or has expired. Upload it, and repeat the request."
    return UserError(message, code="missing_files")


def _read_manifest(path: Path) -> dict[str, str]:
    if path.stat().st_size > MAX_INDEX_BYTES:
        raise UserError(f"The manifest of {path} is larger than {MAX_INDEX_BYTES >> 20} MB.", code="too_large")
    try:
        manifest = MANIFEST_ADAPTER.validate_json(path.read_bytes())
    except ValidationError as error:
        message = f"The manifest of {path} must be a JSON object of digests by path: {error.errors()[0]['msg']}."
        raise UserError(message, code="malformed_manifest") from None
    if len(manifest) > MAX_FILES:
        raise UserError(f"{path} contains more than {MAX_FILES:,} files.", code="too_many_files")
    for name, digest in manifest.items():
        if not (0 < len(name) <= MAX_PATH_LENGTH and "\0" not in name and re.fullmatch(DIGEST_PATTERN, digest)):
            message = f"The manifest of {path} maps {name!r:.200} to {digest!r:.80}, not a path to a SHA-256 digest."
            raise UserError(message, code="malformed_manifest")
    return manifest


def _locate_members(manifest: dict[str, str], path: Path) -> dict[str, FileLocation]:
    locations = locate_files(set(manifest.values()))
    if missing_names := [name for name, digest in manifest.items() if digest not in locations]:
        raise UserError(
            f"{len(missing_names):,} of the {len(manifest):,} files of {path} have not been uploaded, or have expired, "
            f"such as {missing_names[0]}. Upload them, and repeat the request.",
            code="missing_files",
        )
    members = {name: locations[digest] for name, digest in manifest.items()}
    if sum(location.size for location in members.values()) > MAX_UNPACKED_BYTES:
        raise UserError(f"{path} is larger than {MAX_UNPACKED_BYTES >> 30} GB.", code="too_large")
    return members


def _build_directory(members: dict[str, FileLocation], path: Path, on_step: Callable[[], None]) -> VirtualDirectory:
    """Each file is read directly from its batch."""
    batch_paths = {}
    for storage_key in {location.storage_key for location in members.values()}:
        on_step()
        batch_paths[storage_key] = _get_batch_path(storage_key, path.parent)
    directory = VirtualDirectory(path)
    directory.entries = [
        Entry(member_path, size, partial(open_range, batch_paths[storage_key], offset, size))
        for name, (storage_key, offset, size) in members.items()
        if (member_path := parse_member_name(str(path), name))
    ]
    return directory


def _get_batch_path(storage_key: str, download_directory: Path) -> Path:
    try:
        return Path(default_storage.path(storage_key))
    except NotImplementedError:  # The storage is a bucket.
        return download_file(storage_key, download_directory / Path(storage_key).name)
