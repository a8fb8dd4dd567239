"""Read a consistent snapshot of the database without blocking writers."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

# transaction.atomic is unsuitable, because on SQLite it is configured to take the write lock.
BEGIN_STATEMENTS = {"sqlite": "BEGIN DEFERRED", "postgresql": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"}


@contextmanager
def open_snapshot() -> Iterator[None]:
    if connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute(BEGIN_STATEMENTS[connection.vendor])
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")
