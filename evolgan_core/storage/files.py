"""Weights, uploads and samples in storage. The web server and the workers share only storage and the database."""

import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
from django.conf import settings
from django.core.files import File
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from filelock import FileLock, Timeout
from PIL import Image

from evolgan_core.errors import UserError
from evolgan_core.files.atomic import write_atomically
from evolgan_core.files.hashing import compute_sha256
from evolgan_core.files.images import encode_png

MAX_SAMPLE_SIDE = 512
TEMPORARY_PREFIX = "passing"


def store_file(path: Path, prefix: str, name: str = "") -> str:
    """Return the storage key. `name` defaults to the file's hash; such a file may be shared, so never delete it."""
    with path.open("rb") as file:
        return default_storage.save(f"{prefix}/{name or compute_sha256(path)}", File(file))


def store_temporary_file(path: Path) -> str:
    """Store a file under a unique key, so that the caller can delete it later."""
    return store_file(path, TEMPORARY_PREFIX, _generate_name())


def store_sample(pixels: np.ndarray) -> str:
    """Store a thumbnail for the console. It is not part of any study."""
    image = Image.fromarray(pixels)
    image.thumbnail((MAX_SAMPLE_SIDE, MAX_SAMPLE_SIDE))
    return default_storage.save(f"samples/{_generate_name()}.png", ContentFile(encode_png(np.asarray(image))))


def delete_files_on_commit(keys: Iterable[str]) -> None:
    """Delete files after the current transaction commits, so that a rollback leaves no row without its file."""
    for key in filter(None, keys):
        transaction.on_commit(partial(default_storage.delete, key), robust=True)


def download_file(key: str, path: Path) -> Path:
    with default_storage.open(key) as source, path.open("wb") as target:
        shutil.copyfileobj(source, target)
    return path


def get_local_copy(key: str) -> Path:
    """Return a cached copy of a stored file. `key` must contain the file's hash, so that the copy is never stale."""
    path = settings.DATA_DIR / "cache" / key
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            # If the process is killed, the partial download is cleaned up with this directory.
            create_temporary_directory() as directory,
            default_storage.open(key) as source,
            write_atomically(path, mode=0o666, temporary_directory=directory) as target,
        ):
            shutil.copyfileobj(source, target)
    return path


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a directory under DATA_DIR, since the system's may be small. Its path is stripped from a UserError."""
    parent_directory = settings.DATA_DIR / "cache" / "scratch"
    parent_directory.mkdir(parents=True, exist_ok=True)
    # A directory whose lock is free was left by a killed process.
    for lock_path in parent_directory.glob("*.lock"):
        with suppress(Timeout), FileLock(lock_path, timeout=0):
            shutil.rmtree(lock_path.with_suffix(""), ignore_errors=True)
            lock_path.unlink(missing_ok=True)
    directory = parent_directory / _generate_name()
    with FileLock(f"{directory}.lock"):
        directory.mkdir()
        try:
            yield directory
        except UserError as error:
            error.replace_in_messages(f"{directory}/", "")
            raise
        finally:
            shutil.rmtree(directory)


def _generate_name() -> str:
    return secrets.token_hex(16)
