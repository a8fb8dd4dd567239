"""Write a file atomically and durably."""

import errno
import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO


def sync_to_disk(descriptor: int) -> None:
    """Make the file or directory durable. On macOS, fsync leaves the data in the drive's cache."""
    os.fsync(descriptor)
    if hasattr(fcntl, "F_FULLFSYNC"):
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            # A file system without F_FULLFSYNC, such as a network share that receives a backup.
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise


@contextmanager
def write_atomically(path: Path, *, mode: int = 0o600, temporary_directory: Path | None = None) -> Iterator[IO[bytes]]:
    """Yield a hidden temporary file, which is synced and renamed to `path` if the block succeeds.

    `mode` gives its permissions, before the umask. `temporary_directory` must be on the file system of `path`, and
    defaults to the directory of `path`.
    """
    temporary_path = (temporary_directory or path.parent).absolute() / f".partial-{secrets.token_hex(8)}"
    with open(str(temporary_path), "xb+", opener=partial(os.open, mode=mode)) as file:
        try:
            yield file
            file.flush()
            sync_to_disk(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
