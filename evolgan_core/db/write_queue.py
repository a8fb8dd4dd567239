"""Serialise the web server's writes on SQLite, whose busy handler would make all writers but one sleep and retry."""

import fcntl
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from django.conf import settings
from django.db import IntegrityError, connection, transaction

from evolgan_core.db.locks import acquire_exclusive_lock

# SQL and its parameters.
type Statement = tuple[str, Sequence[Any]]


class _PendingWrite(NamedTuple):
    statements: Sequence[Statement]
    row_count: Future[int]


_write_lock, _commit_lock = threading.Lock(), threading.Lock()
_pending_writes: deque[_PendingWrite] = deque()


@contextmanager
def acquire_write_lock() -> Iterator[None]:
    """Queue for write access, which cuts the tail latency of votes. Acquire it before a transaction, never inside."""
    if connection.vendor != "sqlite":
        yield
        return
    # Only one thread per process waits for the file lock, because its release wakes every waiter.
    with _write_lock:
        lock_file = _open_lock_file(settings.DATA_DIR)
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(lock_file, fcntl.LOCK_UN)


@contextmanager
def acquire_long_write_lock() -> Iterator[None]:
    """Queue behind other long transactions first, so that a vote waits for at most one of them."""
    with acquire_exclusive_lock("long-write") if connection.vendor == "sqlite" else nullcontext(), acquire_write_lock():
        yield


@lru_cache(maxsize=1)
def _open_lock_file(data_directory: Path) -> BinaryIO:
    """The file stays open, because every vote locks it."""
    return (data_directory / "write-turn.lock").open("ab", buffering=0)


def execute_in_group_commit(*statements: Statement) -> int:
    """Execute `statements` atomically, and return the number of changed rows after the commit.

    A statement that changes no row skips the later ones, so a conditional insert can guard its dependent rows.

    Concurrently pending writes share one commit, as PostgreSQL arranges by itself. Otherwise a disk that takes
    3 ms to sync would limit throughput to 333 votes a second.
    """
    if connection.vendor != "sqlite":
        with transaction.atomic(savepoint=False):
            return _execute_statements(statements)
    _pending_writes.append(write := _PendingWrite(statements, Future()))
    with _commit_lock:
        if not write.row_count.done():
            with acquire_write_lock():
                _commit_batch([_pending_writes.popleft() for _ in range(len(_pending_writes))])
    return write.row_count.result()


def _commit_batch(batch: list[_PendingWrite]) -> None:
    try:
        with transaction.atomic(savepoint=False):
            row_counts = [_execute_statements(write.statements) for write in batch]
    except Exception as error:
        for write in batch:
            if isinstance(error, IntegrityError) and len(batch) > 1:
                # Foreign keys are checked at the commit, whose error does not identify the statement.
                _commit_batch([write])
            else:
                write.row_count.set_exception(error)
    else:
        for write, row_count in zip(batch, row_counts, strict=True):
            write.row_count.set_result(row_count)


def _execute_statements(statements: Sequence[Statement]) -> int:
    row_count = 0
    with connection.cursor() as cursor:
        for sql, parameters in statements:
            cursor.execute(sql, parameters)
            if not cursor.rowcount:
                break
            row_count += cursor.rowcount
    return row_count
