"""Checkpoint SQLite's WAL in a thread of the web process.

An automatic checkpoint runs inside the commit that crosses its threshold, while all other votes wait for the write
lock. A commit is durable once the WAL is synced, so the timing of checkpoints does not affect durability.
"""

import logging
import threading
import time

from django.db import DatabaseError, connection

from evolgan_core.db.queries import fetch_rows
from evolgan_core.db.write_queue import acquire_write_lock
from evolgan_core.outages import describe_outage

CHECKPOINT_INTERVAL_SECONDS = 3
# A shorter WAL is not worth delaying votes for.
MIN_RESTART_PAGE_COUNT = 1000
CHECKPOINT_SQL = "PRAGMA wal_checkpoint(PASSIVE)"

logger = logging.getLogger(__name__)


def start_checkpoint_thread() -> None:
    """Replace the automatic checkpoints of the connections that this process opens from now on."""
    if connection.vendor == "sqlite":
        connection.settings_dict["OPTIONS"]["init_command"] += "; PRAGMA wal_autocheckpoint=0"
        threading.Thread(target=_run_checkpoints, daemon=True).start()


def _run_checkpoints() -> None:
    while True:
        time.sleep(CHECKPOINT_INTERVAL_SECONDS)
        try:
            checkpoint_wal()
        except (DatabaseError, OSError) as error:
            logger.warning("A checkpoint failed, and will be retried. %s", describe_outage(error))
            connection.close()


def checkpoint_wal() -> None:
    """Copy the WAL's pages to the database file. Writers wait only for the pages that were committed meanwhile."""
    [(is_busy, page_count, copied_count)] = fetch_rows(CHECKPOINT_SQL)
    # copied_count is lower while a reader, such as an export, holds an older snapshot.
    if not is_busy and page_count >= MIN_RESTART_PAGE_COUNT and page_count - copied_count < MIN_RESTART_PAGE_COUNT:
        # A writer restarts the WAL only if every page has been copied, which steady voting would prevent.
        with acquire_write_lock():
            fetch_rows(CHECKPOINT_SQL)
