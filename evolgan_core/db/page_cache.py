"""A larger SQLite page cache for the few transactions that change a whole study."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

BULK_CACHE_KIBIBYTES = 64 * 1024


@contextmanager
def enlarge_page_cache() -> Iterator[None]:
    """The default of 2 MB holds little of the indexes, so a bulk change would write and read each page repeatedly."""
    if connection.vendor != "sqlite":
        yield
        return
    connection.ensure_connection()
    # Django's cursor refuses every query in a transaction that has failed.
    raw_connection = connection.connection
    (previous_size,) = raw_connection.execute("PRAGMA cache_size").fetchone()
    raw_connection.execute(f"PRAGMA cache_size={-BULK_CACHE_KIBIBYTES}")
    try:
        yield
    finally:
        raw_connection.execute(f"PRAGMA cache_size={previous_size}")
