"""Named locks that span all machines of an installation. A lock is released when its process dies."""

import fcntl
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.db import connection


class LockUnavailableError(Exception):
    """The lock is held elsewhere, and the caller passed `wait=False`."""


@contextmanager
def acquire_exclusive_lock(name: str, wait: bool = True) -> Iterator[None]:
    if connection.vendor == "sqlite":
        lock = _acquire_file_lock(name, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    else:
        lock = _acquire_advisory_lock(
            name, "pg_advisory_lock" if wait else "pg_try_advisory_lock", "pg_advisory_unlock"
        )
    with lock:
        yield


@contextmanager
def acquire_shared_lock(name: str) -> Iterator[None]:
    """Admit other shared holders of `name`, and block any exclusive holder."""
    if connection.vendor == "sqlite":
        lock = _acquire_file_lock(name, fcntl.LOCK_SH)
    else:
        lock = _acquire_advisory_lock(name, "pg_advisory_lock_shared", "pg_advisory_unlock_shared")
    with lock:
        yield


@contextmanager
def _acquire_file_lock(name: str, operation: int) -> Iterator[None]:
    with (settings.DATA_DIR / f"{name}.lock").open("a") as file:
        try:
            fcntl.flock(file, operation)
        except BlockingIOError:
            raise LockUnavailableError from None
        yield


@contextmanager
def _acquire_advisory_lock(name: str, lock_function: str, unlock_function: str) -> Iterator[None]:
    lock_id = zlib.crc32(f"evolgan-study {name}".encode())
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {lock_function}(%s)", [lock_id])
        if cursor.fetchone()[0] is False:
            raise LockUnavailableError
    try:
        yield
    finally:
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {unlock_function}(%s)", [lock_id])
