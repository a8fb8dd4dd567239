"""Settings helpers for the embedded configuration, which uses no external service."""

import secrets
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock


def create_private_directory(path: Path) -> Path:
    """Create the data directory, or a directory in it, with access for its owner only."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"EVOLGAN_DATA_DIR: {path} cannot be used: {error.strerror}.") from error
    return path


def read_or_create_secret(path: Path, byte_count: int) -> str:
    """Return the secret in `path`. The first call generates it, in a file that only its owner can read."""
    with FileLock(path.with_suffix(".lock")):
        path.touch(mode=0o600)
        if not path.read_text():
            path.write_text(secrets.token_urlsafe(byte_count) + "\n")
        return path.read_text().strip()
